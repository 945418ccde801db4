"""Each node's total and free resources. One poll of the head covers all nodes, so they share it."""

import asyncio
import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import ray

# A poll costs the head more as the cluster grows, so the pause is a multiple of the poll's time.
_PAUSE_FACTOR, _MIN_PAUSE_S, _MAX_PAUSE_S = 10, 0.5, 10.0

ByNode = dict[str, dict[str, float]]
"""Amounts of each resource, by node id. Dead nodes are left out."""


class Amounts(NamedTuple):
    total: int
    free: int


class FreeResources:
    def __init__(self) -> None:
        self._polling: asyncio.Task[None] | None = None
        self._fresh_until = -math.inf
        self._total: ByNode = {}
        self._free: ByNode = {}

    async def on(self, node_id: str, resource: str) -> Amounts | None:
        """None if the node is dead."""
        if time.monotonic() >= self._fresh_until:
            if not self._polling or self._polling.done():
                self._polling = asyncio.create_task(self._poll())
            await asyncio.shield(self._polling)
        if node_id not in self._total:
            return None
        total, free = self._total[node_id], self._free.get(node_id, {})
        return Amounts(int(total.get(resource, 0)), int(free.get(resource, 0)))

    async def until_stale(self) -> None:
        await asyncio.sleep(max(self._fresh_until - time.monotonic(), 0.0))

    async def _poll(self) -> None:
        began = time.monotonic()
        self._total, self._free = await asyncio.to_thread(_total_and_free)
        pause_s = min(_PAUSE_FACTOR * (time.monotonic() - began), _MAX_PAUSE_S)
        self._fresh_until = time.monotonic() + max(_MIN_PAUSE_S, pause_s)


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
