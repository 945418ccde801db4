"""A run from end to end: plan, execute, store, report."""

import dataclasses
from collections.abc import Callable
from typing import Unpack

import fleetbench
from fleetbench.agent.cluster import ClusterExecutor
from fleetbench.agent.executor import Executor
from fleetbench.agent.local import LocalExecutor
from fleetbench.agent.planning import plan
from fleetbench.aggregator import report
from fleetbench.aggregator.database import Database
from fleetbench.aggregator.recorder import Recorder
from fleetbench.api import fleet
from fleetbench.api.fleet import Names
from fleetbench.api.progress import Progress
from fleetbench.api.reading import Location
from fleetbench.api.request import Keywords, Request, check
from fleetbench.schemas.plan import Plan


class Interrupted(KeyboardInterrupt):
    """Ctrl-C cut a run short. What had arrived is stored, and the rest is `pending`."""

    def __init__(self, partial: report.Report) -> None:
        super().__init__(f"run {partial.run_id} was interrupted")
        self.report = partial


def submit(
    suite: Location | None = None,
    *,
    all_nodes: bool = False,
    node: Names = None,
    exclude: Names = None,
    sku: Names = None,
    gpu: Names = None,
    address: str | None = None,
    progress: Progress | None = None,
    **keywords: Unpack[Keywords],
) -> report.Report:
    """Measures the chosen GPUs of a Ray cluster, stores the results, and reports on them."""
    request = check(suite, fleet.select(all_nodes, node, exclude, sku, gpu), keywords)
    return _measure(request, lambda: ClusterExecutor(address), progress or Progress())


def run(
    suite: Location | None = None,
    *,
    sku: Names = None,
    gpu: Names = None,
    progress: Progress | None = None,
    **keywords: Unpack[Keywords],
) -> report.Report:
    """As `submit`, on this machine alone and without Ray."""
    request = check(suite, fleet.select(not (sku or gpu), None, None, sku, gpu), keywords)
    return _measure(request, LocalExecutor, progress or Progress())


def _measure(
    request: Request, connect: Callable[[], Executor], progress: Progress
) -> report.Report:
    recorder = Recorder(request.store, request.tag)
    has_begun = False
    try:
        with connect() as executor:
            nodes = executor.inventory(request.backend)
            targets = plan(nodes, request.cases, request.catalogue, request.selection)
            fleet.announce(executor, targets, request.backend, progress)
            if not targets:
                return report.of_nothing(fleet.no_gpu(nodes))
            recorder.begin(targets, _settings(request, executor))
            has_begun = True
            progress.planned(recorder.run_id, targets)
            _execute(request, executor, targets, recorder, progress)
    except KeyboardInterrupt:
        if not has_begun:
            raise
        raise Interrupted(_report(request, recorder.run_id)) from None
    return _report(request, recorder.run_id)


def _execute(
    request: Request, executor: Executor, targets: Plan, recorder: Recorder, progress: Progress
) -> None:
    try:
        for results in executor.execute(targets, request.options):
            recorder.add(results)
            progress.advanced(results)
    finally:
        recorder.flush()
    recorder.publish()


def _settings(request: Request, executor: Executor) -> dict[str, object]:
    return {
        "fleetbench_version": fleetbench.__version__,
        "executor": executor.description,
        "arguments": request.given,
        "selection": dataclasses.asdict(request.selection),
        "wait_s": request.options.wait_s,
        "timeout_s": request.options.timeout_s,
        "cases": [vars(case) for case in request.cases],
    }


def _report(request: Request, run_id: str) -> report.Report:
    with Database(request.store) as database:
        return report.coverage(database, run_id, request.max_age_s)
