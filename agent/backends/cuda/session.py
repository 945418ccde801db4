"""An open NVIDIA GPU: its context, memory, launches and events, through PyCUDA."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np
import pycuda.driver as cuda

from fleetbench.agent.backends.base import BusyError, Bytes, no_room
from fleetbench.agent.backends.cuda import driver, mig
from fleetbench.agent.backends.cuda.cublaslt import CublasLt
from fleetbench.agent.backends.cuda.nvml import NvmlMonitor, has_split_card
from fleetbench.agent.backends.gpu import GpuSession, Graph
from fleetbench.kernels.architectures import number_of
from fleetbench.kernels.launch import Launch, pack
from fleetbench.plumbing.errors import RunError
from fleetbench.schemas.device import Device
from fleetbench.schemas.ops.gemm import Gemm


class CudaSession(GpuSession):
    library_name = "cuBLASLt"
    library: ClassVar = {Gemm.op: CublasLt}

    def __init__(self, device: Device) -> None:
        super().__init__(device.arch or "")
        self._can_start_early = number_of(device.arch or "") >= 90
        self._allocations: dict[int, tuple[Any, int]] = {}
        if has_split_card():
            ordinal = mig.show_only(device)
        else:
            ordinal = driver.ordinals().get(device.uuid or "")
        if device.uuid is None or ordinal is None:
            raise RunError(f"CUDA does not show {device.uuid} to this process")
        self.monitor = monitor = NvmlMonitor(device.uuid, self._allocated_bytes)
        if evidence := monitor.occupant():
            raise BusyError(evidence)
        cuda.init()
        card = cuda.Device(ordinal)
        try:
            self._context = card.retain_primary_context()  # the one that cuda-bindings sees too
        except cuda.Error as error:
            if card.compute_mode == cuda.compute_mode.EXCLUSIVE_PROCESS:
                raise BusyError(f"the GPU is in exclusive mode and taken ({error})") from None
            raise
        self._context.push()
        monitor.context_created()
        self.units = card.multiprocessor_count
        self.cache_bytes = card.l2_cache_size
        self._capturing = cuda.Stream()  # the default stream cannot be captured

    def close(self) -> None:
        super().close()
        del self._capturing
        self._context.pop()  # PyCUDA aborts a process that exits with a context still pushed

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        """For a process that has several GPUs open."""
        self._context.push()
        try:
            yield
        finally:
            self._context.pop()

    def _load(self, binary: bytes, name: str, launch: Launch) -> Any:
        if launch.starts_early and self._can_start_early:
            return driver.load(binary, name)
        return cuda.module_from_buffer(binary).get_function(name)

    def _pack(self, launch: Launch) -> bytes:
        return pack(launch.arguments, driver.encode_tensor_map)

    def _launcher(self, function: Any, launch: Launch, nbytes: int) -> Callable[[bytes], object]:
        if launch.starts_early and self._can_start_early:
            enqueue = driver.early_launcher(function, launch, nbytes)
            return lambda packed: enqueue(packed, self.stream)
        shared = launch.shared_bytes
        function.set_attribute(cuda.function_attribute.MAX_DYNAMIC_SHARED_SIZE_BYTES, shared)
        function.prepare([f"{nbytes}s"])
        grid, block = (launch.blocks, 1, 1), (launch.threads, 1, 1)
        call = function.prepared_async_call
        return lambda packed: call(
            grid, block, self._capturing if self.stream else None, packed, shared_size=shared
        )

    def _begin_capture(self) -> int:
        driver.begin_capture(self._capturing.handle)
        return int(self._capturing.handle)

    def _end_capture(self) -> Graph:
        return driver.end_capture(self.stream)

    def write_word(self, address: int, value: int) -> None:
        cuda.memset_d32_async(address, value, 1)

    def allocate(self, nbytes: int) -> int:
        try:
            allocation = cuda.mem_alloc(nbytes)
        except cuda.MemoryError:
            raise no_room(nbytes, self.free_bytes()) from None
        self._allocations[int(allocation)] = allocation, nbytes
        return int(allocation)

    def free(self, address: int) -> None:
        self._allocations.pop(address)[0].free()

    def free_bytes(self) -> int:
        return int(cuda.mem_get_info()[0])

    @contextlib.contextmanager
    def pinned(self, nbytes: int) -> Iterator[Bytes]:
        memory = cuda.pagelocked_empty(nbytes, np.uint8)
        try:
            yield memory
        finally:
            memory.base.free()

    def upload(self, address: int, source: Bytes) -> None:
        cuda.memcpy_htod(address, source)

    def download(self, address: int, target: Bytes) -> None:
        cuda.memcpy_dtoh(target, address)

    def fill(self, address: int, nbytes: int, byte: int) -> None:
        cuda.memset_d8_async(address, byte, nbytes)

    def copy(self, target: int, source: int, nbytes: int) -> None:
        cuda.memcpy_dtod(target, source, nbytes)

    def mark(self) -> Any:
        return cuda.Event(cuda.event_flags.BLOCKING_SYNC).record()  # waits leave the core free

    def seconds_between(self, start: Any, end: Any) -> float:
        return float(end.synchronize().time_since(start)) / 1000

    def _allocated_bytes(self) -> int:
        return sum(nbytes for _, nbytes in self._allocations.values())
