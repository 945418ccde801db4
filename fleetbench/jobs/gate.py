"""`gate`: whether this machine is fit for a job, by a short run and the usual rules."""

import contextlib
import dataclasses
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from fleetbench.agent.executor import Executor, seconds_until
from fleetbench.agent.local import LocalExecutor
from fleetbench.aggregator.database import Database
from fleetbench.aggregator.render.findings import story
from fleetbench.aggregator.reports.findings import FAIL
from fleetbench.aggregator.store.writer import RunWriter
from fleetbench.jobs import settings
from fleetbench.jobs.options import RunOptions
from fleetbench.jobs.plan import make_plan
from fleetbench.jobs.request import Request, new_request
from fleetbench.jobs.retest import Retest
from fleetbench.plumbing.errors import RunError
from fleetbench.plumbing.text import plural
from fleetbench.schemas.device import Node
from fleetbench.schemas.plan import Plan, Result, Target
from fleetbench.schemas.result import Status

COLUMNS = ("severity", "node", "device_id", "pci_bus_id", "kind", "action", "cause")

Row = dict[str, Any]

# A run takes these for gaps, and excuses some. A job cannot start on such a GPU.
_NO_ANSWER = (Status.BUSY, Status.PENDING, Status.LOST)


@dataclass(frozen=True)
class Fitness:
    faults: tuple[Row, ...] = field(hash=False)
    """Worst first. Those of severity `warn` leave the machine fit."""
    devices: int
    """How many GPUs were tested."""

    @property
    def ok(self) -> bool:
        return all(fault["severity"] != FAIL for fault in self.faults)


def check_machine(keywords: dict[str, Any], expected_gpus: int) -> Fitness:
    """`keywords` are those of `run`. With no store among them, the results are thrown away."""
    started_at = time.time()
    with tempfile.TemporaryDirectory(prefix="fleetbench-gate-") as scratch:
        store = f"{scratch}/store" if keywords["store"] is None else keywords["store"]
        options = RunOptions(keywords | {"store": store, "suite": "gate", "tag": "gate"}, False)
        options.check()
        request = new_request(options, started_at)
        writer = RunWriter(request.store, options.tag)
        with contextlib.closing(writer), LocalExecutor(request.execution.deadline_at) as executor:
            return _check(request, executor, writer, expected_gpus)


def _check(request: Request, executor: Executor, writer: RunWriter, expected_gpus: int) -> Fitness:
    try:
        (found,) = executor.inventory(request.options.backend)
    except RunError as error:  # the deadline passed
        return Fitness((_fault(None, "failure", "reset", str(error)),), 0)
    node = dataclasses.replace(found, devices=tuple(d for d in found.devices if not d.is_cpu))
    plan = make_plan(request, [node], executor).plan
    faults = list(_too_few(node, expected_gpus))
    if plan:
        writer.begin(plan, settings.record(request, executor.description, [node], plan))
        faults += _measure(plan, request, executor, writer)
    unique = {(fault["device_id"], fault["cause"]): fault for fault in faults}
    worst_first = sorted(unique.values(), key=lambda fault: fault["severity"] != FAIL)
    return Fitness(tuple(worst_first), len(node.devices))


def _measure(plan: Plan, request: Request, executor: Executor, writer: RunWriter) -> list[Row]:
    results = [result for some in executor.execute(plan, request.execution) for result in some]
    writer.add(results)
    writer.flush()
    with request.database() as database:
        retest, faults = Retest(plan, writer.run_id, database), _findings(plan, database)
    if retest.plan and seconds_until(request.execution.deadline_at):
        for again in executor.execute(retest.plan, request.execution):
            writer.add(retest.replacements(again))
        writer.flush()
        with request.database() as database:
            faults = _findings(plan, database)
    writer.publish()
    failing = {fault["device_id"] for fault in faults if fault["severity"] == FAIL}
    untested = (_untested(target, results) for target in plan if target.device_id not in failing)
    return [*faults, *filter(None, untested)]


def _findings(plan: Plan, database: Database) -> list[Row]:
    rows = database.fetch("FROM findings WHERE device_id IN $ids", ids=[t.device_id for t in plan])
    faults = [{name: row[name] for name in COLUMNS} | {"cause": story([row])} for row in rows]
    return faults + [_fault(None, "damaged", "none", str(each)) for each in database.damaged]


def _untested(target: Target, results: Sequence[Result]) -> Row | None:
    outcomes = [result.outcome for result in results if result.target is target]
    missing = next((each for each in outcomes if each.status in _NO_ANSWER), None)
    if missing is None and any(each.status is Status.OK for each in outcomes):
        return None
    first = missing or outcomes[0]
    place = {"device_id": target.device_id, "pci_bus_id": target.device.pci_bus_id}
    cause = f"{'not finished' if first.status is Status.PENDING else first.status}: {first.reason}"
    return _fault(target.node.name, str(first.status), "retest", cause) | place


def _too_few(node: Node, expected: int) -> Iterator[Row]:
    count = len(node.devices)
    if not count:
        yield _fault(node.name, "missing", "inspect", "no GPU is visible")
    elif count < expected:
        cause = f"expected {plural(expected, 'GPU')}, and found {count}"
        yield _fault(node.name, "missing", "inspect", cause)


def _fault(node: str | None, kind: str, action: str, cause: str) -> Row:
    return dict(zip(COLUMNS, (FAIL, node, None, None, kind, action, cause), strict=True))
