"""The inventory of a joined cluster: what each node finds, checked against Ray's count."""

import asyncio
import dataclasses
import math
import time
from collections.abc import Sequence
from typing import Any

import ray
from ray._private import accelerators
from ray.exceptions import OutOfMemoryError, RayError, RayTaskError, WorkerCrashedError

from fleetbench.agent.cluster import bootstrap, masks, wheel_delivery, worker
from fleetbench.agent.cluster.free_resources import draining_nodes, start_times_ms
from fleetbench.agent.cluster.protocol import HOLD_LABEL
from fleetbench.agent.cluster.worker import NodeDevices
from fleetbench.agent.inventory import DISCOVERY_S, placeholders, unmasked
from fleetbench.plumbing.child import START_S
from fleetbench.plumbing.errors import InputError
from fleetbench.plumbing.text import plural
from fleetbench.schemas.device import CPU, Access, Device, Fault, Node
from fleetbench.schemas.result import Status

NAME_LABEL = "fleetbench/node"
ONLY_LABEL = "fleetbench/only"
"""With the value `health`, a worker that sees other people's GPUs, and must load none."""
_NODE_TIMEOUT_S = START_S + DISCOVERY_S
_SLOW_NODE_FACTOR = 2  # a straggler takes this many times as long as the quickest node
_ON_PURPOSE = (3, 4)  # the autoscaler's preemption, and its end of an idle node
_UNCOUNTED = "Ray does not count this GPU"
_RAY_COUNTS = "Ray counts", "Ray's --num-gpus"
_SCHEDULER_GAVE = "the hold was given", "the scheduler's count"
_RESTART = "restart Ray on the node, with a --num-gpus and {} that cover it"
_AMDSMI = (
    "it needs amdsmi to find AMD GPUs: in the Python that runs Ray there, "
    "`cp -r /opt/rocm/share/amd_smi . && pip install ./amd_smi`, and restart Ray"
)
_INSTALL = (
    "install fleetbench's dependencies in the Python that runs Ray there, "
    "or send them with --wheels"
)

Entry = dict[str, Any]
"""A node as `ray.nodes` gives it."""
Reply = tuple[str | None, NodeDevices]
"""The name that a node gives itself, and what it found."""


def live_nodes() -> list[Entry]:
    """The standing workers that take work."""
    draining = draining_nodes()
    return [each for each in _standing() if each["Alive"] and each["NodeID"] not in draining]


def nodes_by_hold() -> dict[str, list[Entry]]:
    held: dict[str, list[Entry]] = {}
    for entry in _entries():
        if entry["Alive"] and (name := _labels(entry).get(HOLD_LABEL)):
            held.setdefault(name, []).append(entry)
    return held


def released_nodes() -> set[str]:
    """The names of those that Ray is draining, or has drained or scaled away on purpose.

    Ray keeps an entry for each time that a node joined, and only a name's newest counts.
    """
    draining, started_ms = draining_nodes(), start_times_ms()
    oldest_first = sorted(_standing(), key=lambda each: started_ms.get(each["NodeID"], math.inf))
    newest = {name_of(each): each for each in oldest_first}
    return {
        name
        for name, each in newest.items()
        if each["NodeID"] in draining or each.get("DeathReason") in _ON_PURPOSE
    }


def _entries() -> list[Entry]:
    return list(ray.nodes())  # type: ignore[no-untyped-call]


def _standing() -> list[Entry]:
    return [entry for entry in _entries() if HOLD_LABEL not in _labels(entry)]


def _labels(entry: Entry) -> dict[str, str]:
    return entry.get("Labels") or {}


def name_of(entry: Entry, own_name: str | None = None) -> str:
    return str(_labels(entry).get(NAME_LABEL) or own_name or entry["NodeManagerHostname"])


async def list_nodes(
    entries: list[Entry], backend: str | None, straggler_s: float, held_gpus: int | None = None
) -> list[Node]:
    replies = await _ask_all(entries, backend, straggler_s) if entries else []
    # Nodes may have different back ends, so a name is a typo only if no node knows it.
    errors = [reply.found for _, reply in replies if isinstance(reply.found, InputError)]
    if errors and len(errors) == len(replies):
        raise errors[0]
    nodes = [
        node_from(entry, reply, backend, name, held_gpus)
        for entry, (name, reply) in zip(entries, replies, strict=True)
    ]
    return sorted(nodes, key=lambda node: node.name)


def node_from(
    entry: Entry,
    reply: NodeDevices,
    backend: str | None,
    name: str | None = None,
    held_gpus: int | None = None,
) -> Node:
    """`held_gpus` is how many the scheduler has given, if the node is in a hold."""
    resources, labels, found = entry["Resources"], _labels(entry), reply.found
    counted = held_gpus or int(resources.get("GPU", 0))
    standing = Access.NONE if labels.get(ONLY_LABEL) == "health" else Access.LEASE
    access = Access.HOLD if held_gpus else standing
    if isinstance(found, InputError):
        fault = Fault(str(found), "install it on the node, or leave the node out with --exclude")
        devices = placeholders(counted, fault, backend)
    elif backend == CPU or (isinstance(found, list) and found and all(d.is_cpu for d in found)):
        # Skip a node that offers no CPUs: that is how work is kept off a head.
        devices = placeholders(1, found, CPU) if isinstance(found, Fault) else found
        devices = devices if resources.get("CPU", 0) else []
    elif isinstance(found, Fault):
        # With a broken driver Ray counts no GPU either, so report at least one as faulty.
        devices = placeholders(max(counted, 1), found, backend)
    elif access is Access.LEASE:
        devices = _flag_uncounted(found, counted, reply.vendor)
        devices += [] if backend else _shortfall(devices, counted, _RAY_COUNTS)
    else:
        devices = unmasked(found) if access is Access.HOLD else found
        devices += [] if backend else _shortfall(devices, counted, _SCHEDULER_GAVE)
    not_the_sites = ("ray.io/", HOLD_LABEL, ONLY_LABEL)
    return Node(
        name=name_of(entry, name),
        devices=tuple(devices),
        labels={key: value for key, value in labels.items() if not key.startswith(not_the_sites)},
        key=entry["NodeID"],
        access=access,
    )


def _flag_uncounted(found: Sequence[Device], counted: int, vendor: str | None) -> list[Device]:
    """Marks the GPUs that Ray cannot lease as faulty."""
    # With --num-gpus and no vendor's library, Ray assumes NVIDIA whatever the cards are.
    is_ray_vendor = [device.vendor == vendor for device in found]
    return [
        _flag_if_uncounted(device, counted if matches or not any(is_ray_vendor) else None)
        for device, matches in zip(found, is_ray_vendor, strict=True)
    ]


def _shortfall(found: Sequence[Device], counted: int, words: tuple[str, str]) -> list[Device]:
    """A placeholder for each GPU that is counted and not found, unless a fault explains that."""
    missing = counted - len(found) - max((device.left_out for device in found), default=0)
    if any(device.fault and device.fault.cause != _UNCOUNTED for device in found):
        return []
    who, setting = words
    cause = f"{who} {plural(counted, 'GPU')} here, and the node finds {len(found)}"
    cure = f"check nvidia-smi or amd-smi and dmesg there, or {setting}"
    fault = Fault(cause, cure, Status.LOST if found else Status.ERROR)
    return placeholders(missing, fault, None, first=len(found))


def _flag_if_uncounted(device: Device, counted: int | None) -> Device:
    """`counted` is None if Ray's count is of another vendor's GPUs."""
    if device.fault or (device.ordinal is not None and device.ordinal < (counted or 0)):
        return device
    if counted is None:
        cure = "Ray counts one vendor's GPUs on a node, so measure it there with `fleetbench run`"
    elif device.vendor == "amd":
        cure = _RESTART.format(masks.HIP) if counted else _AMDSMI
    else:
        cure = _RESTART.format(masks.CUDA if device.vendor == "nvidia" else "mask")
    return dataclasses.replace(device, fault=Fault(_UNCOUNTED, cure))


async def _ask_all(entries: list[Entry], backend: str | None, straggler_s: float) -> list[Reply]:
    """A node times out after `straggler_s` only if it is also much slower than the quickest one.

    Otherwise a short --deadline would mark healthy nodes as faulty.
    """
    task, began = ray.remote(bootstrap.list_devices), time.monotonic()
    asks = [asyncio.create_task(_ask_with_timeout(task, entry, backend)) for entry in entries]
    await asyncio.wait(asks, return_when=asyncio.FIRST_COMPLETED)
    first_s = time.monotonic() - began
    limit_s = max(straggler_s, _SLOW_NODE_FACTOR * first_s)
    _, late = await asyncio.wait(asks, timeout=limit_s - first_s)
    return [
        (None, NodeDevices(_timeout_fault(limit_s))) if ask in late else ask.result()
        for ask in asks
    ]


def _timeout_fault(limit_s: float) -> Fault:
    cause = f"the node did not answer within {limit_s:.0f} s"
    return Fault(cause, "read raylet.out in Ray's logs there", Status.TIMEOUT)


async def _ask_with_timeout(task: Any, entry: Entry, backend: str | None) -> Reply:
    if fault := await wheel_delivery.deliver(entry["NodeID"]):
        return None, NodeDevices(fault)
    try:
        return await asyncio.wait_for(_ask(task, entry, backend), _NODE_TIMEOUT_S)
    except TimeoutError:
        fault = _timeout_fault(_NODE_TIMEOUT_S)
    except RayTaskError as error:
        fault = Fault(f"the inventory failed ({worker.explain(error)})", _INSTALL)
    except (OutOfMemoryError, WorkerCrashedError):  # it opens no GPU, so none is to blame
        fault = Fault("the inventory's worker was killed", "see if memory ran out", Status.BUSY)
    except RayError as error:
        cause = f"Ray could not run the inventory ({worker.explain(error)})"
        fault = Fault(cause, "check that the node is up, and read Ray's logs there")
    return None, NodeDevices(fault)


async def _ask(task: Any, entry: Entry, backend: str | None) -> Reply:
    options = {}
    if not hasattr(accelerators, "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO_ENV_VAR"):
        # Older Ray cannot unhide GPUs for the whole job. Per-task variables cost an extra worker.
        no_masks = {f"RAY_EXPERIMENTAL_NOSET_{mask}": "1" for mask in masks.VENDORS}
        options["runtime_env"] = {"env_vars": no_masks}
    name, report = await worker.call_on(entry["NodeID"], task, backend, **options)
    if isinstance(report, NodeDevices):
        return name, report
    reason, may_have_gpu = report
    if backend == CPU or may_have_gpu or entry["Resources"].get("GPU"):
        return name, NodeDevices(Fault(f"fleetbench cannot be loaded there ({reason})", _INSTALL))
    return name, NodeDevices([])
