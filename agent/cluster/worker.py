"""What runs in Ray's workers, and how the driver reaches it."""

import asyncio
import os
import re
import threading
from typing import Any, NamedTuple

import ray
from ray._private import accelerators, worker
from ray.exceptions import RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from fleetbench.agent import inventory
from fleetbench.agent.cluster import masks
from fleetbench.agent.executor import Options
from fleetbench.agent.links.process import LinkProcess
from fleetbench.agent.links.steps import Part
from fleetbench.agent.result_tracker import CaseResult, Work
from fleetbench.agent.supervisor import Supervisor
from fleetbench.plumbing.errors import InputError, describe
from fleetbench.schemas.device import Device, Fault

_POLL_S = 5.0
_ABANDONED_S = 60.0
_MAX_REASON_LENGTH = 300
# Findings are grouped by reason, so strip the ids that would make each reason unique.
_NOISE = re.compile(r"\x1b\[[0-9;]*m|\b(class_name|actor_id|pid|namespace|ip): \S+|\b[0-9a-f]{32,}")


class NodeDevices(NamedTuple):
    found: list[Device] | Fault | InputError
    vendor: str | None = None
    """The vendor whose GPUs Ray counts. Ray supports one vendor on a node."""


def find_devices(backend: str | None) -> NodeDevices:
    try:
        return NodeDevices(
            inventory.find_devices(backend), masks.VENDORS.get(_mask_set_by_ray() or "")
        )
    except InputError as error:
        return NodeDevices(error)


class Lease:
    """An actor that holds GPUs, or a node's CPUs, for as long as it lives.

    Its children inherit the mask that Ray gave it, and find their devices by UUID.
    """

    def ordinals(self) -> list[int]:
        """The indexes of its GPUs on the node. `ray.get_gpu_ids` would give the mask's own ids."""
        process: Any = worker.global_worker
        return [index for index, _ in process.core_worker.resource_ids().get("GPU", [])]

    def begin(self, work: Work, options: Options) -> None:
        self._prepare()
        self._supervisor = Supervisor(work, options)

    def collect(self) -> list[CaseResult] | None:
        self._polled.set()
        return self._supervisor.collect(_POLL_S)

    def mask(self) -> str:
        return os.environ.get(_mask_set_by_ray() or "", "")

    def begin_links(self, part: Part, options: Options, other_masks: list[str]) -> None:
        """One process drives all the GPUs, so it sees those of the node's other leases too."""
        self._prepare()
        name, shown = _mask_set_by_ray(), ",".join([self.mask(), *other_masks])
        self._links = LinkProcess(part, options, {name: shown} if name and other_masks else {})

    def links(self, method: str, *arguments: object) -> Any:
        """Calls a method of its LinkProcess."""
        self._polled.set()
        return getattr(self._links, method)(*arguments)

    def _prepare(self) -> None:
        for name in masks.stacked_on(_mask_set_by_ray()):
            os.environ.pop(name, None)
        self._polled = threading.Event()
        threading.Thread(target=self._end_if_abandoned, daemon=True).start()

    def _end_if_abandoned(self) -> None:
        """Exits if the driver stops polling: Ray cannot end an actor that has lost the head."""
        while self._polled.wait(_ABANDONED_S):
            self._polled.clear()
        os._exit(1)  # the kernel then kills its children


def _mask_set_by_ray() -> str | None:
    manager = accelerators.get_accelerator_manager_for_resource("GPU")
    return manager.get_visible_accelerator_ids_env_var() if manager else None


def pinned(node_id: str, at_once: bool = False) -> dict[str, Any]:
    """Ray options that pin work to a node. With `at_once`, it fails rather than queues."""
    strategy = NodeAffinitySchedulingStrategy(node_id, soft=False, _fail_on_unavailable=at_once)
    return {"scheduling_strategy": strategy}


async def call_on(node_id: str, task: Any, *arguments: object, **options: object) -> Any:
    """Requests no resources, so that a fully used node answers too. Cancelling it ends the task."""
    reply = task.options(num_cpus=0, max_retries=0, **pinned(node_id), **options).remote(*arguments)
    try:
        return await reply
    except asyncio.CancelledError:
        ray.cancel(reply, force=True)
        raise


def explain(error: BaseException) -> str:
    """A Ray error as one line, without its colours, ids and traceback."""
    if isinstance(error, RayTaskError):
        error = error.cause
    text = " ".join(_NOISE.sub("", describe(error)).split())
    if "Traceback" in text:
        return f"{text.partition('Traceback')[0]}... {text[-_MAX_REASON_LENGTH // 2 :]}"
    return text if len(text) <= _MAX_REASON_LENGTH else f"{text[:_MAX_REASON_LENGTH]}..."
