"""An open AMD GPU: its memory, launches and events."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np

from fleetbench.agent.backends.base import BusyError, Bytes, Implementation, no_room
from fleetbench.agent.backends.gpu import GpuSession, Graph
from fleetbench.agent.backends.hip import driver, kfd
from fleetbench.agent.backends.hip.smi import SmiMonitor
from fleetbench.kernels import architectures
from fleetbench.kernels.launch import Launch
from fleetbench.plumbing.errors import RunError
from fleetbench.schemas.device import Device
from fleetbench.schemas.ops.gemm import Gemm


def _hipblaslt(session: GpuSession, case: Gemm, arch: str) -> Implementation:
    try:
        from fleetbench.agent.backends.hip.hipblaslt import HipblasLt
    except ImportError:
        raise RunError("hip-python lacks hipBLASLt; install fleetbench[rocm]") from None
    return HipblasLt(session, case, arch)


class HipSession(GpuSession):
    unit_name = "CU"
    # hipMemGetInfo leaves out what the runtime needs for code, queues and scratch memory.
    unusable_bytes = 2**29
    library_name = "hipBLASLt"
    library: ClassVar = {Gemm.op: _hipblaslt}

    def __init__(self, device: Device) -> None:
        """The card is found by its PCI address, and no mask is set: ROCm's two masks stack, so
        narrowing one beneath the other would hide every card."""
        card = next((c for c in kfd.cards() if c.pci_bus_id == device.pci_bus_id), None)
        if card is None or card.uuid != device.uuid:
            raise RunError(f"the driver no longer lists the card at {device.pci_bus_id}")
        self._allocations: dict[int, int] = {}
        self.monitor = monitor = SmiMonitor(card, lambda: sum(self._allocations.values()))
        if evidence := monitor.occupant():
            raise BusyError(evidence)
        if not (shown := driver.shown().get(card.pci_bus_id)):
            raise RunError(f"HIP does not show the card at {card.pci_bus_id} to this process")
        super().__init__(architectures.canonical(shown.arch))
        driver.call("hipSetDevice", shown.ordinal)
        self.mark().wait()  # HIP makes its queue at the first use
        monitor.context_created()
        self.units = shown.units
        self.cache_bytes = max(shown.l2_bytes, card.cache_bytes())

    def _load(self, binary: bytes, name: str, launch: Launch) -> Any:
        module = driver.call("hipModuleLoadData", binary)  # it lasts as long as the process
        return driver.call("hipModuleGetFunction", module, name.encode())

    def _launcher(self, function: Any, launch: Launch, nbytes: int) -> Callable[[bytes], object]:
        enqueue = driver.launcher(function, launch, nbytes)
        return lambda packed: enqueue(packed, self.stream)

    def _begin_capture(self) -> int:
        return driver.begin_capture()

    def _end_capture(self) -> Graph:
        return driver.end_capture(self.stream)

    def write_word(self, address: int, value: int) -> None:
        driver.call("hipMemsetD32Async", address, value, 1, None)

    def allocate(self, nbytes: int) -> int:
        if (address := driver.allocate(nbytes)) is None:
            raise no_room(nbytes, self.free_bytes())
        self._allocations[address] = nbytes
        return address

    def free(self, address: int) -> None:
        del self._allocations[address]
        driver.call("hipFree", address)

    def free_bytes(self) -> int:
        return int(driver.call("hipMemGetInfo"))

    @contextlib.contextmanager
    def pinned(self, nbytes: int) -> Iterator[Bytes]:
        address = int(driver.call("hipHostMalloc", nbytes, 0))
        try:
            yield np.ctypeslib.as_array((ctypes.c_ubyte * nbytes).from_address(address))
        finally:
            driver.call("hipHostFree", address)

    def upload(self, address: int, source: Bytes) -> None:
        driver.call("hipMemcpyHtoD", address, source, source.nbytes)

    def download(self, address: int, target: Bytes) -> None:
        driver.call("hipMemcpyDtoH", target, address, target.nbytes)

    def fill(self, address: int, nbytes: int, byte: int) -> None:
        driver.call("hipMemsetD8Async", address, byte, nbytes, None)

    def copy(self, target: int, source: int, nbytes: int) -> None:
        driver.call("hipMemcpyDtoD", target, source, nbytes)

    def mark(self) -> driver.Event:
        return driver.Event()

    def seconds_between(self, start: driver.Event, end: driver.Event) -> float:
        return end.seconds_since(start)
