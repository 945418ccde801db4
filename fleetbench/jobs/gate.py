"""`gate`: whether this machine is fit for a job, by a short run and the usual rules.

It runs before every job on thousands of nodes, so it judges its own results and never the fleet.
"""

import contextlib
import dataclasses
import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from fleetbench.agent import planning
from fleetbench.agent.cluster import masks
from fleetbench.agent.executor import Executor, seconds_until
from fleetbench.agent.inventory import node_name, placeholders
from fleetbench.agent.local import LocalExecutor
from fleetbench.agent.slurm_gpus import MEASURING, YIELDS_WITHIN_S
from fleetbench.aggregator import decisions
from fleetbench.aggregator.database import Database
from fleetbench.aggregator.render.findings import story
from fleetbench.aggregator.reports.findings import FAIL
from fleetbench.aggregator.store.writer import RunWriter
from fleetbench.jobs import settings
from fleetbench.jobs.gate_store import GateStore
from fleetbench.jobs.options import RunOptions
from fleetbench.jobs.plan import make_plan
from fleetbench.jobs.request import Request, new_request
from fleetbench.jobs.retest import Retest
from fleetbench.plumbing.errors import RunError
from fleetbench.plumbing.processes import NewProcesses
from fleetbench.plumbing.text import plural
from fleetbench.schemas.device import Fault, Node
from fleetbench.schemas.plan import Plan, Result, Target
from fleetbench.schemas.result import Outcome, Status

COLUMNS = ("severity", "node", "device_id", "pci_bus_id", "kind", "action", "cause")

Row = dict[str, Any]

# A run takes these for gaps, and excuses some. A job cannot start on such a GPU.
_NO_ANSWER = (Status.BUSY, Status.LOST)
# How long the store may keep a job waiting. It has had the whole measurement for its first answer.
_READ_S, _SEND_S = 2.0, 10.0


@dataclass(frozen=True)
class Fitness:
    faults: tuple[Row, ...] = field(hash=False)
    """Worst first. Those of severity `warn` leave the machine fit."""
    devices: int
    """How many GPUs were tested."""
    run_id: str | None = field(default=None, kw_only=True)
    """Of the evidence, if the machine failed and there is a store."""
    notes: tuple[str, ...] = field(default=(), kw_only=True)
    """Where the evidence is, and what went wrong with the store."""

    @property
    def ok(self) -> bool:
        return all(fault["severity"] != FAIL for fault in self.faults)


def check_machine(keywords: dict[str, Any], expected_gpus: int, store: str | None) -> Fitness:
    """`keywords` are those of `run`. The results are thrown away, unless the machine fails."""
    started_at = time.time()
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fleetbench-gate-")))
        own = {"store": str(scratch / "store"), "suite": "gate", "tag": "gate"}
        options = RunOptions(keywords | own, is_cluster=False)
        options.check()
        request = _with_short_wait(new_request(options, started_at))
        fleet = None if store is None else stack.enter_context(GateStore(store, scratch))
        writer = stack.enter_context(contextlib.closing(RunWriter(request.store, options.tag)))
        with LocalExecutor(request.execution.deadline_at) as executor:
            fitness = _Gate(request, executor, writer, fleet).check(expected_gpus)
        if not fleet:
            return fitness
        if not fitness.ok:
            decision_id = _record_failure(fitness, request, writer.run_id)
            left_s = seconds_until(options.deadline and started_at + options.deadline)
            fleet.send(request.store, decision_id, min(_SEND_S, max(_READ_S, left_s)))
            fitness = dataclasses.replace(fitness, run_id=writer.run_id)
        return dataclasses.replace(fitness, notes=tuple(_notes(fitness, fleet)))


def send_evidence(store: str, patience_s: float) -> None:
    """What earlier gates could not. Raises RunError if the store is still away."""
    with tempfile.TemporaryDirectory() as scratch, GateStore(store, Path(scratch)) as fleet:
        fleet.wait(patience_s)
    if fleet.trouble:
        raise RunError(f"cannot use the store {store}: {fleet.trouble}")


class _Gate:
    def __init__(
        self, request: Request, executor: Executor, writer: RunWriter, fleet: GateStore | None
    ) -> None:
        self._request, self._executor, self._writer, self._fleet = request, executor, writer, fleet

    def check(self, expected_gpus: int) -> Fitness:
        request = self._request
        try:
            with _gpus_of_the_job(self._executor, request.options.backend, expected_gpus) as node:
                plan = make_plan(request, [node], self._executor).plan
                unseen = self._unseen(node, plan, *_too_few(node, expected_gpus))
                faults = self._measure(node, plan, unseen)
        except _SearchHungError as error:
            node = Node(node_name(), ())
            hung = Fault(str(error), "see whether nvidia-smi or amd-smi hangs too", Status.TIMEOUT)
            unseen = self._unseen(node, (), 1, hung)
            faults = self._measure(node, (), unseen)
        unique = {(fault["device_id"], fault["cause"]): fault for fault in faults}
        worst_first = sorted(unique.values(), key=lambda fault: fault["severity"] != FAIL)
        return Fitness(tuple(worst_first), len(node.devices))

    def _unseen(self, node: Node, plan: Plan, count: int, fault: Fault) -> Plan:
        """Placeholders for the GPUs that should be here, so that the store learns of them too."""
        first = max((target.device.index + 1 for target in plan), default=0)
        devices = placeholders(count, fault, None, first)
        return planning.assign((Target(node, d, None, ()) for d in devices), self._request.cases)

    def _measure(self, node: Node, plan: Plan, unseen: Plan) -> list[Row]:
        request, writer = self._request, self._writer
        answers = self._executor.execute(plan + unseen, request.execution)
        results = list(_with_hangs([result for some in answers for result in some]))
        begun = _as_begun(plan + unseen, results)
        writer.begin(begun, settings.record(request, self._executor.description, [node], begun))
        writer.add(results)
        writer.flush()
        if self._fleet:
            self._fleet.fill(request.store, _READ_S)
        faults = self._judge(plan)
        writer.publish()
        failing = {fault["device_id"] for fault in faults if fault["severity"] == FAIL}
        untested = (_untested(t, results) for t in plan if t.device_id not in failing)
        return [*map(_not_found, unseen[:1]), *faults, *filter(None, untested)]

    def _judge(self, plan: Plan) -> list[Row]:
        if not plan:
            return []
        request, writer = self._request, self._writer
        with request.database() as database:
            retest, faults = Retest(plan, writer.run_id, database), _findings(plan, database)
        if not (retest.plan and seconds_until(request.execution.deadline_at)):
            return faults
        for again in self._executor.execute(retest.plan, request.execution):
            writer.add(retest.replacements(again))
        writer.flush()
        with request.database() as database:
            return _findings(plan, database)


class _SearchHungError(RunError):
    """The deadline passed during the search for devices."""


def _find_gpus(executor: Executor, backend: str | None) -> Node:
    try:
        (found,) = executor.inventory(backend)
    except RunError as error:
        raise _SearchHungError(str(error)) from None
    return dataclasses.replace(found, devices=tuple(d for d in found.devices if not d.is_cpu))


@contextlib.contextmanager
def _gpus_of_the_job(executor: Executor, backend: str | None, expected: int) -> Iterator[Node]:
    """Slurm may confine a prolog to its job's GPUs, and still give it their indices on the whole
    node as a mask. If the mask hides some, and the driver has only as many, they are the job's."""
    node = _find_gpus(executor, backend)
    given = {name: os.environ[name] for name in masks.VENDORS if name in os.environ}
    usable = sum(not device.fault for device in node.devices)
    try:
        if given and usable < expected and "SLURM_JOB_GPUS" in os.environ:
            for name in given:
                del os.environ[name]
            if len((unmasked := _find_gpus(executor, backend)).devices) == expected:
                node = unmasked
            else:
                os.environ.update(given)
        yield node
    finally:
        os.environ.update(given)


def _with_short_wait(request: Request) -> Request:
    """A GPU that is still awaited at the deadline would be taken for a hung one."""
    execution, wait_s = request.execution, request.execution.wait_s
    if MEASURING in NewProcesses().names():  # a run, which makes way once it learns of the job
        wait_s = max(wait_s, 2 * YIELDS_WITHIN_S)
    wait_s = min(wait_s, seconds_until(execution.deadline_at) / 2)
    return dataclasses.replace(request, execution=dataclasses.replace(execution, wait_s=wait_s))


def _with_hangs(results: Sequence[Result]) -> Iterator[Result]:
    """Nobody resumes a gate. A GPU hung in the case that met the deadline, and began no more."""
    hung: set[str] = set()
    for result in sorted(results, key=lambda result: result.target.cases.index(result.case)):
        if result.outcome.status is not Status.PENDING:
            yield result
        elif result.target.device_id not in hung:
            hung.add(result.target.device_id)
            yield result._replace(outcome=Outcome(Status.TIMEOUT, result.outcome.reason))


def _as_begun(plan: Plan, results: Sequence[Result]) -> Plan:
    return tuple(
        dataclasses.replace(target, cases=tuple(r.case for r in results if r.target is target))
        for target in plan
    )


def _findings(plan: Plan, database: Database) -> list[Row]:
    ids = {target.device_id for target in plan}
    rows = (row for row in database.fetch("FROM findings") if row["device_id"] in ids)
    return [{name: row[name] for name in COLUMNS} | {"cause": story([row])} for row in rows]


def _untested(target: Target, results: Sequence[Result]) -> Row | None:
    outcomes = [result.outcome for result in results if result.target is target]
    missing = next((each for each in outcomes if each.status in _NO_ANSWER), None)
    if missing is None and any(each.status is Status.OK for each in outcomes):
        return None
    first = missing or outcomes[0]
    place = {"device_id": target.device_id, "pci_bus_id": target.device.pci_bus_id}
    cause = f"{first.status}: {first.reason}"
    return _fault(target.node.name, str(first.status), "retest", cause) | place


def _too_few(node: Node, expected: int) -> tuple[int, Fault]:
    """How many GPUs the machine lacks, and why they count as missing."""
    count = len(node.devices)
    cause = f"expected {plural(expected, 'GPU')}, and found {count}"
    fault = Fault(cause if count else "no GPU is visible", "read dmesg", Status.LOST)
    return max(1, expected) - count, fault


def _not_found(target: Target) -> Row:
    fault = target.device.fault
    assert fault
    kind, action = ("missing", "inspect") if fault.status is Status.LOST else ("failure", "reset")
    return _fault(target.node.name, kind, action, fault.cause)


def _fault(node: str, kind: str, action: str, cause: str) -> Row:
    return dict(zip(COLUMNS, (FAIL, node, None, None, kind, action, cause), strict=True))


def _record_failure(fitness: Fitness, request: Request, run_id: str) -> str:
    """A decision, from which `drain` and `--suspects` know the node even if it was only busy."""
    worst = fitness.faults[0]
    row = {"node": worst["node"], "run_id": run_id}
    row["device_id"] = None if worst["kind"] == Status.BUSY else worst["device_id"]
    subject = pa.Table.from_pylist([row])
    return decisions.record(request.store, "gate", [subject], worst["cause"], "gate").id


def _notes(fitness: Fitness, fleet: GateStore) -> Iterator[str]:
    if fleet.trouble:
        yield f"Cannot use the store {fleet.location}: {fleet.trouble}."
    if fitness.run_id and not fleet.trouble:
        yield f"The evidence is run {fitness.run_id}, in {fleet.location}."
    elif fitness.run_id and fleet.is_lasting:
        yield f"The evidence is run {fitness.run_id}. The next gate here sends it, as does --send."
    elif fitness.run_id:
        yield "The evidence cannot be kept here either; set FLEETBENCH_CACHE to a writable folder."
