"""Keeps the promise of exactly one result for each target and case, whatever happens."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from fleetbench.schemas.errors import RunError
from fleetbench.schemas.plan import Plan, Result, Target
from fleetbench.schemas.result import Outcome, Status

TICK_S = 0.5  # the longest that an executor keeps its caller waiting
DEADLINE_PASSED = "the run's deadline passed"
# Boost clocks take a card a little past its quoted peak. Far past it, the timer or SKU is wrong.
_MOST_OF_PEAK = 1.5

Work = Mapping[int, Target]
"""Targets, by their place in the plan."""


class Answer(NamedTuple):
    """A result as it travels: the target and the case are given by their places."""

    target: int
    case: int
    outcome: Outcome


def answer_all(work: Work, outcome: Outcome) -> list[Answer]:
    """Only the first answer to a case counts, so this may follow answers to some of them."""
    return [Answer(at, case, outcome) for at in work for case in range(len(work[at].cases))]


def account(
    plan: Plan, measure: Callable[[Work], Iterable[list[Answer]]]
) -> Iterator[list[Result]]:
    """Answers for devices with a fault, and has `measure` answer for the rest.

    What it leaves unanswered is `lost`. If a RunError cuts it off, that says nothing of the
    devices, so what is left stays `pending`, with the error as the reason.
    """
    # A case is owed for as long as its ceiling is here.
    owed = [dict(ceilings) for ceilings in _ceilings(plan)]

    def settle(answers: Iterable[Answer]) -> list[Result]:
        results = []
        for at, case, outcome in answers:
            if ceiling := owed[at].pop(case, None):
                result = Result(plan[at], plan[at].cases[case], outcome)
                results.append(_refused(result) if (outcome.sustained or 0) > ceiling else result)
        return results

    yield settle(
        answer
        for at, target in enumerate(plan)
        if (fault := target.device.fault)
        for answer in answer_all({at: target}, Outcome(fault.status, str(fault)))
    )
    work = {at: target for at, target in enumerate(plan) if not target.device.fault}
    rest = Status.LOST, "the node gave no result"
    try:
        if work:
            yield from map(settle, measure(work))
    except RunError as error:
        rest = Status.PENDING, str(error)
    if any(owed):
        outcome = Outcome(*rest)
        yield settle([Answer(at, case, outcome) for at, cases in enumerate(owed) for case in cases])


def _ceilings(plan: Plan) -> Iterator[Mapping[int, float]]:
    """For each target, the highest credible rate of each case. Like cards share theirs."""
    known: dict[tuple[int, int], dict[int, float]] = {}
    for target in plan:
        if (kind := (id(target.sku), id(target.cases))) not in known:
            peaks = (target.sku and target.sku.peak(case) for case in target.cases)
            known[kind] = dict(enumerate(_MOST_OF_PEAK * (peak or math.inf) for peak in peaks))
        yield known[kind]


def _refused(result: Result) -> Result:
    target, case, outcome = result
    assert target.sku
    rate, peak = outcome.sustained, target.sku.peak(case)
    unit = "TFLOP/s" if outcome.rates.tflops else "GB/s"
    reason = (
        f"{rate:,.1f} {unit} cannot be right, as the peak of {target.sku.name} is {peak:,g}; "
        "check the card's timer and its row in the SKU catalogue"
    )
    refused = Outcome(
        Status.ERROR,
        reason,
        outcome.code,
        evidence=outcome.evidence,
        telemetry=outcome.telemetry,
        measured_at=outcome.measured_at,
    )
    return Result(target, case, refused)
