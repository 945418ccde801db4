"""What runs in Ray's workers, and how the driver reaches it."""

import os
import re
from typing import Any

import ray
from ray.exceptions import RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from fleetbench.agent import inventory
from fleetbench.agent.cluster.protocol import MASK
from fleetbench.agent.executor import Options
from fleetbench.agent.isolation import Crew
from fleetbench.agent.ledger import Answer, Work
from fleetbench.schemas.device import Device, Fault
from fleetbench.schemas.errors import InputError, describe

_POLL_S = 5.0
_LONGEST_REASON = 300
# Findings are grouped by reason, which ids would set apart.
_NOISE = re.compile(r"\x1b\[[0-9;]*m|\b(class_name|actor_id|pid|namespace|ip): \S+|\b[0-9a-f]{32,}")


def survey(backend: str | None) -> tuple[list[Device] | Fault | InputError, str | None]:
    """The node's devices, and the mask with which Ray was started there."""
    try:
        return inventory.survey(backend), os.environ.get(MASK)
    except InputError as error:
        return error, None


class Lease:
    """An actor that holds GPUs, or a node's CPUs, for as long as it lives.

    Its children inherit the mask that Ray gave it, and find their devices by UUID.
    """

    def gpu_ids(self) -> list[str]:
        return [str(gpu_id) for gpu_id in ray.get_gpu_ids()]

    def begin(self, work: Work, options: Options) -> None:
        self._crew = Crew(work, options)

    def collect(self) -> list[Answer] | None:
        return self._crew.collect(_POLL_S)


def pinned(node_id: str) -> dict[str, Any]:
    """Options for work that must run on this node or fail."""
    return {"scheduling_strategy": NodeAffinitySchedulingStrategy(node_id, soft=False)}


def explain(error: BaseException) -> str:
    """An error of Ray's as one line, without its colours, ids and traceback."""
    if isinstance(error, RayTaskError):
        error = error.cause
    text = " ".join(_NOISE.sub("", describe(error)).split())
    if "Traceback" in text:
        return f"{text.partition('Traceback')[0]}... {text[-_LONGEST_REASON // 2 :]}"
    return text if len(text) <= _LONGEST_REASON else f"{text[:_LONGEST_REASON]}..."
