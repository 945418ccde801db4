"""One hold, from the arrival of its worker until it may be released."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from fleetbench.agent.cluster import ClusterExecutor
from fleetbench.agent.cluster.protocol import AwaitHold
from fleetbench.agent.result_tracker import TICK_S
from fleetbench.jobs.checkpoint import Checkpoint
from fleetbench.jobs.request import Request
from fleetbench.jobs.roster import Roster
from fleetbench.plumbing.errors import RunError
from fleetbench.schedulers.hold_queue import Hold
from fleetbench.schedulers.holds import Phase
from fleetbench.schemas.device import Node
from fleetbench.schemas.plan import Plan, Result
from fleetbench.schemas.result import Outcome, ReasonCode, Status

_JOIN_S = 600.0  # a node may have to pull an image first
_NOTICE_S = 2.0  # how long a scheduler may take to say that a hold has ended
_NOT_OFFERED = Outcome(Status.BUSY, "a hold on all of the node's GPUs was not given this one")


@dataclass(frozen=True)
class Run:
    """What the visits of a run share. Each is safe in any thread."""

    request: Request
    executor: ClusterExecutor
    roster: Roster
    store: Callable[[Sequence[Result]], None]
    """Takes the first result of a planned case."""
    replace: Callable[[Iterable[Result]], None]
    """Takes a second one."""
    checkpoint: Checkpoint
    is_ending: threading.Event = field(default_factory=threading.Event)


class Visit:
    def __init__(self, run: Run, hold: Hold, offered: Mapping[str, int]) -> None:
        """`offered` is how many GPUs the scheduler counts on each of the hold's nodes."""
        self._run, self.hold, self._offered = run, hold, offered
        self.is_useful = False
        """Whether it gave a result."""
        self.failure = ""

    def make(self) -> None:
        nodes = self._await_nodes()
        # A hold that is taken back in mid-inventory looks like a node with a fault.
        has_fault = any(device.fault for node in nodes.values() for device in node.devices)
        if not nodes or (has_fault and not self._still_stands()):
            return
        gpus, roster = self.hold.ask.gpus, self._run.roster
        whole = [name for name in nodes if gpus >= self._offered.get(name, gpus)]
        plan = tuple(
            target
            for name, node in nodes.items()
            for target in roster.arrive(name, node, gpus, name in whole)
        )
        if self._measure(plan):
            left = (target for name in whole for target in roster.left_on(name))
            self._store([Result(t, case, _NOT_OFFERED) for t in left for case in t.cases])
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
        if not found and not self._is_over():
            note = f" ({hold.state.note})" if hold.state.note else ""
            self.failure = f"the hold's worker did not join within {_JOIN_S:.0f} s{note}"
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
            is_sick = any(r.outcome.status in (Status.WRONG, Status.TIMEOUT) for r in results)
            # A burn may go on for an hour, and be preempted at any time.
            if is_sick and not has_judged:
                has_judged = True
                self._run.checkpoint.drain(plan)
        if self._is_over() or (doubtful and not self._still_stands()):
            return False
        self._store(doubtful)
        return True

    def _judge(self, plan: Plan) -> None:
        retest = self._run.checkpoint.retest_or_drain(plan)
        if not retest.plan:
            return
        for results in self._execute(retest.plan):
            self._run.replace(retest.replacements(results))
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


def _may_be_preemption(result: Result) -> bool:
    outcome = result.outcome
    return outcome.status is Status.BUSY or outcome.reason_code is ReasonCode.NODE_GONE
