"""Reads a device's sensors during the timed window, and summarises the readings."""

import contextlib
import threading
import time
from collections.abc import Sequence
from dataclasses import replace

from fleetbench.agent import backends
from fleetbench.agent.backends.base import Monitor
from fleetbench.schemas.columns import columns_of
from fleetbench.schemas.device import Device
from fleetbench.schemas.result import Telemetry

_PERIOD_S = 0.1


class Sampler:
    """Samples on a thread, so that a slow sensor cannot delay launches and idle the device."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._before = self._health()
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
        return summarise(self._before, self._under_load, self._health())

    def _health(self) -> Telemetry:
        """The time is a running total too, like the count of replays that it belongs to."""
        reading = self._monitor.health()
        if reading.pcie_replays is None:
            return reading
        return replace(reading, replay_window_s=time.monotonic())

    def _sample(self) -> None:
        self._under_load.append(self._monitor.sample())
        while not self._stopped.wait(_PERIOD_S):
            self._under_load.append(self._monitor.sample())


def health_of(device: Device) -> Telemetry:
    """Of a device that cannot be opened. Its own fault matters more than any error in this."""
    with contextlib.suppress(Exception):
        return summarise(Telemetry(), (), backends.load(device.backend).monitor(device).health())
    return Telemetry()


def summarise(before: Telemetry, under_load: Sequence[Telemetry], after: Telemetry) -> Telemetry:
    """Reduces each sensor's readings as its column declares."""
    summary = {}
    for _, name, _, _, reduce in columns_of(Telemetry):
        assert reduce, f"the sensor {name} declares no way to reduce its readings"
        readings = [value for sample in under_load if (value := getattr(sample, name)) is not None]
        summary[name] = reduce(getattr(before, name), readings, getattr(after, name))
    return Telemetry(**summary)
