"""Decides which nodes to take out and to return, and has the scheduler do it.

The scheduler knows who holds a node: ours carry a reason of our own form, which names a run. The
store knows why. So a second call starts from what is true, and another store returns nothing.
"""

import contextlib
import math
import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pyarrow as pa

from fleetbench.aggregator import decisions
from fleetbench.aggregator.database import Database
from fleetbench.aggregator.render.findings import short_id
from fleetbench.aggregator.render.text import printable
from fleetbench.aggregator.store.files import DECISIONS, Store, default_location
from fleetbench.aggregator.store.writer import read_settings
from fleetbench.plumbing.errors import RunError
from fleetbench.plumbing.text import abridge, plural
from fleetbench.schedulers import names
from fleetbench.schedulers.base import NodeState, Scheduler
from fleetbench.schedulers.exposure import exposure
from fleetbench.schedulers.returns import Outage, ReturnPolicy
from fleetbench.schedulers.steps import Drained, Move, Step
from fleetbench.schemas.share import Share

Row = dict[str, Any]

# deploy/slurm/gate.sh writes the gate's form.
_OUR_REASON = re.compile(r"fleetbench(?P<gate> gate)?: .* \(as of run (?P<run_id>\S+)\)")
_REPAIRS = ("replace", "reset", "inspect")
_LONGEST_CAUSE, _MOST_CASES = 160, 3
_MOST_FAILURES = 3  # a scheduler that is down may take a minute to say so
_MOST_EXPOSED = 20  # each node takes several calls to the scheduler

_FAILURES = """
    SELECT *, trusted_time(measured_at, run_id) >= now() - max_age() AS is_fresh FROM findings
    WHERE severity = 'fail' AND node NOT NULL"""
_NODES = """
    SELECT node, arg_max(run_id, place) AS run_id,
        list(device_id) FILTER (trusted_time(last_seen_at, run_id) >= now() - max_age())
            AS seen_of_late
    FROM devices JOIN run_order USING (run_id)
    WHERE state <> 'retired' AND node NOT NULL GROUP BY node"""
CLEAR = "clear"
"""The action of a decision that tells gates which of a returned node's events are over."""
_CLEARED = """
    SELECT 'health' AS kind, * RENAME (observed AS rate) FROM cleared_events WHERE node IN $nodes"""


class Drainer:
    """One pass over the fleet. A `node` is the store's name, and a `name` is the scheduler's."""

    def __init__(
        self, scheduler: Scheduler, store: Store, database: Database, is_dry_run: bool = False
    ) -> None:
        self._scheduler, self._store, self._database = scheduler, store, database
        self._policy, self._is_dry_run = ReturnPolicy(database), is_dry_run
        if not is_dry_run:
            store.check_writable(DECISIONS)  # so that no step goes unrecorded
        self._nodes = {row["node"]: row for row in database.fetch(_NODES)}
        self._worst_first = database.fetch(_FAILURES)
        self._failures: defaultdict[str, list[Row]] = defaultdict(list)
        for row in self._worst_first:
            self._failures[row["node"]].append(row)
        self._states = scheduler.nodes()
        self._names = names.match({*self._nodes, *self._policy.outages}, self._states)
        self._steps: list[Step] = []
        self._records: list[tuple[Move, Row]] = []
        self._held: set[str] = set()
        self._returned: list[str] = []

    def drain(self, most: Share, only: Collection[str] | None = None) -> Drained:
        """Returns nodes first, which makes room under the limit. `only` these may be taken out."""
        limit = max(1, math.floor(most.of(len(self._names))))
        nodes = {name: node for node, name in self._names.items()}
        try:
            for name, state in self._states.items():
                self._review(nodes.get(name, name), name, state)
            for ground in self._grounds():
                if only is None or ground["node"] in only:
                    self._take_out(ground, limit)
        finally:
            self._write_records()
        return Drained(
            tuple(self._steps),
            len(self._held),
            limit,
            is_dry_run=self._is_dry_run,
            exposed=tuple(self._exposed(nodes, only)),
            damaged=self._database.damaged,
        )

    def _review(self, node: str, name: str, state: NodeState) -> None:
        """Brings the store's record of a node up to date, and holds or returns it if it is ours."""
        outages = self._policy.outages.get(node, [])
        drains = [o for o in outages if (o.action, o.scheduler) == ("drain", self._scheduler.name)]
        if state.is_out and (ours := _OUR_REASON.fullmatch(state.reason)):
            outage = next((o for o in outages if o.run_id == ours["run_id"]), None)
            if outage is None:
                self._hold(name, self._why_unknown(name, ours["run_id"], bool(ours["gate"])))
                return
            if outage.action == "gate":
                self._record(Move.DRAIN, outage, outage.reason, measured_at=outage.began_at)
            self._hold_or_return(node, name, state, outage)
        elif drains and state.is_reason_lost:
            self._hold_or_return(node, name, state, drains[-1])
        elif drains and state.is_out:
            self._record(Move.LEAVE, drains[-1], f"someone else has taken it over: {state.reason}")
        elif drains:
            self._record(Move.RETURN, drains[-1], "someone else has put it back")

    def _hold_or_return(self, node: str, name: str, state: NodeState, outage: Outage) -> None:
        if obstacles := [*self._obstacles(node, outage), *filter(None, [state.unready])]:
            self._hold(name, "; ".join(obstacles))
            return
        reason = "every GPU has since passed `standard` and the cases that failed"
        if state.is_cordoned:
            reason += ", though someone else's cordon still keeps it out"
        if self._take(Step(name, Move.RETURN, reason)):
            self._record(Move.RETURN, outage, reason)
            self._returned.append(node)
        else:
            self._held.add(name)

    def _obstacles(self, node: str, outage: Outage) -> Iterator[str]:
        """What the node lacks, each with the command that supplies it."""
        via = ("--via", self._scheduler.name) if self._is_tested_in_holds(outage) else ()
        only = () if self._policy.needs_partners(node) else ("--node", node)
        retest = self._command("submit", *via, "--suspects", *only, "--drain", self._scheduler.name)
        if self._database.damaged:
            yield "a damaged file of the store may hide a finding: restore or remove it"
        if failures := self._failures[node]:
            yield f"{_reason(failures[0])}; after that, run {retest}"
        elif not self._policy.gpus(node):
            yield f"the store has no result of a GPU that is there now: run {retest}"
        elif lacks := list(self._policy.lacks(node)):
            gpus = abridge([short_id(device_id) for device_id, _ in lacks], 4)
            untested = dict.fromkeys((case.id, case.impl) for _, some in lacks for case in some)
            what = ", ".join(dict.fromkeys(case_id for case_id, _ in untested))
            if len(untested) > _MOST_CASES:
                what = f"{len(untested)} cases (`standard`, and any that failed)"
            yield f"{gpus} must still pass {what}: run {retest}"
        for row in self._policy.repeat_drains(outage)[:1]:
            yield (
                f"it awaits `accept`, as it was drained for {short_id(row['device_id'])} on "
                f"{row['drained_before_at']:%Y-%m-%d} too: run "
                f"{self._command('accept', '--node', node)} once you trust it"
            )

    def _is_tested_in_holds(self, outage: Outage) -> bool:
        with contextlib.suppress(RunError, KeyError):  # an import has no settings
            return bool(read_settings(self._store, outage.run_id)["arguments"]["via"])
        return False

    def _why_unknown(self, name: str, run_id: str, is_by_gate: bool) -> str:
        why = "this store does not know why it was drained"
        cure = f"use the store that has run {run_id}"
        if is_by_gate:
            cure += ", or run the gate's script on the node to send that run here"
        return f"{why}: {cure}, or return it yourself with `{self._scheduler.resume_command(name)}`"

    def _command(self, *words: str) -> str:
        if self._store.location != default_location():
            words += ("--store", self._store.location)
        return f"`{shlex.join(['fleetbench', *words])}`"

    def _hold(self, name: str, reason: str) -> None:
        self._held.add(name)
        self._steps.append(Step(name, Move.HOLD, reason))

    def _grounds(self) -> list[Row]:
        """For each node that should be out, its worst finding. The worst node comes first."""
        rows = [row for row in self._worst_first if row["action"] in _REPAIRS]
        worst: dict[str, Row] = {}
        for row in sorted(rows, key=self._is_stale):
            worst.setdefault(row["node"], row)
        return list(worst.values())

    def _is_stale(self, finding: Row) -> bool:
        """An old finding stands while its GPU still answers, or a missing GPU's node does."""
        seen = self._nodes[finding["node"]]["seen_of_late"] or ()
        is_seen = bool(seen) if finding["kind"] == "missing" else finding["device_id"] in seen
        return not (is_seen or finding["is_fresh"])

    def _take_out(self, ground: Row, limit: int) -> None:
        node, reason = ground["node"], _reason(ground)
        name, run_id = self._names.get(node), self._nodes[node]["run_id"]
        step = Step(name or node, Move.DRAIN, reason, ground["device_id"])
        if name in self._held:
            return
        if self._is_stale(ground):
            self._steps.append(step._replace(step=Move.LEAVE, reason=f"stale: {reason}"))
        elif name is None:
            self._steps.append(step._replace(step=Move.UNKNOWN))
        elif self._states[name].is_out:
            theirs = f"someone else has taken it out: {self._states[name].reason}"
            self._steps.append(step._replace(step=Move.LEAVE, reason=theirs))
        elif len(self._held) >= limit:
            self._steps.append(step._replace(step=Move.OVER_LIMIT))
        elif self._take(step, _as_ours(reason, run_id)):
            self._held.add(name)
            row = {"node": node, "device_id": step.device_id, "run_id": run_id, "reason": reason}
            self._records.append((Move.DRAIN, row))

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

    def _exposed(
        self, nodes: dict[str, str], only: Collection[str] | None
    ) -> Iterator[tuple[str, str]]:
        def is_wrong(step: Step) -> bool:
            return any(row["kind"] == "corruption" for row in self._failures[nodes[step.node]])

        known = [s for s in self._steps if s.node in nodes and s.step is not Move.UNKNOWN]
        known = [step for step in known if only is None or nodes[step.node] in only]
        sick = [step for step in known if step.step is Move.DRAIN or is_wrong(step)]
        sick.sort(key=lambda step: (not is_wrong(step), step.step is not Move.DRAIN))
        for name in (step.node for step in sick[:_MOST_EXPOSED]):
            for text in exposure(self._scheduler, self._database, nodes[name], name):
                yield name, text
        if rest := [step.node for step in sick[_MOST_EXPOSED:] if is_wrong(step)]:
            more = f"{plural(len(rest), 'more node')} with wrong results"
            yield rest[0], f"Jobs were not listed on {more}: {abridge(rest, 12)}."

    def _record(self, move: Move, outage: Outage, reason: str, **more: object) -> None:
        row = {"node": outage.node, "device_id": outage.device_id, "run_id": outage.run_id}
        self._records.append((move, row | {"reason": reason, **more}))

    def _write_records(self) -> None:
        """A node's records must keep their order, and each decision has one time and one action."""
        by_gate = [row for _, row in self._records if "measured_at" in row]
        own = [(move, row) for move, row in self._records if "measured_at" not in row]
        self._write(Move.DRAIN, by_gate)
        for move in (Move.LEAVE, Move.RETURN, Move.DRAIN):
            self._write(move, [row for each, row in own if each is move])
        if self._returned:
            self._write(CLEAR, self._database.fetch(_CLEARED, nodes=self._returned))

    def _write(self, action: str, rows: Sequence[Row]) -> None:
        if rows and not self._is_dry_run:
            table = pa.Table.from_pylist([{"kind": self._scheduler.name} | row for row in rows])
            decisions.record(self._store, action, [table], None, None)


def drained_by_us(scheduler: Scheduler, database: Database) -> dict[str, str]:
    """The nodes that are out only because of us, each with the reason that it has or had there."""
    states, outages = scheduler.nodes(), ReturnPolicy(database).outages
    reasons = {
        name: _as_ours(outages[node][-1].reason, outages[node][-1].run_id)
        for node, name in names.match(outages, states).items()
        if states[name].is_reason_lost and not states[name].reason
    }
    for name, state in states.items():
        if state.is_out and _OUR_REASON.fullmatch(state.reason) and not state.unready:
            reasons[name] = state.reason
    return reasons


def _as_ours(reason: str, run_id: str) -> str:
    return f"fleetbench: {reason} (as of run {run_id})"


def _reason(finding: Row) -> str:
    place = f" at {finding['pci_bus_id']}" if finding["pci_bus_id"] else ""
    cause = finding["cause"] or finding["cause_code"]
    cause = cause if len(cause) <= _LONGEST_CAUSE else f"{cause[:_LONGEST_CAUSE]}..."
    return printable(f"{finding['action']} {short_id(finding['device_id'])}{place}: {cause}")
