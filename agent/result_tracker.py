"""Ensures exactly one result for each target and case, whatever fails."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from fleetbench.agent.passive import may_answer
from fleetbench.plumbing.errors import RunError
from fleetbench.schemas.plan import Plan, Result, Target
from fleetbench.schemas.result import Outcome, Rates, Status
from fleetbench.schemas.skus import MOST_OF_PEAK

TICK_S = 0.5  # an executor yields to its caller at least this often
DEADLINE_PASSED = "the run's deadline passed"

Work = Mapping[int, Target]
"""Targets, by their index in the plan."""


class CaseResult(NamedTuple):
    """A result as nodes send it, with the indices of its target and its case."""

    target: int
    case: int
    outcome: Outcome


def cases_to_load(target: Target) -> list[int]:
    """Their indices. A target with a fault is part of the work only for its passive cases."""
    places = [place for place, case in enumerate(target.cases) if not case.is_passive]
    return [] if target.device.fault else places


def track_results(
    plan: Plan, measure: Callable[[Work], Iterable[list[CaseResult]]]
) -> Iterator[list[Result]]:
    """Reports the devices that have a fault, and has `measure` run the rest.

    A case for which `measure` gives no result is `lost`. A RunError is not the devices' fault, so
    after one the remaining cases stay `pending`, with the error as the reason.
    """
    pending = [set(range(len(target.cases))) for target in plan]

    def accept(answers: Iterable[CaseResult]) -> list[Result]:
        results = []
        for at, case, outcome in answers:
            if case in pending[at]:
                pending[at].remove(case)
                results.append(_checked(Result(plan[at], plan[at].cases[case], outcome)))
        return results

    yield accept(
        CaseResult(at, place, fault.outcome)
        for at, target in enumerate(plan)
        if (fault := target.device.fault)
        for place, case in enumerate(target.cases)
        if not (case.is_passive and may_answer(target.device))
    )
    # A target with no cases is there as another's partner.
    work = {at: target for at, target in enumerate(plan) if pending[at] or not target.cases}
    rest = Status.LOST, "the node gave no result"
    try:
        if work:
            yield from map(accept, measure(work))
    except RunError as error:
        rest = Status.PENDING, str(error)
    if any(pending):
        outcome = Outcome(*rest)
        yield accept(
            [CaseResult(at, case, outcome) for at, cases in enumerate(pending) for case in cases]
        )


def _checked(result: Result) -> Result:
    """An impossible rate becomes an error."""
    target, case, outcome = result
    rate, peak = outcome.sustained, target.peak(case)
    if not (rate and peak and case.unit and target.sku) or rate <= MOST_OF_PEAK * peak:
        return result
    reason = (
        f"{rate:,.1f} {case.unit.name} cannot be right, as the peak of {target.sku.name} is "
        f"{peak:,g}; check the card's timer and its row in the SKU catalogue"
    )
    return Result(target, case, replace(outcome, status=Status.ERROR, reason=reason, rates=Rates()))
