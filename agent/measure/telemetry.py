"""Reads a device's sensors during the timed window, and sums the readings up."""

import statistics
import threading
from collections.abc import Callable, Sequence
from typing import Any

from fleetbench.agent.backends.base import Monitor
from fleetbench.schemas.result import Telemetry

_PERIOD_S = 0.1


class Sampler:
    """Samples on a thread, since a slow sensor must not let the device's queue run dry."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._before = monitor.sample()
        self._under_load: list[Telemetry] = []
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._sample, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        if self._thread.is_alive():
            self._thread.join()

    def summary(self) -> Telemetry:
        self.stop()
        return summarise(self._before, self._under_load, self._monitor.sample())

    def _sample(self) -> None:
        self._under_load.append(self._monitor.sample())
        while not self._stopped.wait(_PERIOD_S):
            self._under_load.append(self._monitor.sample())


def summarise(before: Telemetry, under_load: Sequence[Telemetry], after: Telemetry) -> Telemetry:
    """Means of clocks and power, the worst of temperatures and links, and errors that are new."""

    def over(samples: Sequence[Telemetry], name: str, combine: Callable[[list[Any]], Any]) -> Any:
        values = [value for sample in samples if (value := getattr(sample, name)) is not None]
        return combine(values) if values else None

    def union(groups: list[tuple[Any, ...]]) -> tuple[Any, ...]:
        return tuple(sorted(set().union(*groups)))

    def increase(first: int | None, last: int | None) -> int | None:
        return None if first is None or last is None else max(0, last - first)

    return Telemetry(
        clock_mhz=over(under_load, "clock_mhz", statistics.fmean),
        memory_clock_mhz=over(under_load, "memory_clock_mhz", statistics.fmean),
        power_w=over(under_load, "power_w", statistics.fmean),
        power_limit_w=over([*under_load, after], "power_limit_w", min),
        temperature_c=over(under_load, "temperature_c", max),
        memory_temperature_c=over(under_load, "memory_temperature_c", max),
        throttle_reasons=over(under_load, "throttle_reasons", union),
        pcie_gen=over(under_load, "pcie_gen", min),
        pcie_width=over(under_load, "pcie_width", min),
        ecc_enabled=after.ecc_enabled,
        ecc_corrected=increase(before.ecc_corrected, after.ecc_corrected),
        ecc_uncorrected=increase(before.ecc_uncorrected, after.ecc_uncorrected),
        remapped_rows=after.remapped_rows,
        xids=over([*under_load, after], "xids", union),
    )
