"""An open SYCL device: one in-order queue, device memory, and kernels built from OpenCL C."""

import bisect
import ctypes
import functools
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

import dpctl
import dpctl.memory
import dpctl.program

from fleetbench.agent.backends.base import Bytes, Enqueue, Implementation, Session
from fleetbench.agent.backends.cpu import CpuSession
from fleetbench.kernels import sycl
from fleetbench.kernels.helpers import AUDIT_DEFINES, audit_launch
from fleetbench.kernels.kernel import Tuning
from fleetbench.kernels.launch import Launch, Struct
from fleetbench.plumbing.errors import RunError, UnsupportedError
from fleetbench.plumbing.text import format_bytes
from fleetbench.schemas.case import Case, Impl
from fleetbench.schemas.device import Device
from fleetbench.schemas.operands import Scalars
from fleetbench.schemas.ops.gemm import Gemm
from fleetbench.schemas.result import Code

_SCALARS: dict[str, Any] = {
    "q": ctypes.c_longlong,
    "Q": ctypes.c_ulonglong,
    "I": ctypes.c_uint,
    "f": ctypes.c_float,
    "d": ctypes.c_double,
}


class SyclSession(Session):
    def __init__(self, opened: Any, device: Device) -> None:
        self._device, self._opened = device, opened
        self._queue = dpctl.SyclQueue(opened, property=("in_order", "enable_profiling"))
        self._allocations: dict[int, Any] = {}
        self._kernels: dict[sycl.Source, Any] = {}
        if device.is_cpu:
            self.windows = CpuSession.windows
        else:
            self.cache_bytes = opened.global_mem_cache_size

    def close(self) -> None:
        self._queue.wait()

    def implement(self, case: Case, tuning: Tuning) -> Implementation:
        if case.op not in _IMPLEMENTATIONS or (case.dtype, case.pipe) not in self._device.abilities:
            types = " and ".join(sorted(dtype for dtype, _ in self._device.abilities))
            raise UnsupportedError(f"SYCL runs {types} GEMM on the vector pipe only")
        if case.impl is Impl.VENDOR:
            raise UnsupportedError("the SYCL back end has no vendor library")
        if case.kernel_arch:
            raise UnsupportedError(f"SYCL cannot run the kernels of {case.kernel_arch}")
        return _IMPLEMENTATIONS[case.op](self, case)

    def code_of(self, source: sycl.Source) -> Code:
        return Code(
            kernel_id=source.id,
            kernel_arch=self._device.arch,
            native=True,
            compiler_version=f"opencl {self._opened.driver_version}",
            library_version=f"dpctl {dpctl.__version__}",
        )

    def bind(self, source: sycl.Source, launch: Launch) -> Enqueue:
        arguments = [self._encode(one) for one in launch.arguments if isinstance(one, Struct)]
        sizes = [launch.blocks * launch.threads], [launch.threads]
        return functools.partial(self._queue.submit_async, self._kernel(source), arguments, *sizes)

    def bind_audit(
        self, output: int, nbytes: int, records: int, log: int, poison: int | None
    ) -> Enqueue:
        launch = audit_launch(output, nbytes, records, log, poison)
        return self.bind(sycl.Source("audit", AUDIT_DEFINES), launch)

    def allocate(self, nbytes: int) -> int:
        try:
            memory = dpctl.memory.MemoryUSMDevice(nbytes, alignment=256, queue=self._queue)
        except dpctl.memory.USMAllocationError:
            needed, most = format_bytes(nbytes), format_bytes(self._opened.max_mem_alloc_size)
            raise RunError(  # SYCL does not say how much is free
                f"the case needs {needed} of device memory, and at most {most} can be had at once"
            ) from None
        address: int = memory.__sycl_usm_array_interface__["data"][0]
        self._allocations[address] = memory
        return address

    def free(self, address: int) -> None:
        self._queue.wait()  # unlike CUDA's and HIP's, SYCL's free does not wait for the work
        del self._allocations[address]

    def upload(self, address: int, source: Bytes) -> None:
        self._view(address, source.size).copy_from_host(source.reshape(-1))

    def download(self, address: int, target: Bytes) -> None:
        self._view(address, target.size).copy_to_host(target.reshape(-1))

    def fill(self, address: int, nbytes: int, byte: int) -> None:
        self._view(address, nbytes).memset(byte)

    def copy(self, target: int, source: int, nbytes: int) -> None:
        self._queue.memcpy(self._view(target, nbytes), self._view(source, nbytes), nbytes)

    def mark(self) -> Any:
        """An empty kernel: a barrier may hand back an earlier command's event, with its time."""
        return self.bind(sycl.Source("mark"), Launch(1, 1, 0, ()))()

    def seconds_between(self, start: Any, end: Any) -> float:
        end.wait()
        return float(end.profiling_info_end - start.profiling_info_end) / 1e9

    def _kernel(self, source: sycl.Source) -> Any:
        if source not in self._kernels:
            try:
                program = dpctl.program.create_program_from_source(
                    self._queue, source.text, source.options
                )
            except dpctl.program.SyclProgramCompilationError:
                raise RunError(f"{source.name}.cl does not compile for this device") from None
            self._kernels[source] = program.get_sycl_kernel(source.name)
        return self._kernels[source]

    def _encode(self, argument: Struct) -> Any:
        (value,) = argument.values
        if argument.layout == "P":
            return self._view(int(value), 1)
        return _SCALARS[argument.layout](value)

    def _view(self, address: int, nbytes: int) -> Any:
        """dpctl takes memory as objects, never as addresses."""
        starts = sorted(self._allocations)
        start = starts[bisect.bisect_right(starts, address) - 1]
        whole = self._allocations[start].__sycl_usm_array_interface__
        part = whole | {"data": (address, True), "shape": (nbytes,)}
        return dpctl.memory.MemoryUSMDevice(SimpleNamespace(__sycl_usm_array_interface__=part))


class _Gemm(Implementation):
    is_uniform = repeats = True  # every element sums along K in the same order

    def __init__(self, session: SyclSession, case: Gemm) -> None:
        self._session, self._case = session, case
        self.code = session.code_of(sycl.gemm(case))

    def bind(self, addresses: Mapping[str, int], scalars: Scalars) -> Enqueue:
        launch = sycl.gemm_launch(self._case, addresses, scalars)
        return self._session.bind(sycl.gemm(self._case), launch)


_IMPLEMENTATIONS: dict[str, Callable[[SyclSession, Any], Implementation]] = {Gemm.op: _Gemm}
