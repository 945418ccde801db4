"""AMD's own GEMM, as a second implementation, through hip-python."""

import ctypes
import functools
from collections.abc import Mapping
from ctypes import c_int32, c_int64, c_size_t, c_uint64
from typing import Any

from rocm.bindings import hip, hipblas, hipblaslt

from fleetbench.agent.backends.base import Enqueue
from fleetbench.agent.backends.gpu import GpuSession
from fleetbench.agent.backends.library import CANDIDATES, LibraryGemm
from fleetbench.kernels import architectures
from fleetbench.plumbing.errors import RunError, UnsupportedError, check_status, checked, describe
from fleetbench.schemas.dtypes import DType, Pipe
from fleetbench.schemas.operands import Operand, Scalars
from fleetbench.schemas.ops.gemm import Gemm, Shape
from fleetbench.schemas.result import Code

_Type, _Compute, _Status = hip.hipDataType, hipblas.hipblasComputeType_t, hipblas.hipblasStatus_t
_DATA_TYPES = {
    DType.FP64: _Type.HIP_R_64F,
    DType.FP32: _Type.HIP_R_32F,
    DType.TF32: _Type.HIP_R_32F,
    DType.FP16: _Type.HIP_R_16F,
    DType.BF16: _Type.HIP_R_16BF,
    DType.FP8_E4M3: _Type.HIP_R_8F_E4M3,
    DType.FP8_E5M2: _Type.HIP_R_8F_E5M2,
    DType.INT8: _Type.HIP_R_8I,
    DType.INT32: _Type.HIP_R_32I,
}
_COMPUTE_TYPES = {  # by accumulator
    DType.FP32: _Compute.HIPBLAS_COMPUTE_32F,
    DType.FP64: _Compute.HIPBLAS_COMPUTE_64F,
    DType.INT32: _Compute.HIPBLAS_COMPUTE_32I,
}
_NO_ALGORITHM = (_Status.HIPBLAS_STATUS_INVALID_VALUE, _Status.HIPBLAS_STATUS_NOT_SUPPORTED)
_WORKSPACE_BYTES = 128 * 2**20
# A sound installation has an algorithm for this on every card.
_PLAIN = Gemm(
    dtype=DType.FP16, out_dtype=DType.FP16, pipe=Pipe.MATRIX, shape=Shape(1024, 1024, 1024)
)


class Heuristic(ctypes.Structure):
    """`hipblasLtMatmulHeuristicResult_t`, of which the bindings cannot make an array."""

    _fields_ = (
        ("algo", c_uint64 * 3),
        ("workspace_bytes", c_size_t),
        ("state", c_int32),
        ("waves", ctypes.c_float),
        ("reserved", c_int32 * 4),
    )


class HipblasLt(LibraryGemm):
    def __init__(self, session: GpuSession, case: Gemm, arch: str) -> None:
        if case.dtype not in _DATA_TYPES:
            raise UnsupportedError(f"hipBLASLt has no {case.dtype} {case.op}")
        card = architectures.for_card(arch)
        card.check_hardware(case)
        if case.pipe is Pipe.VECTOR and (case.dtype, Pipe.MATRIX) in card.hardware:
            raise UnsupportedError(f"hipBLASLt cannot be held to the vector pipe for {case.dtype}")
        if case.acc_dtype not in _COMPUTE_TYPES:
            raise UnsupportedError(f"hipBLASLt does not accumulate in {case.acc_dtype}")
        self.code = Code("hipblaslt", arch, True, library_version=f"hipblaslt {_version()}")
        super().__init__(session, case, _WORKSPACE_BYTES)

    def bind_to(self, candidate: Heuristic, at: Mapping[str, int], scalars: Scalars) -> Enqueue:
        alpha, beta = self._alpha_and_beta(scalars)
        a, b, d = self._layouts
        matmul = functools.partial(
            _call,
            "Matmul",
            *(_handle(), self._matmul, alpha, at["a"], a, at["b"], b, beta),
            *(at.get("c", at["d"]), d, at["d"], d, bytes(candidate.algo)),
            *(self._workspace, _WORKSPACE_BYTES),
        )
        return lambda: matmul(self._session.stream)

    def _describe_product(self) -> Any:
        case, names = self._case, hipblaslt.hipblasLtMatmulDescAttributes_t
        compute = _COMPUTE_TYPES[case.acc_dtype]
        if case.dtype is DType.TF32:
            compute = _Compute.HIPBLAS_COMPUTE_32F_FAST_TF32
        a, b = (hipblas.hipblasOperation_t[f"HIPBLAS_OP_{op.upper()}"] for op in case.layout)
        attributes = {
            names.HIPBLASLT_MATMUL_DESC_TRANSA: c_int32(a),
            names.HIPBLASLT_MATMUL_DESC_TRANSB: c_int32(b),
        }
        arguments = (compute, _DATA_TYPES[case.acc_dtype])
        return self._create("MatmulDesc", arguments, attributes)

    def _describe_matrix(self, operand: Operand) -> Any:
        names = hipblaslt.hipblasLtMatrixLayoutAttribute_t
        batch = {
            names.HIPBLASLT_MATRIX_LAYOUT_BATCH_COUNT: c_int32(operand.batch),
            names.HIPBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET: c_int64(
                operand.leading * operand.rows
            ),
        }
        arguments = (_DATA_TYPES[operand.dtype], operand.columns, operand.rows, operand.leading)
        return self._create("MatrixLayout", arguments, batch if operand.batch > 1 else {})

    def _heuristics(self) -> list[Heuristic]:
        names = hipblaslt.hipblasLtMatmulPreferenceAttributes_t
        limits = {names.HIPBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES: c_uint64(_WORKSPACE_BYTES)}
        preference = self._create("MatmulPreference", (), limits)
        a, b, d = self._layouts
        results = (Heuristic * CANDIDATES)()
        status, count = hipblaslt.hipblasLtMatmulAlgoGetHeuristic(
            _handle(), self._matmul, a, b, d, d, preference, CANDIDATES, ctypes.addressof(results)
        )
        if status not in _NO_ALGORITHM:
            check_status("hipblasLtMatmulAlgoGetHeuristic", status)
        if status in _NO_ALGORITHM or not count:
            if self._case is _PLAIN:
                cure = "install ROCm's hipblaslt again, with its Tensile files for this card"
                raise RunError(f"hipBLASLt has no algorithm even for {_PLAIN.id}; {cure}")
            HipblasLt(self._session, _PLAIN, self.code.kernel_arch or "").close()
            raise UnsupportedError(f"hipBLASLt has no algorithm for {self._case.id}")
        return list(results[:count])

    def _create(self, kind: str, arguments: tuple[Any, ...], attributes: Mapping[Any, Any]) -> Any:
        made = _call(f"{kind}Create", *arguments)
        self._held.callback(_call, f"{kind}Destroy", made)
        for name, value in attributes.items():
            _call(f"{kind}SetAttribute", made, name, bytes(value), ctypes.sizeof(value))
        return made


@functools.cache
def _handle() -> Any:
    try:
        return _call("Create")
    except RuntimeError as error:
        cause = describe(error)[:120]
        cure = "install ROCm's hipblaslt-dev, or hipblaslt-devel, which has libhipblaslt.so"
        raise RunError(f"hipBLASLt cannot be loaded ({cause}); {cure}") from None


def _version() -> str:
    number = _call("GetVersion", _handle())
    return f"{number // 100000}.{number // 100 % 1000}.{number % 100}"


def _call(function: str, *arguments: Any) -> Any:
    return checked(hipblaslt, f"hipblasLt{function}", *arguments)
