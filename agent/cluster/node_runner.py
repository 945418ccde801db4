"""Runs each node's part of a plan, with at most --max-nodes nodes under load.

Each attempt takes a slot, leases and measures the node's free GPUs, and releases them. Between
attempts the node holds no GPU and no slot, so waiting for a busy GPU delays no other node.
"""

import asyncio
import contextlib
import dataclasses
import functools
import math
import time
from collections.abc import Callable, Iterable
from typing import Any

import ray
from ray.exceptions import RayError

from fleetbench.agent.cluster import failures, worker
from fleetbench.agent.cluster.free_resources import Amounts, FreeResources
from fleetbench.agent.cluster.leasing import Lease, Leases
from fleetbench.agent.cluster.link_runner import RaySide
from fleetbench.agent.executor import Options, seconds_until
from fleetbench.agent.links.meeting import run_meetings
from fleetbench.agent.links.steps import without_links
from fleetbench.agent.passive import read_health
from fleetbench.agent.readings import Readings, passive_results, with_passive_cases, with_readings
from fleetbench.agent.result_tracker import CaseResult, Work
from fleetbench.plumbing.child import START_S
from fleetbench.schemas.device import Access
from fleetbench.schemas.plan import Target
from fleetbench.schemas.result import Outcome, Status

_LAG_S = 2.0  # how long Ray's free count may lag behind a job that has just ended
# Retry this often even if the free count has not risen: other GPUs may be the free ones now, or a
# program outside Ray may have ended.
_RETRY_S = 15.0
_BEFORE_DEADLINE_S = 3.0  # stop waiting this early, so that the `busy` results are stored
_read_health: Any = ray.remote(read_health)


async def run_nodes(
    work: Work,
    options: Options,
    resources: FreeResources,
    deliver: Callable[[list[CaseResult]], None],
) -> None:
    """Delivers a result for every case. Nodes take their slots in the order of the plan."""
    by_node: dict[str, dict[int, Target]] = {}
    for index, target in without_links(work).items():
        by_node.setdefault(target.node.key, {})[index] = target
    slots = asyncio.Semaphore(options.max_nodes)
    async with asyncio.TaskGroup() as group:
        for own in by_node.values():
            group.create_task(_NodeRun(own, options, resources, deliver).run(slots))
    await run_meetings(work, options, functools.partial(RaySide, options, resources), deliver)


class _DeadNodeError(Exception):
    """Ray reports the node as dead."""


class _NodeRun:
    def __init__(
        self,
        work: Work,
        options: Options,
        resources: FreeResources,
        deliver: Callable[[list[CaseResult]], None],
    ) -> None:
        self._work, self._options = work, options
        self._resources, self._deliver = resources, deliver
        first = next(iter(work.values()))
        self._node_id, self._is_cpu = first.node.key, first.device.is_cpu
        self._access = first.node.access
        self._pending = {
            index: [at for at, case in enumerate(t.cases) if case.is_passive or not t.device.fault]
            for index, t in work.items()
        }
        self._last_busy: dict[int, Outcome] = {}
        """The latest `busy` outcome of each device that a program outside Ray was using."""

    async def run(self, slots: asyncio.Semaphore) -> None:
        try:
            if watched := with_passive_cases(self._work):
                self._accept(passive_results(self._work, await self._read_health(watched)))
            if self._pending and self._access is Access.NONE:
                await self._finish_as_busy(failures.health_only())
            elif self._pending:
                await self._attempt_until_done(slots)
        except _DeadNodeError:
            self._finish_with(failures.node_left())
        except TimeoutError:
            self._finish_with(await failures.no_worker(self._node_id))
        except RayError as error:
            self._finish_with(await self._failure(error))

    async def _attempt_until_done(self, slots: asyncio.Semaphore) -> None:
        async with slots:
            left_s = seconds_until(self._options.deadline_at) - _BEFORE_DEADLINE_S
            wait_s = max(0.0, min(self._options.wait_s, left_s))
            wait_until = time.monotonic() + wait_s
            free = await self._attempt()
        is_last = False
        while self._pending and not is_last and await self._await_free_gpus(free, wait_until):
            async with slots:
                is_last = time.monotonic() >= wait_until
                free = await self._attempt()
        what = "the node's CPUs" if self._is_cpu else "the GPU"
        reason = f"another Ray job held {what} throughout the {wait_s:,.0f} s wait"
        await self._finish_as_busy(Outcome(Status.BUSY, reason))

    async def _finish_as_busy(self, usual: Outcome) -> None:
        """A GPU that cannot be loaded still has its health read."""
        busy = [
            CaseResult(index, case, self._last_busy.get(index, usual))
            for index, cases in self._pending.items()
            for case in cases
        ]
        readings: Readings = {}
        if busy and not self._is_cpu:
            left_s = seconds_until(self._options.deadline_at) - _BEFORE_DEADLINE_S / 2
            with contextlib.suppress(RayError, TimeoutError):
                async with asyncio.timeout(left_s if left_s < math.inf else None):
                    readings = await self._read_health(list(self._pending))
        self._accept(with_readings(busy, readings))

    async def _read_health(self, indexes: list[int]) -> Readings:
        devices = [self._work[index].device for index in indexes]
        reply = worker.call_on(self._node_id, _read_health, devices)
        return dict(zip(indexes, await asyncio.wait_for(reply, 2 * START_S), strict=True))

    async def _await_free_gpus(self, free_before: int, wait_until: float) -> bool:
        """True once another attempt may find more free GPUs, or False if the wait ends first."""
        now = time.monotonic()
        retry_at = min(now + _RETRY_S, wait_until) if now < wait_until else math.inf
        give_up_at = max(wait_until, now + _LAG_S)
        while True:
            await self._resources.until_stale()
            free, now = (await self._amounts()).free, time.monotonic()
            if free > free_before or ((free or self._access is Access.HOLD) and now >= retry_at):
                return True
            if now >= give_up_at:
                return False

    async def _attempt(self) -> int:
        """Returns how many GPUs or CPUs were free at the start."""
        amounts = await self._amounts()
        with Leases(self._node_id, self._resources) as leases:
            if self._access is Access.HOLD:
                taken = await leases.take_held()
            elif self._is_cpu:
                taken = await leases.take_cpus(amounts)
            else:
                taken = await leases.take_gpus({*map(self._ordinal, self._pending)}, amounts)
            await asyncio.gather(*(self._run_lease(leases, lease) for lease in taken))
        return amounts.free

    async def _run_lease(self, leases: Leases, lease: Lease) -> None:
        leased = {
            index: cases[:]
            for index, cases in self._pending.items()
            if not lease.ordinals or self._ordinal(index) in lease.ordinals
        }
        work = {
            index: dataclasses.replace(
                self._work[index], cases=tuple(self._work[index].cases[case] for case in cases)
            )
            for index, cases in leased.items()
        }
        options = dataclasses.replace(self._options, wait_s=0)  # we wait between attempts instead
        limit_s = failures.patience_s(options)
        actor = lease.actor
        try:
            await asyncio.wait_for(actor.begin.remote(work, options), limit_s)
            while (new := await asyncio.wait_for(actor.collect.remote(), limit_s)) is not None:
                self._receive(
                    CaseResult(index, leased[index][case], outcome) for index, case, outcome in new
                )
        except TimeoutError:
            self._finish_with(failures.silence(limit_s), list(leased))
        except RayError as error:
            self._finish_with(await self._failure(error), list(leased))
        leases.release(actor)

    def _receive(self, results: Iterable[CaseResult]) -> None:
        for result in results:
            if result.outcome.status is Status.BUSY:
                self._last_busy[result.target] = result.outcome
            else:
                self._accept([result])

    def _accept(self, results: Iterable[CaseResult]) -> None:
        for result in results:
            self._deliver([result])
            self._pending[result.target].remove(result.case)
            if not self._pending[result.target]:
                del self._pending[result.target]

    def _finish_with(self, outcome: Outcome, targets: list[int] | None = None) -> None:
        """Gives `outcome` to every pending case of these targets, by default of all."""
        for index in list(self._pending) if targets is None else targets:
            cases, fault = self._pending.pop(index, []), self._work[index].device.fault
            self._deliver(
                [CaseResult(index, c, fault.outcome if fault else outcome) for c in cases]
            )

    async def _failure(self, error: RayError) -> Outcome:
        return await failures.of_error(error, self._node_id, self._resources)

    async def _amounts(self) -> Amounts:
        if amounts := await self._resources.on(self._node_id, "CPU" if self._is_cpu else "GPU"):
            return amounts
        raise _DeadNodeError

    def _ordinal(self, index: int) -> int:
        return self._work[index].device.ordinal or 0
