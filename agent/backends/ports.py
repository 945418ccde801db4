"""The InfiniBand and RoCE ports nearest to a GPU, from /sys. No GPU's driver knows of them.

Each port belongs to one GPU, so that a bad port is one finding, which names the rail that it is on.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from fleetbench.agent.machine import is_starting_up
from fleetbench.schemas.result import Telemetry

ROOT = Path("/")

_ACTIVE = "4:"  # of `4: ACTIVE`. A port that is down still gives a rate, of 10
_ERRORS = ("local_link_integrity_errors", "excessive_buffer_overrun_errors")


def with_ports(reading: Telemetry, pci_bus_id: str) -> Telemetry:
    """The reading with the GPU's ports, if this machine or container shows any."""
    adapters = [each for each in sorted(ROOT.glob("sys/class/infiniband/*")) if _serves_gpus(each)]
    if not adapters:
        return reading
    gpus = _like_gpus(pci_bus_id)
    own = (each for each in adapters if _nearest(each / "device", gpus) == pci_bus_id)
    ports = [port for each in own for port in sorted(each.glob("ports/*")) if _read(port / "state")]
    rates = tuple(map(_gbps, ports))
    if 0 in rates and is_starting_up():
        return reading
    return replace(
        reading,
        ports=tuple(f"{port.parents[1].name}/{port.name}" for port in ports),
        port_gbps=rates,
        port_downs=tuple(_count(port, "link_downed") for port in ports),
        port_errors=tuple(_count(port, *_ERRORS) for port in ports),
        port_symbol_errors=tuple(_count(port, "symbol_error") for port in ports),
    )


def _serves_gpus(adapter: Path) -> bool:
    """Virtual functions come and go with pods, and the default route is for management."""
    device = adapter / "device"
    interfaces = {each.name for each in device.glob("net/*")}
    is_virtual = not device.exists() or (device / "physfn").exists()
    return not is_virtual and interfaces.isdisjoint(_default_interfaces())


def _default_interfaces() -> Iterator[str]:
    """That of the default route, and those under it, if it is a bond, a bridge or a VLAN."""
    names = re.findall(r"^(\S+)\s+0{8}\s", _read(ROOT / "proc/net/route"), re.M)
    while names:
        yield (name := names.pop())
        lower = (ROOT / "sys/class/net" / name).glob("lower_*")
        names += (each.name.removeprefix("lower_") for each in lower)


def _like_gpus(pci_bus_id: str) -> list[Path]:
    """All cards of this model on its driver, whether or not this process may use them."""
    own = ROOT / "sys/bus/pci/devices" / pci_bus_id
    model = _read(own / "device")
    return [gpu for gpu in sorted(own.glob("driver/*:*")) if _read(gpu / "device") == model]


def _nearest(adapter: Path, gpus: list[Path]) -> str | None:
    """The GPU of its NUMA node with which it shares the most bridges, or the first of several."""
    node = _read(adapter / "numa_node")
    local = (gpu for gpu in gpus if node in ("", "-1") or _read(gpu / "numa_node") in (node, "-1"))

    def shared_depth(gpu: Path) -> int:
        return len(Path(os.path.commonpath([gpu.resolve(), adapter.resolve()])).parts)

    nearest = max(local, key=shared_depth, default=None)
    return nearest.name if nearest else None


def _gbps(port: Path) -> float | None:
    if not _read(port / "state").startswith(_ACTIVE):
        return 0.0
    rate = re.match(r"[0-9]+(\.[0-9]+)?", _read(port / "rate"))
    return (float(rate[0]) or None) if rate else None


def _count(port: Path, *counters: str) -> int | None:
    texts = [_read(port / "counters" / name) for name in counters]
    return sum(map(int, texts)) if all(map(str.isdecimal, texts)) else None


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:  # some adapters list a counter, and refuse to read it
        return ""
