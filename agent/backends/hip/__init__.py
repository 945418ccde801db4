"""AMD GPUs. hip-python is imported only where there is one, as it is optional."""

import collections
import os
from dataclasses import replace
from typing import TYPE_CHECKING

from fleetbench.agent.backends.base import Backend, Monitor, Session
from fleetbench.agent.backends.endpoint import Endpoint
from fleetbench.agent.backends.hip import kfd
from fleetbench.kernels import architectures
from fleetbench.kernels.compile import hiprtc
from fleetbench.plumbing.errors import RunError, describe
from fleetbench.schemas.device import Device, Fault
from fleetbench.schemas.result import ReasonCode, Status

if TYPE_CHECKING:
    from fleetbench.agent.backends.hip.driver import Shown

_ROCM = "install ROCm 6.4.1 or later, and set ROCM_PATH if it is not in /opt/rocm"
_GENERIC_NAME = "AMD Radeon Graphics"
_LOWER_MASK = "ROCR_VISIBLE_DEVICES"
_MASKS = (_LOWER_MASK, "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")
_PARTITIONED = Fault(
    "the card is split into partitions", "only whole AMD cards are measured", Status.UNSUPPORTED
)


class HipBackend(Backend):
    def discover(self) -> list[Device]:
        """The kernel's driver lists the cards, and HIP says which it can use. Masks and permissions
        make their orders differ, so the two are joined by PCI address."""
        listed = kfd.cards()
        if not listed:
            return []
        shown, fault = _runtime()
        # A CPU's own graphics is measured only where it is the node's one GPU, and ROCm works.
        is_integrated_wanted = not fault and all(card.is_integrated for card in listed)
        left_out = [card for card in listed if card.is_integrated and not is_integrated_wanted]
        note = "The CPU's integrated graphics is left out" if left_out else None
        parts = collections.Counter(card.pci_bus_id for card in listed)
        devices: dict[str, Device] = {}
        for index, card in enumerate(listed):
            if card in left_out:
                continue
            device = _describe(card, index, shown.get(card.pci_bus_id))
            if parts[card.pci_bus_id] > 1:
                own_fault: Fault | None = _PARTITIONED
            elif card.pci_bus_id in shown:
                own_fault = _compiler_fault(device.arch or "")
            elif shown and _masks():
                own_fault = None  # the user has left it out
            else:
                own_fault = _access_fault(card) or fault or _hidden_fault(card)
            devices.setdefault(card.pci_bus_id, replace(device, fault=own_fault))
        return [replace(each, note=note, left_out=len(left_out)) for each in devices.values()]

    def open(self, device: Device) -> Session:
        from fleetbench.agent.backends.hip.session import HipSession

        return HipSession(device)

    def open_endpoint(self, device: Device) -> Endpoint:
        from fleetbench.agent.backends.hip.endpoint import HipEndpoint

        return HipEndpoint(device)

    def monitor(self, device: Device) -> Monitor:
        from fleetbench.agent.backends.hip.smi import SmiMonitor

        card = next(card for card in kfd.cards() if card.pci_bus_id == device.pci_bus_id)
        return SmiMonitor(card, lambda: 0)


def _runtime() -> tuple[dict[str, "Shown"], Fault | None]:
    """What HIP shows, and what keeps every card from being used, if anything does."""
    try:
        from fleetbench.agent.backends.hip import driver
    except ImportError:
        return {}, Fault("hip-python is not installed", "install fleetbench[rocm]")
    try:
        return driver.shown(), None
    except driver.NoRuntimeError as error:
        is_missing = "dlopen" in str(error)
        cause = "ROCm is not installed" if is_missing else "ROCm is too old for hip-python"
        return {}, Fault(f"{cause} (libamdhip64 cannot be used)", _ROCM)
    except RunError as error:
        cause = f"the driver lists the card, but HIP does not start ({error})"
        return {}, Fault(
            cause,
            "get rocminfo to work, and look for amdgpu's errors in dmesg",
            code=ReasonCode.DRIVER,
        )


def _describe(card: kfd.Card, index: int, shown: "Shown | None") -> Device:
    arch = architectures.canonical(shown.arch) if shown else card.arch
    return Device(
        backend="hip",
        index=index,
        name=_name(card, shown.name if shown else ""),
        uuid=card.uuid,
        vendor="amd",
        arch=arch,
        memory_bytes=card.memory_bytes,
        pci_bus_id=card.pci_bus_id,
        serial=card.attribute("serial_number"),
        part_number=card.attribute("product_number"),
        vbios=card.attribute("vbios_version"),
        driver_version=kfd.driver_version(),
        ordinal=shown.ordinal if shown else None,
        abilities=architectures.for_card(arch).hardware,
        vendor_impl="hipblaslt",
    )


def _name(card: kfd.Card, given: str) -> str:
    """ROCm gives one generic name to every card that is newer than its list of names.

    Architecture, units and memory tell those cards apart, and skus.csv lists such names too.
    """
    if given.strip() not in ("", _GENERIC_NAME):
        return given
    gib = round((card.memory_bytes or 0) / 2**30)
    return f"{_GENERIC_NAME} {card.arch} {card.compute_units}CU {gib}GB"


def _masks() -> list[str]:
    return [mask for mask in _MASKS if mask in os.environ]


def _access_fault(card: kfd.Card) -> Fault | None:
    if not all(path.exists() for path in card.device_files):
        return Fault(
            "/dev/kfd or the card's /dev/dri/renderD* is missing",
            "give the container both: --device /dev/kfd --device /dev/dri",
        )
    if not all(map(kfd.is_usable, card.device_files)):
        return Fault(
            "no permission on /dev/kfd or the card's /dev/dri/renderD*",
            "run `sudo usermod -aG render,video $USER`, log in again and restart Ray",
        )
    return None


def _hidden_fault(card: kfd.Card) -> Fault | None:
    """None if the user has hidden every card on purpose."""
    masks = _masks()
    if len(masks) > 1 and masks[0] == _LOWER_MASK and all(os.environ[mask] for mask in masks):
        return Fault(
            f"{masks[1]} counts within {_LOWER_MASK}, and together they hide every GPU",
            f"unset {_LOWER_MASK}, and choose with {masks[1]} alone",
        )
    if masks:
        return None
    return _compiler_fault(card.arch) or Fault(
        "the driver lists the card, but HIP does not",
        f"see whether rocminfo lists it; if not, {_ROCM}",
    )


def _compiler_fault(arch: str) -> Fault | None:
    try:
        hiprtc.check_target(arch)
    except RunError as error:
        cause, _, cure = describe(error).partition("; ")
        return Fault(cause, cure or _ROCM)
    return None
