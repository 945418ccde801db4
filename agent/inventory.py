"""Finds this machine's devices, in a child process, since a faulty driver can hang its caller."""

import dataclasses
import os
import socket
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from fleetbench.agent import backends, machine, pci
from fleetbench.agent.measure.telemetry import health_of
from fleetbench.plumbing.child import START_S, Child, CrashError, KilledError, SilenceError
from fleetbench.plumbing.errors import describe, unknown
from fleetbench.plumbing.text import plural
from fleetbench.schemas.device import CPU, Device, Fault, Node
from fleetbench.schemas.result import ReasonCode, Status

DISCOVERY_S = 60.0  # without persistence mode, the driver takes seconds to wake each GPU


def this_machine(backend: str | None) -> Node:
    """The GPUs that the user's mask shows, or the CPU if there is no GPU hardware at all."""
    found = find_devices(backend)
    if not found and backend is None:
        found = find_devices(CPU)
    if isinstance(found, Fault):
        found = placeholders(1, found, backend)
    return Node(node_name(), tuple(unmasked(found)))


def unmasked(devices: list[Device]) -> list[Device]:
    """No mask can name a device that has a fault."""
    return [device for device in devices if device.ordinal is not None or device.fault]


def node_name() -> str:
    return os.environ.get("FLEETBENCH_NODE", "").strip() or socket.gethostname()


def find_devices(backend: str | None) -> list[Device] | Fault:
    """The devices of one back end, or of all the usual ones; or the fault that ended the search."""
    known = backends.registered()
    if backend is not None and backend not in known:
        raise unknown("back end", backend, known)
    try:
        with Child(f"{__name__}:discover", backend, pci.BUS) as child:
            child.receive(START_S)
            found: list[Device] = child.receive(DISCOVERY_S)
            return found
    except SilenceError as error:
        cure = "see whether nvidia-smi or amd-smi hangs too, and read dmesg"
        return Fault(f"the search for devices {error}", cure, Status.TIMEOUT)
    except KilledError as error:
        return Fault(f"the search for devices {error}", "see if memory ran out", Status.BUSY)
    except CrashError as error:
        return Fault(
            f"the search for devices {error}",
            "check the node's driver and packages",
            code=ReasonCode.CRASH,
        )


def placeholders(count: int, fault: Fault, backend: str | None, first: int = 0) -> list[Device]:
    """Entries for devices that are expected, and could not be identified."""
    return [Device(backend or "unknown", first + index, fault=fault) for index in range(count)]


def discover(link: "Connection[Any, Any]", backend: str | None, bus: Path) -> None:
    """Runs in the child. Sends None once started, and then the devices."""
    link.send(None)
    devices: list[Device] = []
    broken: dict[str, Fault] = {}
    usual = [name for name in backends.registered() if name not in backends.ON_REQUEST]
    for name in [backend] if backend else usual:
        try:
            # The name under which a plug-in is registered is the one that opens its devices.
            devices += [
                dataclasses.replace(d, backend=name) for d in backends.load(name).discover()
            ]
        except Exception as error:
            broken[name] = Fault(describe(error), f"fix or remove the back end {name}")
    devices = [_with_health(device) for device in devices]
    for name, fault in broken.items():
        devices += placeholders(1, fault, name, first=len(devices))
    devices = with_missing_twins(devices, bus)
    devices += [gpu for gpu in _unlisted(devices, bus) if backend in (None, gpu.backend)]
    link.send(machine.identified(devices))


def _with_health(device: Device) -> Device:
    """No case will read the health of a card with a fault, though that often says what is wrong."""
    if not (device.fault and device.fault.status is Status.ERROR):
        return device
    fault = dataclasses.replace(device.fault, health=health_of(device))
    return dataclasses.replace(device, fault=fault)


def with_missing_twins(listed: list[Device], bus: Path) -> list[Device]:
    """Adds the cards that the driver has lost, or a note where they may only be hidden."""
    missing = pci.missing_twins(listed, bus)
    lost = [gpu for gpu in missing if not pci.may_be_hidden(gpu, bus)]
    if hidden := len(missing) - len(lost):
        note = f"The PCI bus has {plural(hidden, 'more GPU')}, which a container or job may hide"
        listed = [dataclasses.replace(device, note=note) for device in listed]
    # A card that the driver lists and cannot reach has no address, and is `lost` already.
    unreachable = sum(bool(device.fault and not device.pci_bus_id) for device in listed)
    return listed + lost[unreachable:]


def _unlisted(listed: list[Device], bus: Path) -> list[Device]:
    """GPUs on the PCI bus that no back end lists.

    The HIP back end lists cards even without ROCm. So where other GPUs are listed, an AMD device
    that it leaves out is integrated graphics, and is ignored.
    """
    found = pci.unlisted_gpus(bus)
    if not listed:
        return found
    is_amd_alone = all(device.backend == "hip" for device in listed)
    return [gpu for gpu in found if is_amd_alone and gpu.vendor == "nvidia"]
