"""NVIDIA's own GEMM, as a second implementation. Names and numbers follow cublasLt.h."""

import ctypes
import functools
from collections.abc import Mapping
from ctypes import byref, c_int, c_int64, c_size_t, c_uint64, c_void_p
from typing import Any

from fleetbench.agent.backends.base import Enqueue
from fleetbench.agent.backends.gpu import GpuSession
from fleetbench.agent.backends.library import CANDIDATES, LibraryGemm
from fleetbench.kernels.architectures import number_of
from fleetbench.plumbing.errors import RunError, UnsupportedError, describe
from fleetbench.schemas.dtypes import DType, Pipe
from fleetbench.schemas.operands import Operand, Scalars
from fleetbench.schemas.ops.gemm import Gemm
from fleetbench.schemas.result import Code

_DATA_TYPES = {
    DType.FP32: 0,
    DType.TF32: 0,
    DType.FP64: 1,
    DType.FP16: 2,
    DType.INT8: 3,
    DType.INT32: 10,
    DType.BF16: 14,
    DType.FP8_E4M3: 28,
    DType.FP8_E5M2: 29,
}
_COMPUTE_TYPES = {DType.FP16: 64, DType.FP32: 68, DType.FP64: 70, DType.INT32: 72}  # by accumulator
_COMPUTE_FAST_TF32 = 77
_DESC_TRANSA, _DESC_TRANSB, _DESC_FAST_ACCUM = 3, 4, 25
_LAYOUT_BATCH_COUNT, _LAYOUT_BATCH_OFFSET = 5, 6
_PREF_MAX_WORKSPACE, _PREF_IMPL_MASK = 1, 12
_IMPL_FMA, _IMPL_TENSOR_OPS = 0x01, 0xFE
_INVALID_VALUE, _NOT_SUPPORTED = 7, 15

_WORKSPACE_BYTES = 64 * 2**20  # twice what NVIDIA recommends for Hopper


class _Heuristic(ctypes.Structure):
    _fields_ = (
        ("algo", c_uint64 * 8),
        ("workspace_bytes", c_size_t),
        ("state", c_int),
        ("waves", ctypes.c_float),
        ("reserved", c_int * 4),
    )


class CublasLt(LibraryGemm):
    repeats = True  # NVIDIA promises it, where the caller gives the workspace

    def __init__(self, session: GpuSession, case: Gemm, arch: str) -> None:
        if case.dtype not in _DATA_TYPES:
            raise UnsupportedError(f"cuBLASLt has no {case.dtype} {case.op}")
        if case.dtype.is_integer and not {case.alpha, case.beta} <= {0, 1}:
            raise UnsupportedError("cuBLASLt scales integer products by 0 or 1 only")
        self._arch = arch
        self.code = Code("cublaslt", arch, True, library_version=f"cublaslt {_version()}")
        super().__init__(session, case, _WORKSPACE_BYTES)

    def bind_to(self, candidate: _Heuristic, at: Mapping[str, int], scalars: Scalars) -> Enqueue:
        alpha, beta = self._alpha_and_beta(scalars)
        a, b, d = self._layouts
        matmul = functools.partial(
            _call,
            "Matmul",
            *(_handle(), self._matmul, alpha, c_void_p(at["a"]), a, c_void_p(at["b"]), b, beta),
            *(c_void_p(at.get("c", at["d"])), d, c_void_p(at["d"]), d, byref(candidate)),
            *(c_void_p(self._workspace), c_size_t(_WORKSPACE_BYTES)),
        )
        return lambda: matmul(c_void_p(self._session.stream))

    def _describe_product(self) -> Any:
        case = self._case
        compute = _COMPUTE_FAST_TF32 if case.dtype is DType.TF32 else _COMPUTE_TYPES[case.acc_dtype]
        attributes: dict[int, Any] = {
            _DESC_TRANSA: c_int(case.layout[0] == "t"),
            _DESC_TRANSB: c_int(case.layout[1] == "t"),
        }
        if case.dtype in (DType.FP8_E4M3, DType.FP8_E5M2):
            attributes[_DESC_FAST_ACCUM] = ctypes.c_int8(1)  # as our kernels do
        return self._create("MatmulDesc", (compute, _DATA_TYPES[case.acc_dtype]), attributes)

    def _describe_matrix(self, operand: Operand) -> c_void_p:
        shape = (c_uint64(operand.columns), c_uint64(operand.rows), c_int64(operand.leading))
        batch = {
            _LAYOUT_BATCH_COUNT: c_int(operand.batch),
            _LAYOUT_BATCH_OFFSET: c_int64(operand.leading * operand.rows),
        }
        arguments = (_DATA_TYPES[operand.dtype], *shape)
        return self._create("MatrixLayout", arguments, batch if operand.batch > 1 else {})

    def _heuristics(self) -> list[_Heuristic]:
        limits = {
            _PREF_MAX_WORKSPACE: c_uint64(_WORKSPACE_BYTES),
            _PREF_IMPL_MASK: c_uint64(~self._other_pipe()),
        }
        preference = self._create("MatmulPreference", (), limits)
        a, b, d = self._layouts
        results, count = (_Heuristic * CANDIDATES)(), c_int()
        arguments = (self._matmul, a, b, d, d, preference, CANDIDATES, results, byref(count))
        status = _library().cublasLtMatmulAlgoGetHeuristic(_handle(), *arguments)
        if status not in (_INVALID_VALUE, _NOT_SUPPORTED):
            _check("MatmulAlgoGetHeuristic", status)
        if status or not count.value:
            case = self._case
            raise UnsupportedError(f"cuBLASLt has no {case.pipe}-pipe algorithm for {case.id}")
        return list(results[: count.value])

    def _other_pipe(self) -> int:
        """The flags of the algorithms that would not run on the case's pipe."""
        if self._case.pipe is Pipe.VECTOR:
            return _IMPL_TENSOR_OPS
        # The library flags its wgmma kernels for tf32 as FMA. Barring those halves its rate.
        if self._case.dtype is DType.TF32 and number_of(self._arch) >= 90:
            return 0
        return _IMPL_FMA

    def _create(
        self, kind: str, arguments: tuple[Any, ...], attributes: dict[int, Any]
    ) -> c_void_p:
        made = c_void_p()
        _call(f"{kind}Create", byref(made), *arguments)
        self._held.callback(_call, f"{kind}Destroy", made)
        for name, value in attributes.items():
            _call(f"{kind}SetAttribute", made, name, byref(value), c_size_t(ctypes.sizeof(value)))
        return made


@functools.cache
def _library() -> ctypes.CDLL:
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        return ctypes.CDLL(load_nvidia_dynamic_lib("cublasLt").abs_path)
    except (ImportError, RuntimeError, OSError) as error:
        cause = describe(error)[:120]
        raise RunError(f"cuBLASLt cannot be loaded ({cause}); install the CUDA extra") from None


@functools.cache
def _handle() -> c_void_p:
    handle = c_void_p()
    _call("Create", byref(handle))
    return handle


def _version() -> str:
    number = _library().cublasLtGetVersion()
    return f"{number // 10000}.{number // 100 % 100}.{number % 100}"


def _call(function: str, *arguments: Any) -> None:
    _check(function, getattr(_library(), f"cublasLt{function}")(*arguments))


def _check(function: str, status: int) -> None:
    if status:
        name = _library().cublasLtGetStatusName
        name.restype = ctypes.c_char_p
        raise RunError(f"cublasLt{function} failed with {name(status).decode()}")
