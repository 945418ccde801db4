"""What Linux's amdgpu driver says of its cards, under /sys. It needs no ROCm, and opens no GPU."""

import contextlib
import os
import platform
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

ROOT = Path("/")

_KFD = "sys/class/kfd/kfd"
# The driver's table of metrics begins with its size, format and revision. Format 1 is a card's, and
# later formats are those of integrated graphics. Revision 3, Navi's, ends with the throttlers.
_CARD_FORMAT, _NAVI_HEADER, _THROTTLERS = 1, bytes([120, 0, 1, 3]), slice(112, 120)
# Bits of SMU_THROTTLER_*, under NVML's names so that one analysis serves both vendors.
_THROTTLES = {
    0xFF_00FF: "sw_power_cap",  # limits on power and current
    0xFFF << 32: "sw_thermal",
    0xF << 44: "hw_thermal",  # the regulators' and the chip's alarms
}
# Navi cards are reported to raise the hot spot's bit when idle, so it counts only near the
# limit of 110 °C.
_HOT_SPOT_BIT, _HOT_SPOT_C, _HOT_FROM_C = 1 << 36, slice(6, 8), 105
# At any other performance level, the operator has chosen the clocks.
_FREE_LEVELS = (None, "auto", "high", "profile_peak")
# Those of Ryzens, for when the table of metrics cannot be read.
_INTEGRATED_ARCHS = ("gfx90c", "gfx1035", "gfx1036", "gfx1037", "gfx1103", "gfx115")


@dataclass(frozen=True)
class Card:
    gpu_id: str
    """The driver's id of the card."""
    pci_bus_id: str
    arch: str
    compute_units: int
    memory_bytes: int | None
    unique_id: int
    render_minor: int
    topology: Path
    top_clock_mhz: int | None

    @property
    def uuid(self) -> str | None:
        """As rocminfo and ROCR_VISIBLE_DEVICES spell it. Some cards have none."""
        return f"GPU-{self.unique_id:016x}" if self.unique_id else None

    @property
    def device_files(self) -> tuple[Path, Path]:
        return ROOT / "dev/kfd", ROOT / f"dev/dri/renderD{self.render_minor}"

    @property
    def is_integrated(self) -> bool:
        has_its_format = any(kind > _CARD_FORMAT for kind in self._metrics()[2:3])
        return has_its_format or self.arch.startswith(_INTEGRATED_ARCHS)

    def attribute(self, name: str) -> str | None:
        return _read(self._slot / name) or None

    def cache_bytes(self) -> int:
        """Of the largest cache. HIP reports L2 alone, and not the Infinity Cache behind it."""
        caches = (_properties(cache) for cache in self.topology.glob("caches/*"))
        return 1024 * max((cache.get("size", 0) for cache in caches), default=0)

    def processes(self) -> set[int]:
        """The ids of processes with a queue on this card, since starting HIP opens every card."""
        with contextlib.suppress(OSError):  # a process may end while we look
            queues = (ROOT / _KFD).glob("proc/[0-9]*/queues/*/gpuid")
            return {int(queue.parents[2].name) for queue in queues if _read(queue) == self.gpu_id}
        return set()

    def throttle_reasons(self) -> tuple[str, ...] | None:
        metrics, level = self._metrics(), self.attribute("power_dpm_force_performance_level")
        chosen = () if level in _FREE_LEVELS else ("application_clocks",)
        if not metrics.startswith(_NAVI_HEADER) or metrics[_THROTTLERS] == b"\xff" * 8:
            return chosen or None
        raised = int.from_bytes(metrics[_THROTTLERS], "little")
        if int.from_bytes(metrics[_HOT_SPOT_C], "little") < _HOT_FROM_C:
            raised &= ~_HOT_SPOT_BIT
        return (*chosen, *(name for bits, name in _THROTTLES.items() if raised & bits))

    def link_speed(self, which: Literal["current", "max"]) -> float | None:
        """In GT/s, of the slowest link on the way to the host. The card has a switch of its own."""
        path = self._slot.resolve()
        texts = (_read(each / f"{which}_link_speed") for each in (path, *path.parents))
        return min(
            (float(m[1]) for t in texts if (m := re.match(r"([0-9.]+) GT/s", t))), default=None
        )

    def replays(self) -> int | None:
        """On gfx12 the driver has no counter, and always says 0."""
        count = self.attribute("pcie_replay_count") or ""
        return int(count) if count.isdecimal() and not self.arch.startswith("gfx12") else None

    def bad_pages(self) -> list[str] | None:
        """Each page's state: R is retired, P pending, and F could not be retired."""
        try:
            lines = (self._slot / "ras/gpu_vram_bad_pages").read_text().splitlines()
        except OSError:
            return None
        return [line.rpartition(":")[2].strip() for line in lines if line.strip()]

    @property
    def _slot(self) -> Path:
        return ROOT / "sys/bus/pci/devices" / self.pci_bus_id

    def _metrics(self) -> bytes:
        try:
            return (self._slot / "gpu_metrics").read_bytes()
        except OSError:
            return b""


def cards() -> list[Card]:
    """In ROCm's order. A container cannot read the entries of cards that it was not given."""
    nodes = sorted((ROOT / _KFD).glob("topology/nodes/[0-9]*"), key=lambda node: int(node.name))
    found = ((node, _properties(node)) for node in nodes)
    return [_card(node, facts) for node, facts in found if facts.get("simd_count")]


def driver_version() -> str:
    """That of AMD's packaged driver, or else that of the kernel whose own driver is in use."""
    return _read(ROOT / "sys/module/amdgpu/version") or f"linux {platform.release()}"


def is_usable(device_file: Path) -> bool:
    return os.access(device_file, os.R_OK | os.W_OK)


def _card(node: Path, facts: dict[str, int]) -> Card:
    version, place = facts.get("gfx_target_version", 0), facts.get("location_id", 0)
    banks = (_properties(bank) for bank in node.glob("mem_banks/*"))
    return Card(
        gpu_id=_read(node / "gpu_id"),
        pci_bus_id=f"{facts.get('domain', 0):04x}:{place >> 8:02x}:{place >> 3 & 31:02x}.0",
        arch=f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}",
        compute_units=facts["simd_count"] // facts.get("simd_per_cu", 1),
        memory_bytes=sum(bank.get("size_in_bytes", 0) for bank in banks) or None,
        unique_id=facts.get("unique_id", 0),
        render_minor=facts.get("drm_render_minor", 0),
        topology=node,
        top_clock_mhz=facts.get("max_engine_clk_fcompute") or None,
    )


def _properties(folder: Path) -> dict[str, int]:
    pairs = (line.partition(" ") for line in _read(folder / "properties").splitlines())
    return {name: int(value) for name, _, value in pairs if value.isdecimal()}


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
