"""Taking chosen devices of one node from Ray, which lets no job name the GPUs that it wants.

Ray hands out the lowest free GPUs. So to reach one, we hold those below it for a moment, in leases
of their own, and give these back before any work begins.
"""

import asyncio
import itertools
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import ray
from ray.exceptions import ActorUnschedulableError

from fleetbench.agent.child import START_S
from fleetbench.agent.cluster import remote
from fleetbench.agent.cluster.vacancies import Amounts

_Actor: Any = ray.remote(remote.Lease)


class Lease(NamedTuple):
    actor: Any
    ordinals: list[int]


class Leases:
    """A context manager. Leaving it gives back whatever is still held."""

    def __init__(self, node_id: str) -> None:
        self._node_id = node_id
        self._held: list[Any] = []

    def __enter__(self) -> "Leases":
        return self

    def __exit__(self, *_: object) -> None:
        for actor in self._held[:]:
            self.release(actor)

    async def take_cpus(self, amounts: Amounts) -> list[Lease]:
        """All of them or none, since BLAS uses every core."""
        lease = await self._take(num_cpus=amounts.total) if amounts.free >= amounts.total else None
        return [lease] if lease else []

    async def take_gpus(self, wanted: Collection[int], amounts: Amounts) -> list[Lease]:
        """Leases on as many of the wanted GPUs as are free."""
        ahead, free = range(amounts.total), amounts.free
        taken: list[Lease] = []
        while free and any(ordinal in wanted for ordinal in ahead):
            count = next_count([ordinal in wanted for ordinal in ahead], free)
            if lease := await self._take(num_gpus=count):
                taken.append(lease)
                ahead, free = range(max(lease.ordinals) + 1, amounts.total), free - count
            else:
                free -= 1  # another job was quicker, or parts of GPUs add up to a whole one
        useful = [lease for lease in taken if any(o in wanted for o in lease.ordinals)]
        for lease in taken:
            if lease not in useful:
                self.release(lease.actor)
        return useful

    def release(self, actor: Any) -> None:
        self._held.remove(actor)
        ray.kill(actor)

    async def _take(self, **amounts: int) -> Lease | None:
        """Raises TimeoutError if Ray starts no worker. A request never waits in Ray's queue, where
        the autoscaler would see it and add a node."""
        where = remote.pinned(self._node_id, at_once=True)
        actor = _Actor.options(**{"num_cpus": 0, "max_restarts": 0} | amounts | where).remote()
        self._held.append(actor)
        try:
            return Lease(actor, await asyncio.wait_for(actor.ordinals.remote(), START_S))
        except ActorUnschedulableError:
            self.release(actor)
            return None


def next_count(is_wanted: Sequence[bool], free: int) -> int:
    """The most of these GPUs to ask for that are sure to be all wanted or all unwanted, when
    `free` of them are free and we do not know which."""
    alike = len(list(next(itertools.groupby(is_wanted))[1]))
    return max(1, alike - max(0, len(is_wanted) - free))
