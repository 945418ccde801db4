"""A card's sensors, through AMD SMI. What the card or the library does not report is None.

The bindings are made for one release of ROCm, and a node may have another. Layouts change
between releases, so this reads neither `amdsmi_power_info_t` nor anything in `amdsmi_gpu_metrics_t`
after the PCIe link.
"""

import ctypes
import dataclasses
import re
import threading
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, Literal

from fleetbench.agent.backends.hip.kfd import Card
from fleetbench.agent.backends.kernel_log import KernelLog
from fleetbench.agent.backends.occupancy import GpuMonitor
from fleetbench.agent.backends.ports import with_ports
from fleetbench.schemas.result import Telemetry

try:
    from rocm.bindings import amdsmi
except ImportError:  # hip-python without its extra `systems`
    amdsmi = None

# The structure grows with each release, and the library writes all the fields that it knows.
_METRICS_BYTES = 2**16
_METRICS = (
    "average_gfxclk_frequency",
    "current_gfxclk",
    "current_uclk",
    "average_socket_power",
    "temperature_edge",
    "temperature_hotspot",
    "temperature_mem",
    "pcie_link_width",
    "pcie_link_speed",
)
_UNSUPPORTED = 0xFFFF
_PCIE_GENERATIONS = {25: 1, 50: 2, 80: 3, 160: 4, 320: 5, 640: 6}  # by tenths of GT/s
_STARTING = threading.Lock()  # a node's cards are read on a thread each


class SmiMonitor(GpuMonitor):
    def __init__(self, card: Card, allocated: Callable[[], int]) -> None:
        super().__init__(allocated)
        self._card = card
        self._handle = _find(card.pci_bus_id) if amdsmi else None
        self._log = KernelLog("amd", card.pci_bus_id)

    def sample(self) -> Telemetry:
        metrics = self._metrics()
        cap = self._ask("amdsmi_get_power_cap_info", 0)
        has_ecc = self._has_ecc()
        # On PCIe 5, Navi4's own table says generation 1.
        generation = self._generation("current") or _PCIE_GENERATIONS.get(metrics.pcie_link_speed)
        # Each of these reads 0 where the card does not report it.
        return Telemetry(
            clock_mhz=metrics.average_gfxclk_frequency or metrics.current_gfxclk or None,
            memory_clock_mhz=metrics.current_uclk or None,
            power_w=metrics.average_socket_power or None,
            power_limit_w=cap.power_cap / 1e6 if cap and cap.power_cap else None,
            temperature_c=metrics.temperature_hotspot or metrics.temperature_edge or None,
            memory_temperature_c=metrics.temperature_mem or None,
            throttle_reasons=self._card.throttle_reasons(),
            pcie_gen=generation,
            pcie_width=metrics.pcie_link_width or None,
            ecc_enabled=has_ecc,
        )

    def health(self) -> Telemetry:
        sample = self.sample()
        errors = self._ask("amdsmi_get_gpu_total_ecc_count") if sample.ecc_enabled else None
        cap = self._ask("amdsmi_get_power_cap_info", 0)
        replays = self._card.replays()
        sample = dataclasses.replace(
            with_ports(self._log.added_to(sample), self._card.pci_bus_id),
            ecc_corrected=errors.correctable_count if errors else None,
            ecc_uncorrected=errors.uncorrectable_count if errors else None,
            ecc_uncorrected_since_load=errors.uncorrectable_count if errors else None,
            pcie_replays=replays,
            pcie_replays_since_load=replays,
            default_power_limit_w=(cap and cap.default_power_cap / 1e6) or None,
            top_clock_mhz=self._card.top_clock_mhz,
            max_pcie_gen=self._generation("max"),
        )
        if (pages := self._card.bad_pages()) is None:
            return sample
        most = self._ask("amdsmi_get_gpu_bad_page_threshold")
        return dataclasses.replace(
            sample,
            remapped_rows=len(pages),
            remap_pending="P" in pages,
            remap_failed="F" in pages or bool(most and len(pages) >= most),
        )

    # These three come from the kernel, so that other programs show even where AMD SMI is missing.
    def _processes(self) -> dict[int, str | None]:
        return dict.fromkeys(sorted(self._card.processes()))

    def _used_bytes(self) -> int:
        return int(self._card.attribute("mem_info_vram_used") or 0)

    def _load_pct(self) -> int:
        return int(self._card.attribute("gpu_busy_percent") or 0)

    def _generation(self, which: Literal["current", "max"]) -> int | None:
        return _PCIE_GENERATIONS.get(round(10 * (self._card.link_speed(which) or 0)))

    def _metrics(self) -> SimpleNamespace:
        values = dict.fromkeys(_METRICS)
        if self._handle is not None:
            room = bytearray(_METRICS_BYTES)
            table = amdsmi.amdsmi_gpu_metrics_t.fromObj(room)
            if self._ask("amdsmi_get_gpu_metrics_info", table):
                read = {name: getattr(table, name) for name in _METRICS}
                values |= {name: value for name, value in read.items() if value != _UNSUPPORTED}
        return SimpleNamespace(**values)

    def _has_ecc(self) -> bool | None:
        blocks = ctypes.c_uint64()
        if not self._ask("amdsmi_get_gpu_ecc_enabled", ctypes.addressof(blocks)):
            return None
        return bool(blocks.value & amdsmi.amdsmi_gpu_block_t.AMDSMI_GPU_BLOCK_UMC)

    def _ask(self, function: str, *arguments: Any) -> Any:
        return None if self._handle is None else _ask(function, self._handle, *arguments)


def _find(pci_bus_id: str) -> Any:
    """By PCI address, since AMD SMI's order is not HIP's and it ignores visibility masks."""
    with _STARTING:
        if not _ask("amdsmi_init", amdsmi.amdsmi_init_flags_t.AMDSMI_INIT_AMD_GPUS):
            return None
    domain, bus, device, function = (int(part, 16) for part in re.split("[:.]", pci_bus_id))
    address = amdsmi.amdsmi_bdf_t(as_uint=domain << 16 | bus << 8 | device << 3 | function)
    return _ask("amdsmi_get_processor_handle_from_bdf", address)


def _ask(function: str, *arguments: Any) -> Any:
    """The call's result, or True if it has none; None if it fails."""
    try:
        status, *results = getattr(amdsmi, function)(*arguments)
    except (AttributeError, RuntimeError, ValueError):  # no such library or call; a new status
        return None
    if status != amdsmi.amdsmi_status_t.AMDSMI_STATUS_SUCCESS:
        return None
    return results[0] if results else True
