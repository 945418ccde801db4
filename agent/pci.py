"""GPUs on the PCI bus that no back end lists. Each comes with the likely cause and its cure."""

import os
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from fleetbench.agent.backends.cuda import INSTALL
from fleetbench.schemas.device import Device, Fault
from fleetbench.schemas.result import ReasonCode, Status

BUS = Path("/sys/bus/pci/devices")
_VENDORS = {"0x10de": ("nvidia", "cuda"), "0x1002": ("amd", "hip")}
# Display controllers (VGA, 3D and other) and processing accelerators; not a card's audio or USB.
_CLASSES = ("0x03", "0x12")
_DRIVERS = {
    "nvidia": ("NVIDIA", "nvidia", "NVIDIA's driver"),
    "amd": ("AMD", "amdgpu", "the amdgpu driver"),
}
_FOR_GUESTS = ("vfio-pci", "pci-stub")
# Signs that this process may see only some of the machine's GPUs.
_CONFINED = ("KUBERNETES_SERVICE_HOST", "NVIDIA_VISIBLE_DEVICES", "SLURM_JOB_ID", "container")
MARKERS = (Path("/.dockerenv"), Path("/run/.containerenv"), Path("/.singularity.d"))
_OR_CPU = "or measure the CPU with --backend cpu"


def unlisted_gpus(bus: Path = BUS) -> list[Device]:
    found: list[Device] = []
    for slot in sorted(bus.glob("*")):
        try:
            maker, kind = ((slot / name).read_text().strip() for name in ("vendor", "class"))
        except OSError:
            continue
        if maker in _VENDORS and kind.startswith(_CLASSES):
            vendor, backend = _VENDORS[maker]
            fault = _fault(vendor, slot)
            found.append(
                Device(backend, len(found), vendor=vendor, pci_bus_id=slot.name, fault=fault)
            )
    return found


def missing_twins(listed: Sequence[Device], bus: Path = BUS) -> list[Device]:
    """GPUs on the bus of the same model as a listed one, which the driver leaves out."""
    addresses = {device.pci_bus_id for device in listed}
    gpus = unlisted_gpus(bus)
    models = {_model(bus, gpu) for gpu in gpus if gpu.pci_bus_id in addresses}
    fault = Fault(
        "a GPU is on the PCI bus, and the driver does not list it", "read dmesg", Status.LOST
    )
    return [
        replace(gpu, fault=fault)
        for gpu in gpus
        if gpu.pci_bus_id not in addresses
        and _model(bus, gpu) in models
        and _driver(bus / str(gpu.pci_bus_id)) not in _FOR_GUESTS
    ]


def may_be_hidden(gpu: Device, bus: Path = BUS) -> bool:
    """Whether the driver has the card, and this container or Slurm job may not be given it."""
    is_confined = any(name in os.environ for name in _CONFINED) or any(map(Path.exists, MARKERS))
    return is_confined and _driver(bus / str(gpu.pci_bus_id)) == _DRIVERS[gpu.vendor or ""][1]


def local_cpus(gpu: Device) -> set[int]:
    """The CPUs of the GPU's NUMA node, or none if the machine does not say."""
    try:
        mask = int((BUS / str(gpu.pci_bus_id) / "local_cpus").read_text().replace(",", ""), 16)
    except OSError:
        return set()
    return {cpu for cpu in range(mask.bit_length()) if mask >> cpu & 1}


def _model(bus: Path, gpu: Device) -> tuple[str | None, str]:
    file = bus / str(gpu.pci_bus_id) / "device"
    return gpu.vendor, file.read_text() if file.exists() else ""


def _driver(slot: Path) -> str:
    return (slot / "driver").resolve().name if (slot / "driver").is_symlink() else "no driver"


def _fault(vendor: str, slot: Path) -> Fault:
    maker, wanted, package = _DRIVERS[vendor]
    driver = _driver(slot)
    found = f"an {maker} GPU is on the PCI bus"
    if driver != wanted:
        return Fault(f"{found}, bound to {driver}", f"install and load {package}, {_OR_CPU}")
    if vendor == "amd":
        cure = f"get rocminfo to list it (a container needs /dev/kfd and /dev/dri), {_OR_CPU}"
        return Fault(f"{found}, but not among those that ROCm can use", cure)
    if not find_spec("pynvml"):
        return Fault("an NVIDIA GPU is here, but no CUDA extra", f"{INSTALL}, {_OR_CPU}")
    cure = f"get nvidia-smi to work (reboot after an upgrade, give a container the GPU), {_OR_CPU}"
    return Fault(f"{found}, but NVML does not list it", cure, code=ReasonCode.DRIVER)
