"""The CPU, measured through the BLAS that NumPy was built with."""

import contextlib
import os
import platform
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fleetbench.agent.backends.base import Backend, Enqueue, Implementation, Session, Windows
from fleetbench.agent.backends.host import HostSession
from fleetbench.kernels.kernel import Tuning
from fleetbench.plumbing.errors import UnsupportedError
from fleetbench.schemas.case import Case
from fleetbench.schemas.device import CPU, Device
from fleetbench.schemas.dtypes import DType, Pipe
from fleetbench.schemas.operands import Scalars
from fleetbench.schemas.ops.gemm import Gemm
from fleetbench.schemas.result import Code

_ABILITIES = frozenset((dtype, Pipe.VECTOR) for dtype in (DType.FP32, DType.FP64))


class CpuBackend(Backend):
    def discover(self) -> list[Device]:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        device = Device(
            backend=CPU,
            index=0,
            # The same model with fewer cores is another SKU: its rate is not comparable.
            name=f"{_model()} ({cores} core{'' if cores == 1 else 's'})",
            vendor=CPU,
            arch=platform.machine(),
            memory_bytes=os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
            ordinal=0,
            abilities=_ABILITIES,
            own_impl="numpy",
            vendor_impl="numpy",
        )
        return [device]

    def open(self, device: Device) -> Session:
        return CpuSession()


class CpuSession(HostSession):
    windows = Windows(warm_s=0.3, timed_s=1.0)

    def implement(self, case: Case, tuning: Tuning) -> Implementation:
        if case.op not in _IMPLEMENTATIONS or (case.dtype, case.pipe) not in _ABILITIES:
            raise UnsupportedError("the CPU runs fp32 and fp64 GEMM on the vector pipe only")
        if case.kernel_arch:
            raise UnsupportedError(f"the CPU cannot run the kernels of {case.kernel_arch}")
        return _IMPLEMENTATIONS[case.op](self, case)


class _Matmul(Implementation):
    def __init__(self, session: HostSession, case: Gemm) -> None:
        self._session, self._case = session, case
        blas = np.show_config(mode="dicts").get("Build Dependencies", {}).get("blas", {})
        library = f"numpy {np.__version__}, {blas.get('name')} {blas.get('version')}"
        self.code = Code("numpy-matmul", platform.machine(), True, library_version=library)

    def bind(self, addresses: Mapping[str, int], scalars: Scalars) -> Enqueue:
        stored = {name: self._matrices(name, address) for name, address in addresses.items()}
        # NumPy is row-major, so it computes the transposed product.
        left = stored["b"] if self._case.layout.b_is_k_major else stored["b"].swapaxes(1, 2)
        right = stored["a"].swapaxes(1, 2) if self._case.layout.a_is_k_major else stored["a"]
        d = stored["d"]

        def launch() -> None:
            np.matmul(left, right, out=d)
            if scalars.alpha != 1:
                np.multiply(d, scalars.alpha, out=d)
            if scalars.beta:
                np.add(d, scalars.beta * stored["c"], out=d)

        return launch

    def _matrices(self, name: str, address: int) -> NDArray[Any]:
        operand = self._case.operands[name]
        elements = self._session.view(address, operand.nbytes).view(operand.dtype.numpy_name)
        return elements.reshape(operand.batch, operand.rows, -1)[..., : operand.columns]


_IMPLEMENTATIONS: dict[str, Callable[[HostSession, Any], Implementation]] = {Gemm.op: _Matmul}


def _model() -> str:
    with contextlib.suppress(OSError):
        if match := re.search(r"^model name\s*:(.+)", Path("/proc/cpuinfo").read_text(), re.M):
            return " ".join(match[1].split())
    return platform.processor() or f"{platform.machine()} CPU"
