"""What the head knows of the nodes. One poll of it covers all nodes, so they share it."""

import asyncio
import math
import time
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import ray

# A poll costs the head more as the cluster grows, so the pause is a multiple of the poll's time.
_PAUSE_FACTOR, _MIN_PAUSE_S, _MAX_PAUSE_S = 10, 0.5, 10.0

T = TypeVar("T")
ByNode = dict[str, dict[str, float]]
"""Amounts of each resource, by node id. Dead nodes are left out."""


class Amounts(NamedTuple):
    total: int
    free: int


class SharedPoll(Generic[T]):
    def __init__(self, read: Callable[[], T]) -> None:
        self._read = read
        self._polling: asyncio.Task[T] | None = None
        self._fresh_until = -math.inf

    async def latest(self) -> T:
        if not self._polling or (self._polling.done() and time.monotonic() >= self._fresh_until):
            self._polling = asyncio.create_task(self._poll())
        return await asyncio.shield(self._polling)

    async def until_stale(self) -> None:
        await asyncio.sleep(max(self._fresh_until - time.monotonic(), 0.0))

    async def _poll(self) -> T:
        began = time.monotonic()
        answer = await asyncio.to_thread(self._read)
        pause_s = min(_PAUSE_FACTOR * (time.monotonic() - began), _MAX_PAUSE_S)
        self._fresh_until = time.monotonic() + max(_MIN_PAUSE_S, pause_s)
        return answer


class FreeResources(SharedPoll[tuple[ByNode, ByNode]]):
    def __init__(self) -> None:
        super().__init__(_total_and_free)

    async def on(self, node_id: str, resource: str) -> Amounts | None:
        """None if the node is dead."""
        total, free = await self.latest()
        if node_id not in total:
            return None
        return Amounts(*(int(each.get(node_id, {}).get(resource, 0)) for each in (total, free)))


def draining_nodes() -> set[str]:
    """The ids of the nodes that take no new work, and will leave once they are idle."""

    def read() -> Any:
        from ray._private import state

        tables: Any = state.state
        return tables.get_draining_nodes()

    return set(_on_cluster(read))


def start_times_ms() -> dict[str, int]:
    """When each node joined, by its id, dead ones too. `ray.nodes` leaves that out."""

    def read() -> Any:
        from ray._private.worker import global_worker

        worker: Any = global_worker
        nodes = worker.gcs_client.get_all_node_info().values()
        return {node.node_id.hex(): node.start_time_ms for node in nodes}

    return dict(_on_cluster(read))


def _total_and_free() -> Any:
    def read() -> Any:
        from ray._private import state

        tables: Any = state
        return tables.total_resources_per_node(), tables.available_resources_per_node()

    return _on_cluster(read)


def _on_cluster(read: Callable[[], Any]) -> Any:
    """`read` is a nested function, so that Ray pickles it by value and a bare head can run it."""
    if ray.util.client.ray.is_connected():  # type: ignore[no-untyped-call]
        task: Any = ray.remote(read)  # Ray Client does not forward these calls
        return ray.get(task.options(num_cpus=0).remote())
    return read()
