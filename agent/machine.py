"""What a vendor asks of the machine when a card is returned: its serial, and its kernel's log."""

import contextlib
import os
import re
import time
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from fleetbench.agent.backends import kernel_log
from fleetbench.schemas.device import Device
from fleetbench.schemas.result import Outcome, Status

SERIAL = Path("/sys/class/dmi/id/product_serial")  # only root may read it

_NO_SERIAL = re.compile(
    r"|not specified|none|default string|to be filled.*|system serial.*|0+", re.I
)
# "LEVEL,NUMBER,MICROSECONDS,FLAGS;TEXT". Levels up to 4 are the kernel's warnings and errors.
_TROUBLE = re.compile(r"[0-4],[0-9]+,([0-9]+),[^;]*;(.*)")
_NVIDIA_ADDRESS = re.compile(r"NVRM: .*?\b([0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2})\b")
_MOST_LINES = 20
_START_UP_S = 300


def is_starting_up() -> bool:
    """Whether the machine has only just booted, so that sound links may still be training."""
    return time.monotonic() < _START_UP_S


def identified(devices: Collection[Device]) -> list[Device]:
    """With the machine's serial. One that cannot be measured also gets its lines of the log."""
    serial, listed = _serial(), {_slot(device) for device in devices}
    return [
        replace(d, machine_serial=serial, fault=d.fault and replace(d.fault, log=_log(d, listed)))
        for d in devices
    ]


def with_kernel_log(outcome: Outcome, device: Device, is_last: bool) -> Outcome:
    """Only a failure and a device's last case carry the lines, as they would repeat in each."""
    is_wanted = is_last or outcome.status in (Status.WRONG, Status.TIMEOUT, Status.ERROR)
    if not (is_wanted and device.pci_bus_id and (log := _log(device, ()))):
        return outcome
    return replace(outcome, evidence=replace(outcome.evidence, kernel_log=log))


def _serial() -> str | None:
    with contextlib.suppress(OSError):
        serial = SERIAL.read_text(errors="replace").strip()
        return None if _NO_SERIAL.fullmatch(serial) else serial
    return None


def _slot(device: Device) -> str | None:
    """Its address without the function, as NVIDIA's driver writes it in an Xid."""
    return device.pci_bus_id and device.pci_bus_id.partition(".")[0]


def _log(device: Device, listed: Collection[str | None]) -> str | None:
    """A card that NVML cannot reach has no address, and gets the lines that fit no listed card."""

    def is_own(line: str) -> bool:
        if slot := _slot(device):
            return slot in line
        named = _NVIDIA_ADDRESS.search(line)
        return device.vendor == "nvidia" and named is not None and named[1] not in listed

    return "\n".join([*filter(is_own, _troubles())][-_MOST_LINES:]) or None


def _troubles() -> Iterator[str]:
    """The log's warnings and errors, as dmesg prints them. Most containers cannot read it."""
    try:
        descriptor = os.open(kernel_log.LOG, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return
    records = kernel_log.new_lines(descriptor)
    os.close(descriptor)
    for found in filter(None, map(_TROUBLE.match, records)):
        yield f"[{int(found[1]) / 1e6:12.6f}] " + found[2].replace(r"\x0a", " ")
