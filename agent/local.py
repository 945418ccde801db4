"""Runs a plan on this machine, without Ray."""

import contextlib
import multiprocessing.pool
from collections.abc import Collection, Iterator

from fleetbench.agent.executor import Executor, Options, seconds_until
from fleetbench.agent.inventory import this_machine
from fleetbench.agent.links.local import measure_links
from fleetbench.agent.links.steps import without_links
from fleetbench.agent.passive import read_health
from fleetbench.agent.readings import passive_results, with_passive_cases, with_readings
from fleetbench.agent.result_tracker import (
    DEADLINE_PASSED,
    TICK_S,
    CaseResult,
    Work,
    cases_to_load,
    track_results,
)
from fleetbench.agent.supervisor import Supervisor
from fleetbench.plumbing.errors import RunError
from fleetbench.schemas.device import Node
from fleetbench.schemas.plan import Plan, Result
from fleetbench.schemas.result import Outcome, Status


class LocalExecutor(Executor):
    description = "this machine"

    def __init__(self, deadline_at: float | None = None) -> None:
        self._deadline_at = deadline_at
        self._running = contextlib.ExitStack()

    def inventory(self, backend: str | None = None) -> list[Node]:
        return [this_machine_by(self._deadline_at, backend)]

    def execute(self, plan: Plan, options: Options) -> Iterator[list[Result]]:
        return track_results(plan, lambda work: self._measure(work, options))

    def close(self) -> None:
        self._running.close()

    def _measure(self, work: Work, options: Options) -> Iterator[list[CaseResult]]:
        yield passive_results(work, _readings(work, with_passive_cases(work)))
        busy: list[CaseResult] = []
        try:
            for results in self._load(work, options):
                busy += (each for each in results if each.outcome.status is Status.BUSY)
                yield [each for each in results if each.outcome.status is not Status.BUSY]
        except RunError:
            yield busy
            raise
        yield with_readings(busy, _readings(work, {each.target for each in busy}))

    def _load(self, work: Work, options: Options) -> Iterator[list[CaseResult]]:
        yield from self._load_each(without_links(work), options)
        with self._running:
            yield from self._running.enter_context(contextlib.closing(measure_links(work, options)))

    def _load_each(self, work: Work, options: Options) -> Iterator[list[CaseResult]]:
        if not any(map(cases_to_load, work.values())):
            return
        with self._running:
            supervisor = self._running.enter_context(contextlib.closing(Supervisor(work, options)))
            while (results := supervisor.collect(TICK_S)) is not None:
                yield results
                if not seconds_until(options.deadline_at):
                    raise RunError(DEADLINE_PASSED)


def _readings(work: Work, chosen: Collection[int]) -> dict[int, Outcome]:
    devices = [work[at].device for at in chosen]
    return dict(zip(chosen, read_health(devices), strict=True)) if chosen else {}


def this_machine_by(deadline_at: float | None, backend: str | None) -> Node:
    """Raises RunError at the deadline. The abandoned search then ends at its own timeout."""
    if deadline_at is None:
        return this_machine(backend)
    try:
        with multiprocessing.pool.ThreadPool(1) as pool:  # its thread does not delay an exit
            return pool.apply_async(this_machine, [backend]).get(seconds_until(deadline_at))
    except multiprocessing.TimeoutError:
        raise RunError(f"{DEADLINE_PASSED} during the search for devices") from None
