"""Decides which nodes to take out and to return, and has the scheduler do it.

The scheduler alone knows who holds a node: ours carry a reason of our own form. So a second call,
or one after a crash, starts from what is true, and the store's record is only a log.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

import pyarrow as pa

from fleetbench.aggregator import decisions
from fleetbench.aggregator.database import Database
from fleetbench.aggregator.render.findings import short_id
from fleetbench.aggregator.render.text import printable
from fleetbench.aggregator.store.files import DECISIONS, Store
from fleetbench.plumbing.errors import RunError, unknown
from fleetbench.plumbing.text import abridge, plural
from fleetbench.schedulers.base import Scheduler
from fleetbench.schedulers.evidence import Evidence, Row, gather
from fleetbench.schedulers.kubernetes import Kubernetes
from fleetbench.schedulers.slurm import Slurm
from fleetbench.schemas.share import Share

_SCHEDULERS = {kind.name: kind for kind in (Slurm, Kubernetes)}
_OUR_REASON = re.compile(r"fleetbench: .* \(as of run (.+)\)")
_LONGEST_CAUSE = 160
_MOST_FAILURES = 3  # a scheduler that is down may take a minute to say so


class Move(StrEnum):
    DRAIN = "drain"
    RETURN = "return"
    HOLD = "hold"
    """We hold it, and it is not ready to return."""
    LEAVE = "leave"
    """It should be out, and someone else holds it or its finding is stale."""
    OVER_LIMIT = "over_limit"
    UNKNOWN = "unknown"
    """It should be out, and the scheduler has no such node."""
    FAILED = "failed"


class Step(NamedTuple):
    node: str
    step: Move
    reason: str
    device_id: str | None = None


@dataclass(frozen=True)
class Drained:
    steps: tuple[Step, ...]
    held: int
    """How many nodes fleetbench holds out now."""
    limit: int
    is_dry_run: bool = field(default=False, kw_only=True)

    @property
    def ok(self) -> bool:
        """False if a node that should be out is in service, or the scheduler refused a step."""
        return not self.of(Move.OVER_LIMIT, Move.UNKNOWN, Move.FAILED)

    def of(self, *moves: Move) -> list[Step]:
        return [step for step in self.steps if step.step in moves]

    @property
    def failure(self) -> str | None:
        failed = self.of(Move.FAILED)
        return f"{failed[0].node}: {failed[0].reason}" if failed else None

    def news(self) -> Iterator[str]:
        """A line for each change, and for what should have changed and did not."""
        yield from (f"Returned {step.node}: {step.reason}." for step in self.of(Move.RETURN))
        yield from (f"Drained {step.node}: {step.reason}." for step in self.of(Move.DRAIN))
        yield from self.problems()

    def problems(self) -> Iterator[str]:
        if names := [step.node for step in self.of(Move.OVER_LIMIT)]:
            yield (
                f"Stopped at the limit of {plural(self.limit, 'node')} (--max-drained). "
                f"Still in service, with findings: {abridge(names, 12)}."
            )
        if names := [step.node for step in self.of(Move.UNKNOWN)]:
            yield f"Not drained, as the scheduler has no such node: {abridge(names, 12)}."


def scheduler_named(via: str) -> Scheduler:
    if (name := via.strip().lower()) not in _SCHEDULERS:
        raise unknown("scheduler", via, _SCHEDULERS)
    return _SCHEDULERS[name]()


class Drainer:
    def __init__(self, scheduler: Scheduler, store: Store, is_dry_run: bool = False) -> None:
        self._scheduler, self._store, self._is_dry_run = scheduler, store, is_dry_run
        self._steps: list[Step] = []
        if not is_dry_run:
            store.check_writable(DECISIONS)  # so that no step goes unrecorded

    def drain(self, database: Database, most: Share) -> Drained:
        """Returns nodes first, which makes room under the limit."""
        evidence = gather(database)
        states = self._scheduler.nodes()
        names = _scheduler_names(evidence.last_passes, states)
        limit = max(1, math.floor(most.of(len(set(names.values())))))
        ours = {
            name: found[1]
            for name, state in states.items()
            if state.is_out and (found := _OUR_REASON.fullmatch(state.reason))
        }
        out = set(ours)
        try:
            for name, run_id in ours.items():
                nodes = [node for node in names if names[node] == name]
                if why := _why_held(nodes, run_id, evidence, bool(database.damaged)):
                    self._steps.append(Step(name, Move.HOLD, why))
                elif self._take(Step(name, Move.RETURN, "it has passed a later run")):
                    out.remove(name)
            for ground in evidence.grounds:
                stored: str = ground["node"]
                name, reason = names.get(stored, stored), _reason(ground)
                step = Step(name, Move.DRAIN, reason, ground["device_id"])
                if name in out:
                    continue
                if not ground["is_fresh"]:
                    self._steps.append(step._replace(step=Move.LEAVE, reason=f"stale: {reason}"))
                elif name not in states:
                    self._steps.append(step._replace(step=Move.UNKNOWN))
                elif states[name].is_out:
                    theirs = f"someone else has taken it out: {states[name].reason}"
                    self._steps.append(step._replace(step=Move.LEAVE, reason=theirs))
                elif len(out) >= limit:
                    self._steps.append(step._replace(step=Move.OVER_LIMIT))
                elif self._take(step, f"fleetbench: {reason} (as of run {evidence.runs[-1]})"):
                    out.add(name)
        finally:
            self._record(evidence)
        return Drained(tuple(self._steps), len(out), limit, is_dry_run=self._is_dry_run)

    def _take(self, step: Step, reason: str | None = None) -> bool:
        """Drains with this reason, or else resumes. False if that failed."""
        failures = [each for each in self._steps if each.step is Move.FAILED]
        try:
            if len(failures) >= _MOST_FAILURES:
                raise RunError("not tried, after the failures before it")
            if not self._is_dry_run and reason:
                self._scheduler.drain(step.node, reason)
            elif not self._is_dry_run:
                self._scheduler.resume(step.node)
        except RunError as error:
            step = step._replace(step=Move.FAILED, reason=f"cannot {step.step} it: {error}")
        self._steps.append(step)
        return step.step is not Move.FAILED

    def _record(self, evidence: Evidence) -> None:
        for move in () if self._is_dry_run else (Move.RETURN, Move.DRAIN):
            rows = [
                {"kind": self._scheduler.name, "run_id": evidence.runs[-1], **step._asdict()}
                for step in self._steps
                if step.step is move
            ]
            if rows:
                decisions.record(self._store, move, [pa.Table.from_pylist(rows)], None, None)


def _scheduler_names(stored: Iterable[str], theirs: Iterable[str]) -> dict[str, str]:
    """The scheduler's name for each stored node: the same, or the same but for a domain."""
    spellings: defaultdict[str, list[str]] = defaultdict(list)
    whole = {name.casefold(): name for name in theirs}
    for folded, name in whole.items():
        spellings[folded.partition(".")[0]].append(name)
    names = {}
    for node in stored:
        folded = node.casefold()
        if same := whole.get(folded) or whole.get(folded.partition(".")[0]):
            names[node] = same
        elif len(spellings[folded]) == 1:
            names[node] = spellings[folded][0]
    return names


def _why_held(nodes: list[str], run_id: str, evidence: Evidence, is_damaged: bool) -> str | None:
    if not nodes:
        return "the store expects no GPU there"
    if is_damaged:
        return "a damaged file of the store may hide a finding"
    for node in nodes:
        if obstacle := evidence.obstacles.get(node):
            return f"{short_id(obstacle['device_id'])}: {obstacle['what']}"
    if not any(evidence.has_passed_after(node, run_id) for node in nodes):
        return "it has passed no run since it was drained"
    return None


def _reason(ground: Row) -> str:
    place = f" at {ground['pci_bus_id']}" if ground["pci_bus_id"] else ""
    cause = ground["cause"] or ground["cause_code"]
    cause = cause if len(cause) <= _LONGEST_CAUSE else f"{cause[:_LONGEST_CAUSE]}..."
    return printable(f"{ground['action']} {short_id(ground['device_id'])}{place}: {cause}")
