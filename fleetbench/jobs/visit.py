"""One hold, from the arrival of its worker until it may be released."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from fleetbench.agent.cluster import ClusterExecutor
from fleetbench.agent.cluster.protocol import AwaitHold
from fleetbench.agent.links.pairing import with_partners
from fleetbench.agent.result_tracker import TICK_S
from fleetbench.aggregator.store.writer import RunWriter
from fleetbench.jobs.checkpoint import Checkpoint
from fleetbench.jobs.link_rounds import run_further_rounds
from fleetbench.jobs.request import Request
from fleetbench.jobs.roster import Roster
from fleetbench.notify.progress import Progress
from fleetbench.plumbing.errors import RunError
from fleetbench.schedulers.hold_queue import Hold
from fleetbench.schedulers.holds import Phase
from fleetbench.schemas.case import Case, Scope
from fleetbench.schemas.device import Node
from fleetbench.schemas.ops.links import LinkCase
from fleetbench.schemas.plan import Plan, Result, Target
from fleetbench.schemas.result import Outcome, ReasonCode, Status

_JOIN_S = 600.0  # a node may have to pull an image first
_NOTICE_S = 2.0  # how long a scheduler may take to say that a hold has ended
_NOT_OFFERED = Outcome(Status.BUSY, "a hold on all of the node's GPUs was not given this one")
_CUT_OFF = Outcome(Status.BUSY, "the hold was taken back")


@dataclass(frozen=True)
class Run:
    """What the visits of a run share. Each is safe in any thread."""

    request: Request
    executor: ClusterExecutor
    roster: Roster
    writer: RunWriter
    store: Callable[[Sequence[Result]], None]
    """Takes the results that the roster awaits."""
    checkpoint: Checkpoint
    progress: Progress
    is_ending: threading.Event = field(default_factory=threading.Event)


class Visit:
    def __init__(self, run: Run, hold: Hold, offered: Mapping[str, int]) -> None:
        """`offered` is how many GPUs the scheduler counts on each of the hold's nodes."""
        self._run, self.hold, self._offered = run, hold, offered
        self.is_useful = False
        """Whether it gave a result."""
        self.failure = ""
        self._has_link_evidence = False

    def make(self) -> None:
        nodes = self._await_nodes()
        # A hold that is taken back in mid-inventory looks like a node with a fault.
        has_fault = any(device.fault for node in nodes.values() for device in node.devices)
        if not nodes or (has_fault and not self._still_stands()):
            return
        gpus, roster = self.hold.ask.gpus, self._run.roster
        whole = [name for name in nodes if gpus >= self._offered.get(name, gpus)]
        chosen = tuple(
            target
            for name, node in nodes.items()
            for target in roster.arrive(name, node, gpus, name in whole)
        )
        due = tuple(target for target in chosen if target.cases)
        plan = with_partners(due, chosen, self._run.request.options.names_operations)
        if plan is not due:
            roster.exchange(due, plan)
        if self._measure(plan):
            left = (target for name in whole for target in roster.left_on(name))
            self._store([Result(t, case, _NOT_OFFERED) for t in left for case in t.cases])
            run_id, database = self._run.writer.run_id, self._run.request.database
            self._run.writer.flush()
            run_further_rounds(plan, run_id, self._try_links, database, self._run.progress.message)
        elif plan is not due:
            self._unpair(due)
        if self.is_useful and not self._run.is_ending.is_set():
            self._judge(plan)

    def _await_nodes(self) -> dict[str, Node]:
        """By the scheduler's names."""
        hold, give_up_at = self.hold, time.monotonic() + _JOIN_S
        wanted = AwaitHold(
            hold.name, len(hold.nodes), hold.ask.gpus, self._run.request.options.backend
        )
        found = self._run.executor.await_hold(
            wanted, lambda: self._is_over() or time.monotonic() > give_up_at
        )
        if len(found) < len(hold.nodes) and not self._is_over():
            note = f" ({hold.state.note})" if hold.state.note else ""
            self.failure = f"the hold's worker did not join in time{note}"
        if hold.ask.is_gang:
            return {node.name: node for node in found if node.name in hold.nodes}
        return dict(zip(hold.nodes, found, strict=False))

    def _measure(self, plan: Plan) -> bool:
        """False if the hold was taken back. What that cut short is left for another hold."""
        doubtful: list[Result] = []
        has_judged = False
        for results in self._execute(plan):
            doubtful += filter(_may_be_preemption, results)
            self._store([result for result in results if not _may_be_preemption(result)])
            bad = [r.case for r in results if r.outcome.status in (Status.WRONG, Status.TIMEOUT)]
            self._has_link_evidence |= any(map(is_placed, bad))
            # A burn may go on for an hour, and be preempted at any time.
            if not (has_judged or all(map(is_placed, bad))):
                has_judged = True
                self._run.checkpoint.drain(plan)
        if self._is_over() or (doubtful and not self._still_stands()):
            return False
        self._store(doubtful)
        return True

    def _try_links(self, plan: Plan) -> bool:
        results = [result for results in self._execute(plan) for result in results]
        stands = not any(map(_may_be_preemption, results)) or self._still_stands()
        self._run.writer.add(r for r in results if stands or not _may_be_preemption(r))
        self._run.writer.flush()
        return not self._is_over()

    def _unpair(self, due: Plan) -> None:
        """The next hold starts the link cases anew, unless that would erase a bad result."""
        left = tuple(t for node in self.hold.nodes for t in self._run.roster.left_on(node))
        if self._has_link_evidence:
            self._store([Result(t, c, _CUT_OFF) for t in left for c in t.cases if is_placed(c)])
            return
        owed = {target.device_id: target.cases for target in left}

        def anew(target: Target) -> Target:
            rest = owed.get(target.device_id, ())
            return replace(
                target,
                cases=tuple(c for c in target.cases if c in rest or c.scope is not Scope.DEVICE),
            )

        ids = {target.device_id for target in due}
        paired = tuple(t for t in left if t.device_id in ids or any(map(is_placed, t.cases)))
        self._run.roster.exchange(paired, tuple(map(anew, due)))

    def _judge(self, plan: Plan) -> None:
        retest = self._run.checkpoint.retest_or_drain(plan)
        if not retest.plan:
            return
        for results in self._execute(retest.plan):
            self._run.writer.add(retest.replacements(results))
        if self._is_over():
            self._run.roster.put_back(retest.plan)  # one slow result must drain no node
        else:
            self._run.checkpoint.drain(plan)

    def _execute(self, plan: Plan) -> Iterator[list[Result]]:
        """Stops as soon as the hold is over."""
        for results in self._run.executor.execute(plan, self._run.request.execution):
            if cut_off := [each for each in results if each.outcome.status is Status.PENDING]:
                raise RunError(cut_off[0].outcome.reason)
            yield results
            if self._is_over():
                return

    def _store(self, results: Sequence[Result]) -> None:
        self.is_useful |= bool(results)
        if results:
            self._run.store(results)

    def _is_over(self) -> bool:
        return self.hold.is_over or self._run.is_ending.is_set()

    def _still_stands(self) -> bool:
        """Waits until the scheduler has been asked again."""
        after = time.monotonic() + _NOTICE_S
        while not self._is_over():
            if self.hold.seen_at > after and self.hold.state.phase is Phase.STARTED:
                return True
            time.sleep(TICK_S)
        return False


def is_placed(case: Case) -> bool:
    """Whether it is a link case that has been given its partners."""
    return isinstance(case, LinkCase) and case.place is not None


def _may_be_preemption(result: Result) -> bool:
    outcome = result.outcome
    if is_placed(result.case):  # a partner that is stopped makes a collective fail
        return outcome.status not in (Status.OK, Status.WRONG, Status.UNSUPPORTED)
    return outcome.status is Status.BUSY or outcome.reason_code is ReasonCode.NODE_GONE
