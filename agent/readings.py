"""Puts readings of health into a plan's results: those of passive cases, and of busy GPUs."""

from collections.abc import Mapping, Sequence

from fleetbench.agent.passive import with_health
from fleetbench.agent.result_tracker import CaseResult, Work
from fleetbench.schemas.result import Outcome

Readings = Mapping[int, Outcome]
"""By the index of the target."""


def with_passive_cases(work: Work) -> list[int]:
    return [at for at, target in work.items() if any(case.is_passive for case in target.cases)]


def passive_results(work: Work, readings: Readings) -> list[CaseResult]:
    return [
        CaseResult(at, place, reading)
        for at, reading in readings.items()
        for place, case in enumerate(work[at].cases)
        if case.is_passive
    ]


def with_readings(busy: Sequence[CaseResult], readings: Readings) -> list[CaseResult]:
    """A device's reading goes on one of its results, as it would only repeat in the others."""
    unused = dict(readings)
    return [
        each._replace(outcome=with_health(each.outcome, reading))
        if (reading := unused.pop(each.target, None))
        else each
        for each in busy
    ]
