"""Telling whether anyone else is using a GPU, from its processes, its memory and its load."""

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable

from fleetbench.agent.backends.base import Monitor
from fleetbench.plumbing.text import abridge, format_bytes, plural

# A desktop or a monitoring daemon may hold this much, and our own libraries may load this much.
_SPARE_BYTES = 2**30
_IDLE_PCT = 10
_CONTEXT_BYTES = 2**27  # any program that computes holds more
# Utilisation is an average over up to a second, so it may still show our previous process.
_SETTLE_S = 2.0


class GpuMonitor(Monitor, ABC):
    def __init__(self, allocated: Callable[[], int]) -> None:
        """`allocated` gives the bytes that the session holds."""
        self._allocated = allocated
        self._own_processes = self._baseline_bytes = self._most_allocated = 0

    @abstractmethod
    def _processes(self) -> dict[int, str | None]:
        """The names of those that compute on the card, by id. Empty if the driver does not say."""

    @abstractmethod
    def _used_bytes(self) -> int: ...

    @abstractmethod
    def _load_pct(self) -> int: ...

    def occupant(self) -> str | None:
        """Evidence that the card is in use, before we have a context on it."""
        deadline = time.monotonic() + _SETTLE_S
        while True:
            evidence, load = self.intruder(), self._load_pct()
            # A driver may leave the load at 100% after a kill or a sleep, with nothing running.
            if not evidence and load > _IDLE_PCT and self._used_bytes() > _CONTEXT_BYTES:
                evidence = f"the GPU is {load}% busy with other work"
            if not evidence or time.monotonic() > deadline:
                return evidence
            time.sleep(0.1)

    def context_created(self) -> None:
        self._own_processes, self._baseline_bytes = 1, self._used_bytes()

    def intruder(self) -> str | None:
        # In a container the list of processes may be empty, or hold ids of another namespace.
        # So count them, and look at memory too.
        processes = self._processes()
        if (others := len(processes) - self._own_processes) > 0:
            names = [
                f"{name or 'process'} {pid}"
                for pid, name in processes.items()
                if pid != os.getpid()
            ]
            return f"the GPU is shared with {plural(others, 'other program')}: {abridge(names, 3)}"
        # Memory that we have freed may still be counted, while the driver wipes it or keeps it.
        self._most_allocated = max(self._most_allocated, self._allocated())
        held = self._used_bytes() - self._baseline_bytes - self._most_allocated
        if held > _SPARE_BYTES:
            return f"another program holds {format_bytes(held)} of the GPU's memory"
        return None
