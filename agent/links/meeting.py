"""Runs the steps of link cases, and gives every member its row whatever fails.

Each node has a `Side`, which may be in this process or behind Ray. A meeting takes all of its GPUs
or none, and holds nothing while it waits for a busy one.
"""

import asyncio
import contextlib
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime

from fleetbench.agent.executor import Options, seconds_until
from fleetbench.agent.links.protocol import LoadLibrary, Open, Reply, Request, Run
from fleetbench.agent.links.steps import Meeting, NodeKey, Part, Step, meetings, without_partners
from fleetbench.agent.result_tracker import CaseResult, Work
from fleetbench.schemas.result import Outcome, ReasonCode, Status

Deliver = Callable[[list[CaseResult]], None]

_LEAST_WAIT_S = 5.0  # Ray may still count the GPUs of the node's last meeting as taken
_BEFORE_DEADLINE_S = 3.0
_LOOK_S, _RETRY_S = 0.25, 15.0
# Each hang costs a whole timeout, and a node that hangs in every step has shown that by then.
_MOST_FAILURES, _MOST_IN_A_ROW = 4, 2
_NOT_TRIED = "not tried, as earlier link cases there hung or crashed"
_AS_PARTNER = {
    Status.BUSY: (Status.BUSY, ReasonCode.PARTNER_BUSY),
    Status.UNSUPPORTED: (Status.UNSUPPORTED, ReasonCode.NO_PARTNER),
}


class Side(ABC):
    """A node's `LinkProcess`, and its hold on the node's GPUs. No method raises."""

    async def obstacle(self) -> Outcome | None:
        """What can be seen at no cost to keep the node from taking part."""
        return None

    @abstractmethod
    async def take(self) -> Outcome | None:
        """Takes the GPUs, or says why not."""

    @abstractmethod
    async def exchange(self, request: Request | None) -> Reply | None: ...

    @abstractmethod
    async def halt(self) -> Reply: ...

    @abstractmethod
    async def close(self) -> None: ...


async def run_meetings(
    work: Work, options: Options, side_of: Callable[[Part], Side], deliver: Deliver
) -> None:
    """Delivers a result for every link case. A meeting starts once its own nodes are ready."""
    deliver(without_partners(work))
    slots, latest = _Slots(options.max_link_nodes), dict[NodeKey, asyncio.Task[None]]()

    async def in_turn(meeting: Meeting, earlier: list[asyncio.Task[None]]) -> None:
        await asyncio.gather(*earlier)
        await _MeetingRun(meeting, options, side_of, deliver).run(slots)

    async with asyncio.TaskGroup() as group:
        for meeting in meetings(work):
            earlier = [latest[node] for node in meeting.parts if node in latest]
            latest |= dict.fromkeys(meeting.parts, group.create_task(in_turn(meeting, earlier)))


class _Slots:
    def __init__(self, count: int) -> None:
        self._count, self._free, self._queue = count, asyncio.Semaphore(count), asyncio.Lock()

    @contextlib.asynccontextmanager
    async def taken(self, nodes: int) -> AsyncIterator[None]:
        """A pair runs even where only one node may."""
        async with contextlib.AsyncExitStack() as held:
            async with self._queue:  # or two pairs could each hold one slot, and want another
                for _ in range(min(nodes, self._count)):
                    await held.enter_async_context(self._free)
            yield


class _MeetingRun:
    def __init__(
        self, meeting: Meeting, options: Options, side_of: Callable[[Part], Side], deliver: Deliver
    ) -> None:
        self._parts, self._left = meeting.parts, list(meeting.steps)
        self._options, self._side_of, self._deliver = options, side_of, deliver
        self._node_of = {name: node for node, part in self._parts.items() for name in part.devices}
        self._sides: dict[NodeKey, Side] = {}
        self._open: set[str] = set()
        self._unusable: dict[str, Outcome] = {}
        self._busy: dict[NodeKey, Outcome] = {}
        self._failures = self._failures_in_a_row = 0

    async def run(self, slots: _Slots) -> None:
        wait_until = None
        while True:
            async with slots.taken(len(self._parts)):
                wait_until = wait_until or time.monotonic() + self._wait_s()
                pause_s = await self._attempt()
            # Soon after an attempt that held the GPUs, another would only meet its own lease.
            left_s = wait_until - time.monotonic()
            if not self._left or left_s <= (_LEAST_WAIT_S if self._open else 0):
                break
            await asyncio.sleep(min(pause_s, left_s))
        for node, outcome in self._busy.items():
            self._unusable |= dict.fromkeys(self._parts[node].devices, outcome)
        while self._left:  # a pair is measured whole or not at all, so these are all busy
            self._refuse(self._left[0])

    def _wait_s(self) -> float:
        left_s = seconds_until(self._options.deadline_at) - _BEFORE_DEADLINE_S
        return min(max(self._options.wait_s, _LEAST_WAIT_S), left_s)

    async def _attempt(self) -> float:
        """Returns how long to pause before the next, if a node was busy."""
        self._sides = {node: self._side_of(part) for node, part in self._parts.items()}
        self._busy, self._open = {}, set()
        try:
            if not self._are_free(await asyncio.gather(*(s.obstacle() for s in self._each()))):
                return _LOOK_S
            if self._are_free(await asyncio.gather(*(s.take() for s in self._each()))):
                while self._left and not self._busy:
                    await self._advance(self._left[0])
            return _RETRY_S if self._open else _LOOK_S * 4
        finally:
            await asyncio.gather(*(side.close() for side in self._each()))

    def _each(self) -> Iterable[Side]:
        return self._sides.values()

    def _are_free(self, obstacles: Iterable[Outcome | None]) -> bool:
        found = {node: each for node, each in zip(self._sides, obstacles, strict=True) if each}
        for node, obstacle in found.items():
            if obstacle.status is Status.BUSY:
                self._busy[node] = obstacle
            else:
                self._unusable |= dict.fromkeys(self._parts[node].devices, obstacle)
        if len(found) > len(self._busy):  # waiting would not help
            while self._left:
                self._refuse(self._left[0])
        return not found

    async def _advance(self, step: Step) -> None:
        """Opens GPUs for the step, or finishes it, or finds a node busy."""
        if any(name in self._unusable for name in step.members):
            self._refuse(step)
        elif self._failures >= _MOST_FAILURES or self._failures_in_a_row >= _MOST_IN_A_ROW:
            outcome = Outcome(Status.ERROR, _NOT_TRIED, reason_code=ReasonCode.NOT_TRIED)
            self._finish(step, dict.fromkeys(step.rows, outcome))
        elif closed := self._next_to_open():
            await self._open_gpus(closed)
        else:
            await self._run(step)

    def _next_to_open(self) -> dict[NodeKey, str]:
        """All are opened before any step, so that no traffic starts on a node that is in use."""
        closed = self._node_of.keys() - self._open - self._unusable.keys()
        return {self._node_of[name]: name for name in reversed(self._node_of) if name in closed}

    async def _open_gpus(self, closed: Mapping[NodeKey, str]) -> None:
        replies = await self._ask({node: Open(name) for node, name in closed.items()})
        self._open.update(closed.values())
        for node, reply in replies.items():
            if reply.failure and reply.failure.status not in (Status.PENDING, Status.BUSY):
                self._unusable[closed[node]] = reply.failure
        await self._recover(replies, is_step=False)

    async def _run(self, step: Step) -> None:
        first = self._node_of[step.members[0]]
        replies: dict[NodeKey, Reply] = {}
        if step.case.is_collective:
            replies = await self._ask({node: LoadLibrary(node == first) for node in self._sides})
        if not any(reply.failure for reply in replies.values()):
            meeting = replies[first].meeting if replies else b""
            request = Run(step.case, step.members, tuple(step.rows), meeting)
            replies = await self._ask(dict.fromkeys(self._sides, request))
        await self._recover(replies, is_step=True)
        rows = {name: self._row(name, replies) for name in step.rows}
        # A step that found a node busy is tried again, unless that would lose a wrong result.
        if not self._busy or any(row.status is Status.WRONG for row in rows.values()):
            self._finish(step, rows)

    async def _ask(self, requests: Mapping[NodeKey, Request]) -> dict[NodeKey, Reply]:
        """A node whose partner has failed in a step would wait for it for ever, and is halted."""
        has_failed = False

        async def ask(side: Side, request: Request) -> Reply:
            nonlocal has_failed
            reply = await side.exchange(request)
            while reply is None:
                is_last = has_failed and isinstance(request, Run)
                reply = await side.exchange(None) or (await side.halt() if is_last else None)
            has_failed |= reply.failure is not None
            return reply

        replies = await asyncio.gather(*(ask(self._sides[n], each) for n, each in requests.items()))
        return dict(zip(requests, replies, strict=True))

    async def _recover(self, replies: Mapping[NodeKey, Reply], is_step: bool) -> None:
        """Notes the failures. Both nodes then start afresh."""
        failures = {node: reply.failure for node, reply in replies.items() if reply.failure}
        if all(failure.status is Status.UNSUPPORTED for failure in failures.values()):
            if is_step:
                self._failures_in_a_row = 0
            return
        for node, failure in failures.items():
            if failure.status is Status.BUSY:
                self._busy[node] = failure
            elif failure.status is Status.LOST:
                self._unusable |= dict.fromkeys(self._parts[node].devices, failure)
        if not self._busy:
            self._failures += 1
            self._failures_in_a_row += is_step
            self._open.clear()
            await asyncio.gather(*(side.halt() for side in self._each()))

    def _row(self, name: str, replies: Mapping[NodeKey, Reply]) -> Outcome:
        node = self._node_of[name]
        own = replies[node]
        outcome = own.outcomes.get(name) or own.failure or Outcome(Status.PENDING)
        if not _may_be_partners_fault(outcome):
            return outcome
        for other, reply in replies.items():
            if other == node or not (cause := reply.failure):
                continue
            if not _may_be_partners_fault(cause):
                return _changed(outcome, _for_partner(other[0], cause))
            # Killing a process that hangs gives its partner an error, which is no second fault.
            if cause.status is Status.TIMEOUT or outcome.status is Status.PENDING:
                return _changed(outcome, cause)
        return outcome

    def _refuse(self, step: Step) -> None:
        causes = {name: self._unusable[name] for name in step.members if name in self._unusable}
        name, cause = next(iter(causes.items()))
        is_node = self._parts[self._node_of[name]].devices.keys() <= self._unusable.keys()
        others = _for_partner(self._node_of[name][0] if is_node else name, cause)
        self._finish(step, {name: causes.get(name, others) for name in step.rows})

    def _finish(self, step: Step, outcomes: Mapping[str, Outcome]) -> None:
        self._left.remove(step)
        self._deliver([CaseResult(*step.rows[name], each) for name, each in outcomes.items()])


def _may_be_partners_fault(outcome: Outcome) -> bool:
    """Whether it was halted, or would look the same had the fault been at the other end."""
    codes = ReasonCode.UNFINISHED, ReasonCode.HANG, ReasonCode.LINK_ERROR
    return outcome.reason_code in codes


def _for_partner(culprit: str, cause: Outcome) -> Outcome:
    status, code = _AS_PARTNER.get(cause.status, (Status.ERROR, ReasonCode.PARTNER_FAILED))
    return Outcome(status, f"its partner {culprit}: {cause.reason}", reason_code=code)


def _changed(outcome: Outcome, to: Outcome) -> Outcome:
    """With another status, and still its own route."""
    why = {"status": to.status, "reason": to.reason, "reason_code": to.reason_code}
    return replace(outcome, **why, measured_at=datetime.now(UTC))  # type: ignore[arg-type]
