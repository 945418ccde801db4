"""What becomes of a node's cases when Ray cannot run them there."""

import asyncio

from ray.exceptions import OutOfMemoryError, RayError, RayTaskError

from fleetbench.agent.cluster import worker
from fleetbench.agent.cluster.free_resources import FreeResources, draining_nodes
from fleetbench.agent.executor import Options
from fleetbench.plumbing.child import START_S
from fleetbench.schemas.result import Outcome, Status

_MIN_REPLY_TIMEOUT_S, _MAX_REPLY_TIMEOUT_S = 30.0, 90.0


def patience_s(options: Options) -> float:
    """How long an actor may take to answer. It does so every few seconds, whatever its GPUs do."""
    return min(_MAX_REPLY_TIMEOUT_S, max(_MIN_REPLY_TIMEOUT_S, options.timeout_s))


def silence(limit_s: float) -> Outcome:
    return Outcome(Status.LOST, f"the node was silent for {limit_s:.0f} s")


def node_left() -> Outcome:
    return Outcome(Status.LOST, "the node left the cluster")


def health_only() -> Outcome:
    return Outcome(Status.BUSY, "the node's worker only reads health; measure it with --via")


async def no_worker(node_id: str) -> Outcome:
    reason = f"Ray did not start a worker on the node within {START_S:.0f} s"
    return await _if_draining(node_id) or Outcome(Status.TIMEOUT, reason)


async def of_error(error: RayError, node_id: str, resources: FreeResources) -> Outcome:
    if isinstance(error, OutOfMemoryError):
        return Outcome(Status.BUSY, "Ray ended the worker, as the node ran short of memory")
    if isinstance(error, RayTaskError):
        return Outcome(Status.ERROR, f"the node's worker failed: {worker.explain(error)}")
    # If the head has died, this blocks, and the executor then cuts off the whole run.
    await resources.until_stale()
    if not await resources.on(node_id, "GPU"):
        return node_left()
    reason = f"Ray lost the node or its worker: {worker.explain(error)}"
    return await _if_draining(node_id) or Outcome(Status.LOST, reason)


async def _if_draining(node_id: str) -> Outcome | None:
    is_draining = node_id in await asyncio.to_thread(draining_nodes)
    return Outcome(Status.BUSY, "Ray is draining the node") if is_draining else None
