"""Leases specific devices of one node from Ray, which has no way to request a GPU by name.

Ray hands out the lowest free GPUs. To reach a higher one, we lease those below it separately, and
release them before any work begins.
"""

import asyncio
import itertools
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import ray
from ray.exceptions import ActorUnschedulableError

from fleetbench.agent.cluster import worker
from fleetbench.agent.cluster.free_resources import Amounts, FreeResources
from fleetbench.plumbing.child import START_S

_RESERVE_S = 10.0  # Ray reserves resources at once if it can; starting the worker takes longer
_Actor: Any = ray.remote(worker.Lease)


class Lease(NamedTuple):
    actor: Any
    ordinals: list[int]


class Leases(AbstractContextManager["Leases"]):
    """A context manager. Leaving it releases every lease that is still held."""

    def __init__(self, node_id: str, resources: FreeResources) -> None:
        self._node_id, self._resources = node_id, resources
        self._held: list[Any] = []

    def __exit__(self, *_: object) -> None:
        for actor in self._held[:]:
            self.release(actor)

    async def take_cpus(self, amounts: Amounts) -> list[Lease]:
        """Leases all the CPUs or none, since BLAS uses every core."""
        total, free = amounts
        lease = await self._take("CPU", total, free) if free >= total else None
        return [lease] if lease else []

    async def take_held(self) -> list[Lease]:
        """Inside a hold every GPU in sight is the run's, and Ray counts none."""
        actor = _Actor.options(num_cpus=0, max_restarts=0, **worker.pinned(self._node_id)).remote()
        self._held.append(actor)
        return [Lease(actor, await asyncio.wait_for(actor.ordinals.remote(), START_S))]

    async def take_gpus(self, wanted: Collection[int], amounts: Amounts) -> list[Lease]:
        """Leases on as many of the wanted GPUs as are free."""
        remaining, free, limit = range(amounts.total), amounts.free, amounts.free
        taken: list[Lease] = []
        while free and limit and any(ordinal in wanted for ordinal in remaining):
            count = min(limit, next_count([ordinal in wanted for ordinal in remaining], free))
            if lease := await self._take("GPU", count, free):
                taken.append(lease)
                remaining, free = range(max(lease.ordinals) + 1, amounts.total), free - count
            else:
                limit = count // 2
        useful = [lease for lease in taken if any(o in wanted for o in lease.ordinals)]
        for lease in taken:
            if lease not in useful:
                self.release(lease.actor)
        return useful

    def release(self, actor: Any) -> None:
        self._held.remove(actor)
        ray.kill(actor)

    async def _take(self, resource: str, count: int, free: int) -> Lease | None:
        """None if the resources are not free. Raises TimeoutError if Ray starts no worker for them.

        The request is pinned to this node, so it never makes the autoscaler add one.
        """
        options = {"num_cpus": 0, "max_restarts": 0} | {f"num_{resource.lower()}s": count}
        actor = _Actor.options(**options, **worker.pinned(self._node_id, at_once=True)).remote()
        self._held.append(actor)
        started = asyncio.ensure_future(actor.ordinals.remote())
        try:
            await asyncio.wait([started], timeout=_RESERVE_S)
            # Ray's free count sums fractions of GPUs, so a request may wait with no whole GPU free.
            # Keep waiting only if the count has dropped, which shows that Ray reserved ours.
            now = None if started.done() else await self._resources.on(self._node_id, resource)
            if started.done() or not now or now.free < free:
                return Lease(actor, await asyncio.wait_for(started, START_S - _RESERVE_S))
        except ActorUnschedulableError:
            pass  # another job was quicker
        finally:
            started.cancel()
        self.release(actor)
        return None


def next_count(is_wanted: Sequence[bool], free: int) -> int:
    """How many GPUs to request next, so that the lease holds only wanted or only unwanted ones.

    `free` of the GPUs are free, and Ray does not say which.
    """
    run_length = len(list(next(itertools.groupby(is_wanted))[1]))
    return max(1, run_length - max(0, len(is_wanted) - free))
