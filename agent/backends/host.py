"""A session whose device is the host: memory is NumPy's, and work is done as it is queued."""

import bisect
import os
import time

import numpy as np

from fleetbench.agent.backends.base import Bytes, Session, no_room


class HostSession(Session):
    def __init__(self) -> None:
        self._allocations: dict[int, Bytes] = {}

    def view(self, address: int, nbytes: int) -> Bytes:
        starts = sorted(self._allocations)
        start = starts[bisect.bisect_right(starts, address) - 1]
        return self._allocations[start][address - start :][:nbytes]

    def allocate(self, nbytes: int) -> int:
        try:
            memory = np.empty(nbytes + 256, np.uint8)
        except MemoryError:
            free = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_AVPHYS_PAGES")
            raise no_room(nbytes, free) from None
        memory = memory[-memory.ctypes.data % 256 :][:nbytes]
        self._allocations[memory.ctypes.data] = memory
        return memory.ctypes.data

    def free(self, address: int) -> None:
        del self._allocations[address]

    def upload(self, address: int, source: Bytes) -> None:
        self.view(address, source.size)[:] = source.reshape(-1)

    def download(self, address: int, target: Bytes) -> None:
        target.reshape(-1)[:] = self.view(address, target.size)

    def fill(self, address: int, nbytes: int, byte: int) -> None:
        self.view(address, nbytes)[:] = byte

    def copy(self, target: int, source: int, nbytes: int) -> None:
        self.view(target, nbytes)[:] = self.view(source, nbytes)

    def mark(self) -> float:
        return time.perf_counter()

    def seconds_between(self, start: float, end: float) -> float:
        return end - start
