"""An open NVIDIA GPU: its context, memory, launches and events, through PyCUDA."""

import contextlib
import functools
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import pycuda.driver as cuda

from fleetbench.agent.backends.base import BusyError, Bytes, Enqueue, Implementation, Session
from fleetbench.agent.backends.cuda import driver
from fleetbench.agent.backends.cuda.cublaslt import CublasLt
from fleetbench.agent.backends.cuda.nvml import NvmlMonitor
from fleetbench.kernels import nvrtc
from fleetbench.kernels.families import audit_launch
from fleetbench.kernels.kernel import Kernel, Program, Tuning, choose
from fleetbench.kernels.launch import Launch
from fleetbench.kernels.operands import Scalars
from fleetbench.schemas.case import Case, Impl
from fleetbench.schemas.device import Device
from fleetbench.schemas.errors import RunError, UnsupportedError
from fleetbench.schemas.result import Code
from fleetbench.schemas.text import format_bytes


class CudaSession(Session):
    def __init__(self, device: Device) -> None:
        self._arch = device.arch or ""
        self._allocations: dict[int, tuple[Any, int]] = {}
        self._functions: dict[Program, Any] = {}
        self._binaries: dict[Program, Future[nvrtc.Binary]] = {}
        self._compiler = ThreadPoolExecutor(1)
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

    def close(self) -> None:
        self._compiler.shutdown(wait=False, cancel_futures=True)
        self._functions.clear()
        self._context.pop()  # PyCUDA aborts a process that exits with a context still pushed

    def foresee(self, cases: Sequence[Case], tuning: Tuning) -> None:
        for case in cases:
            with contextlib.suppress(UnsupportedError):
                if case.impl is Impl.FLEETBENCH:
                    self._binary(choose(case, self._arch, tuning).program)

    def implement(self, case: Case, tuning: Tuning) -> Implementation:
        if case.impl is Impl.VENDOR:
            return CublasLt(self, case, self._arch)
        return _OwnKernel(self, choose(case, self._arch, tuning))

    def bind(self, program: Program, launch: Launch) -> Enqueue:
        if program not in self._functions:
            module = cuda.module_from_buffer(self._binary(program).result().code)
            self._functions[program] = module.get_function(program.name)
        function, arguments = self._functions[program], driver.pack(launch.arguments)
        shared = launch.shared_bytes
        function.set_attribute(cuda.function_attribute.MAX_DYNAMIC_SHARED_SIZE_BYTES, shared)
        function.prepare([f"{len(arguments)}s"])
        grid, block = (launch.blocks, 1, 1), (launch.threads, 1, 1)
        call = function.prepared_async_call
        return functools.partial(call, grid, block, None, arguments, shared_size=shared)

    def bind_audit(
        self, output: int, verified: int, count: int, nbytes: int, poison: int
    ) -> Enqueue:
        launch = audit_launch(output, verified, count, nbytes, poison)
        return self.bind(Program("audit", self._arch), launch)

    def allocate(self, nbytes: int) -> int:
        try:
            allocation = cuda.mem_alloc(nbytes)
        except cuda.MemoryError:
            needed, free = format_bytes(nbytes), format_bytes(cuda.mem_get_info()[0])
            raise RunError(
                f"the case needs {needed} of device memory, and {free} is free"
            ) from None
        self._allocations[int(allocation)] = allocation, nbytes
        return int(allocation)

    def free(self, address: int) -> None:
        self._allocations.pop(address)[0].free()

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

    def _binary(self, program: Program) -> Future[nvrtc.Binary]:
        if program not in self._binaries:
            self._binaries[program] = self._compiler.submit(nvrtc.build, program)
        return self._binaries[program]

    def _allocated_bytes(self) -> int:
        return sum(nbytes for _, nbytes in self._allocations.values())


class _OwnKernel(Implementation):
    is_uniform = True  # every tile sums along K in the same order

    def __init__(self, session: CudaSession, kernel: Kernel) -> None:
        self._session, self._kernel = session, kernel
        self.code = Code(
            kernel_id=kernel.id,
            kernel_arch=kernel.arch.name,
            native=kernel.is_native,
            algorithm=str(kernel.config),
            compiler_version=nvrtc.version(),
        )

    def bind(self, addresses: Mapping[str, int], scalars: Scalars) -> Enqueue:
        kernel = self._kernel
        launch = kernel.config.launch(kernel.case, addresses, scalars, self._session.units)
        return self._session.bind(kernel.program, launch)
