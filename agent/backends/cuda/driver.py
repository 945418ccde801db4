"""The few driver calls that PyCUDA lacks, through cuda-bindings: UUIDs and tensor maps."""

import ctypes
import struct
import uuid
from collections.abc import Sequence
from typing import Any

from cuda.bindings import driver as cu

from fleetbench.kernels.launch import Struct, TensorMap
from fleetbench.schemas.errors import RunError, describe

_TENSOR_MAP_BYTES, _TENSOR_MAP_ALIGNMENT = 128, 64
# Parameters begin at this address in sm_90's constant bank, and it is the address that is aligned.
# So a tensor map that comes first lies at offset 48. A test holds this against the compiled code.
_HOPPER_PARAMETERS_AT = 0x210


def ordinals() -> dict[str, int]:
    """The devices that CUDA shows, by UUID. No context is created."""
    try:
        (status,) = cu.cuInit(0)
    except (RuntimeError, OSError) as error:
        raise RunError(describe(error)) from None
    if status == cu.CUresult.CUDA_ERROR_NO_DEVICE:
        return {}
    _call("cuInit", 0)
    found = {}
    for ordinal in range(_call("cuDeviceGetCount")):
        identity = _call("cuDeviceGetUuid", _call("cuDeviceGet", ordinal))
        found[f"GPU-{uuid.UUID(bytes=bytes(identity.bytes))}"] = ordinal
    return found


def newest_cuda() -> int:
    """The newest major release of CUDA that the driver runs."""
    return int(_call("cuDriverGetVersion")) // 1000


def offsets(arguments: Sequence[TensorMap | Struct]) -> list[int]:
    """Where each argument lies in a launch's parameter buffer."""
    found, end = [], 0
    for argument in arguments:
        if isinstance(argument, TensorMap):
            end += -(_HOPPER_PARAMETERS_AT + end) % _TENSOR_MAP_ALIGNMENT
            size = _TENSOR_MAP_BYTES
        else:
            codes = filter(str.isalpha, argument.layout)
            end += -end % max(struct.calcsize(code) for code in codes)
            size = struct.calcsize(argument.layout)
        found.append(end)
        end += size
    return found


def pack(arguments: Sequence[TensorMap | Struct]) -> bytes:
    buffer = b""
    for offset, argument in zip(offsets(arguments), arguments, strict=True):
        buffer = buffer.ljust(offset, b"\0")
        if isinstance(argument, TensorMap):
            buffer += _encode(argument)
        else:
            buffer += struct.pack(argument.layout, *argument.values)
    return buffer


def _encode(tensor: TensorMap) -> bytes:
    # TMA only moves bits, so unsigned integers of the right size serve for every type.
    element = f"CU_TENSOR_MAP_DATA_TYPE_UINT{8 * tensor.element_bytes}"
    encoded = _call(
        "cuTensorMapEncodeTiled",
        getattr(cu.CUtensorMapDataType, element),
        len(tensor.sizes),
        tensor.address,
        [cu.cuuint64_t(size) for size in tensor.sizes],
        [cu.cuuint64_t(stride) for stride in tensor.strides],
        [cu.cuuint32_t(extent) for extent in tensor.box],
        [cu.cuuint32_t(1) for _ in tensor.box],
        cu.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        cu.CUtensorMapSwizzle.CU_TENSOR_MAP_SWIZZLE_128B,
        cu.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
        cu.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
    )
    return ctypes.string_at(encoded.getPtr(), _TENSOR_MAP_BYTES)


def _call(function: str, *arguments: Any) -> Any:
    status, *results = getattr(cu, function)(*arguments)
    if status:
        raise RunError(f"{function} failed with {status.name}")
    return results[0] if results else None
