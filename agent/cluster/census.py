"""The inventory of a cluster that we joined: what each node finds, against what Ray counts."""

import asyncio
import dataclasses
from collections.abc import Sequence
from typing import Any

import ray
from ray._private import accelerators
from ray.exceptions import RayError, RayTaskError

from fleetbench.agent.child import START_S
from fleetbench.agent.cluster import remote
from fleetbench.agent.cluster.protocol import MASK, Place
from fleetbench.agent.inventory import DISCOVERY_S, placeholders
from fleetbench.schemas.device import CPU, Device, Fault, Node
from fleetbench.schemas.errors import InputError
from fleetbench.schemas.result import Status
from fleetbench.schemas.text import plural

NAME_LABEL = "fleetbench/node"
_ANSWER_S = START_S + DISCOVERY_S
_RESTART = "restart Ray on the node, with a --num-gpus and CUDA_VISIBLE_DEVICES that cover it"

Found = list[Device] | Fault | InputError


async def take(backend: str | None) -> list[Node]:
    entries = [entry for entry in ray.nodes() if entry["Alive"]]  # type: ignore[no-untyped-call]
    task = ray.remote(remote.survey)
    reports = await asyncio.gather(*(_ask(task, entry["NodeID"], backend) for entry in entries))
    # A back end is a node's own affair, so its name is misspelt only if no node has it.
    refusals = [found for found, _ in reports if isinstance(found, InputError)]
    if refusals and len(refusals) == len(reports):
        raise refusals[0]
    nodes = [
        node_from(entry, *report, backend) for entry, report in zip(entries, reports, strict=True)
    ]
    return sorted(nodes, key=lambda node: node.name)


def reconcile(found: Sequence[Device], counted: int, is_whole: bool) -> list[Device]:
    """Faults for GPUs that Ray cannot lease, and, if `found` is all that the node has, entries for
    those that only Ray knows."""
    devices = [_if_counted(device, counted) for device in found]
    missing = counted - len(found)
    if is_whole and missing > 0 and not any(device.fault for device in found):
        cause = f"Ray counts {plural(counted, 'GPU')} here, and the node finds {len(found)}"
        cure = "check nvidia-smi and dmesg there, or Ray's --num-gpus"
        fault = Fault(cause, cure, Status.LOST if found else Status.ERROR)
        devices += placeholders(missing, fault, None, first=len(found))
    return devices


def _if_counted(device: Device, counted: int) -> Device:
    if device.fault or (device.ordinal is not None and device.ordinal < counted):
        return device
    return dataclasses.replace(device, fault=Fault("Ray does not count this GPU", _RESTART))


async def _ask(task: Any, node_id: str, backend: str | None) -> tuple[Found, str | None]:
    # It asks for no resources, so that a node that is full of other work answers too.
    options = {"num_cpus": 0, "max_retries": 0, **remote.pinned(node_id)}
    if not hasattr(accelerators, "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO_ENV_VAR"):
        # An older Ray lacks the setting for the whole job. This one costs a worker of its own.
        options["runtime_env"] = {"env_vars": {f"RAY_EXPERIMENTAL_NOSET_{MASK}": "1"}}
    reply = task.options(**options).remote(backend)
    try:
        report: tuple[Found, str | None] = await asyncio.wait_for(reply, _ANSWER_S)
        return report
    except TimeoutError:
        ray.cancel(reply, force=True)
        cause = f"the node did not answer within {_ANSWER_S:.0f} s"
        return Fault(cause, "read raylet.out in Ray's logs there", Status.TIMEOUT), None
    except RayTaskError as error:
        cure = "install fleetbench's dependencies in the Python that runs Ray there"
        return Fault(f"the inventory failed ({remote.explain(error)})", cure), None
    except RayError as error:
        cause = f"Ray could not run the inventory ({remote.explain(error)})"
        return Fault(cause, "check that the node is up, and read Ray's logs there"), None


def node_from(entry: dict[str, Any], found: Found, mask: str | None, backend: str | None) -> Node:
    resources = entry["Resources"]
    if isinstance(found, InputError):
        found = Fault(str(found), "install it on the node, or leave the node out with --exclude")
    if backend == CPU:
        # A head is given no CPUs so that work stays off it.
        devices = placeholders(1, found, CPU) if isinstance(found, Fault) else found
        devices = devices if resources.get("CPU", 0) else []
    elif isinstance(found, Fault):
        devices = placeholders(int(resources.get("GPU", 0)), found, backend)
    else:
        devices = reconcile(found, int(resources.get("GPU", 0)), is_whole=backend is None)
    labels = entry.get("Labels") or {}
    return Node(
        name=labels.get(NAME_LABEL) or entry["NodeManagerHostname"],
        devices=tuple(devices),
        labels={key: value for key, value in labels.items() if not key.startswith("ray.io/")},
        key=Place(entry["NodeID"], mask).key,
    )
