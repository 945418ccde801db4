"""One node's part of a run: taking its devices from Ray, and bringing their answers back.

Ray chooses which GPUs an actor gets, once. So we ask for all that are free and see which came, and
keep them while we ask for more: given back, they would be the ones that we got next.
"""

import asyncio
import dataclasses
import math
import time
from collections.abc import Callable
from typing import Any

import ray
from ray._private import state
from ray.exceptions import RayError, RayTaskError

from fleetbench.agent.child import START_S
from fleetbench.agent.cluster import remote
from fleetbench.agent.cluster.protocol import Place
from fleetbench.agent.executor import Options
from fleetbench.agent.ledger import Answer, Work, answer_all
from fleetbench.schemas.result import Outcome, Status

_LOOK_S = 0.5
_LAG_S = 2.0  # by which Ray's tally may trail a job that has just ended
_PLACE_S = 10.0  # Ray sets resources aside at once if it can, and only then starts the worker
_SILENCE_S = 90.0

Tally = dict[str, dict[str, float]]
"""Amounts of each resource, by node id. Dead nodes are left out."""
_Lease: Any = ray.remote(remote.Lease)


class Vacancies:
    """What Ray has, and has free. All nodes share each look, as it covers the whole cluster."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._looked = -math.inf
        self._tallies: tuple[Tally, Tally] = ({}, {})

    async def on(self, node_id: str, resource: str) -> tuple[int, int] | None:
        """The total and the free amount, or None if the node is dead."""
        async with self._lock:
            if time.monotonic() > self._looked + _LOOK_S:
                self._tallies = await asyncio.to_thread(_look)
                self._looked = time.monotonic()
        total, free = self._tallies
        if node_id not in total:
            return None
        return int(total[node_id].get(resource, 0)), int(free.get(node_id, {}).get(resource, 0))


def _look() -> tuple[Tally, Tally]:
    if ray.util.client.ray.is_connected():  # type: ignore[no-untyped-call]
        task: Any = ray.remote(_tally)  # Ray Client does not pass these two calls on
        tallies: tuple[Tally, Tally] = ray.get(task.options(num_cpus=0).remote())
        return tallies
    return _tally()


def _tally() -> tuple[Tally, Tally]:
    tables: Any = state
    return tables.total_resources_per_node(), tables.available_resources_per_node()


class NodeRun:
    def __init__(
        self,
        work: Work,
        options: Options,
        vacancies: Vacancies,
        deliver: Callable[[list[Answer]], object],
    ) -> None:
        self._options, self._vacancies, self._deliver = options, vacancies, deliver
        self._waiting = dict(work)
        first = next(iter(work.values()))
        self._place = Place.from_key(first.node.key)
        self._resource = "CPU" if first.device.is_cpu else "GPU"
        self._patience = time.monotonic() + options.wait_s
        self._leases: list[Any] = []
        self._has_all = asyncio.Event()

    async def run(self) -> None:
        """Delivers an answer for every case, and leaves no lease behind."""
        try:
            async with asyncio.TaskGroup() as shifts:
                try:
                    outcome = await self._gather(shifts)
                except RayError as error:
                    outcome = await self._mishap(error)
                self._deliver(answer_all(self._waiting, outcome))
                self._has_all.set()
        finally:
            for lease in self._leases[:]:
                self._release(lease)

    async def _gather(self, shifts: asyncio.TaskGroup) -> Outcome:
        """Leases devices and sets them to work. Returns what became of any still waiting."""
        held, most = 0, math.inf
        deadline = max(self._patience, time.monotonic() + _LAG_S)
        while self._waiting:
            if not (amounts := await self._amounts()):
                return Outcome(Status.LOST, "the node left the cluster")
            total, free = amounts
            count = int(min(free, total - held, most))
            if self._resource == "CPU" and free < total:
                count = 0  # BLAS uses every core
            if count:
                try:
                    lease, gpu_ids = await self._lease(count, free)
                except TimeoutError:
                    await asyncio.sleep(_LAG_S)
                    if (amounts := await self._amounts()) and amounts[1] >= free:
                        reason = f"Ray did not start a worker on the node within {START_S:.0f} s"
                        return Outcome(Status.TIMEOUT, reason)
                    gpu_ids, count = None, 0  # another job was quicker
                if gpu_ids is not None:
                    held += count
                    shifts.create_task(self._shift(lease, self._claim(gpu_ids)))
                    continue
                if count > 1 and self._resource == "GPU":
                    most = count // 2  # halves of GPUs add up in the tally, and make no whole one
                    continue
            if time.monotonic() > deadline:
                break
            await asyncio.sleep(_LOOK_S)
        what = "the node's CPUs" if self._resource == "CPU" else "the GPU"
        return Outcome(
            Status.BUSY,
            f"another Ray job held {what} throughout the {self._options.wait_s:g} s wait",
        )

    async def _lease(self, count: int, free: int) -> tuple[Any, list[str] | None]:
        """A lease and its GPUs, which are None if Ray finds no room for it."""
        amounts = {"num_cpus": count} if self._resource == "CPU" else {"num_gpus": count}
        options = {"num_cpus": 0, "max_restarts": 0} | amounts | remote.pinned(self._place.node_id)
        lease = _Lease.options(**options).remote()
        self._leases.append(lease)
        started = asyncio.ensure_future(lease.gpu_ids.remote())
        try:
            await asyncio.wait([started], timeout=_PLACE_S)
            now = None if started.done() else await self._amounts()
            if now and now[1] >= free and not started.done():
                self._release(lease)
                return lease, None
            return lease, await asyncio.wait_for(started, START_S - _PLACE_S)
        except TimeoutError:
            self._release(lease)
            raise
        finally:
            started.cancel()

    def _claim(self, gpu_ids: list[str]) -> Work:
        return {
            at: self._waiting.pop(at)
            for at, target in list(self._waiting.items())
            if target.device.is_cpu or self._place.gpu_id(target.device.ordinal or 0) in gpu_ids
        }

    async def _shift(self, lease: Any, work: Work) -> None:
        wait_s = max(0.0, self._patience - time.monotonic())
        options = dataclasses.replace(self._options, wait_s=wait_s)
        try:
            await asyncio.wait_for(lease.begin.remote(work, options), _SILENCE_S)
            while (new := await asyncio.wait_for(lease.collect.remote(), _SILENCE_S)) is not None:
                self._deliver(new)
        except TimeoutError:
            reason = f"the node was silent for {_SILENCE_S:.0f} s"
            self._deliver(answer_all(work, Outcome(Status.LOST, reason)))
        except RayError as error:
            self._deliver(answer_all(work, await self._mishap(error)))
        await self._has_all.wait()
        self._release(lease)

    async def _mishap(self, error: RayError) -> Outcome:
        if isinstance(error, RayTaskError):
            return Outcome(Status.ERROR, f"the node's worker failed: {remote.explain(error)}")
        if not await self._amounts():
            return Outcome(Status.LOST, "the node left the cluster")
        return Outcome(Status.LOST, f"Ray lost the node or its worker: {remote.explain(error)}")

    async def _amounts(self) -> tuple[int, int] | None:
        return await self._vacancies.on(self._place.node_id, self._resource)

    def _release(self, lease: Any) -> None:
        self._leases.remove(lease)
        ray.kill(lease)
