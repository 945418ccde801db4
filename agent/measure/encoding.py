"""Numbers to and from the bits that a device holds."""

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from fleetbench.schemas.dtypes import DType

Values = NDArray[np.float64]
Bits = NDArray[Any]
"""One element's bits in each unsigned item. An int4 takes the low half of a byte."""

_NUMPY: dict[DType, Any] = {
    DType.FP64: np.float64,
    DType.FP32: np.float32,
    DType.TF32: np.float32,
    DType.FP16: np.float16,
    DType.BF16: ml_dtypes.bfloat16,
    DType.FP8_E4M3: ml_dtypes.float8_e4m3fn,
    DType.FP8_E5M2: ml_dtypes.float8_e5m2,
    DType.INT8: np.int8,
    DType.INT4: np.int8,
    DType.INT32: np.int32,
}
_TF32_SPARE_BITS = 13


def bits_type(dtype: DType) -> np.dtype[Any]:
    return np.dtype(f"u{np.dtype(_NUMPY[dtype]).itemsize}")


def encode(values: Values, dtype: DType) -> Bits:
    """The bits of the nearest values of the type."""
    bits: Bits = values.astype(_NUMPY[dtype], order="C").view(bits_type(dtype))
    if dtype is DType.TF32:
        # Rounded here, since instructions differ in whether they round or drop the spare bits.
        bits += 1 << _TF32_SPARE_BITS - 1
        bits >>= _TF32_SPARE_BITS
        bits <<= _TF32_SPARE_BITS
    return bits & 0xF if dtype is DType.INT4 else bits


def decode(bits: Bits, dtype: DType) -> Values:
    typed = (bits << 4).view(np.int8) >> 4 if dtype is DType.INT4 else bits.view(_NUMPY[dtype])
    with np.errstate(invalid="ignore"):
        return typed.astype(np.float64)


def rounded(values: Values, dtype: DType) -> Values:
    return decode(encode(values, dtype), dtype)


def row_bytes(bits: Bits, dtype: DType) -> NDArray[np.uint8]:
    """Rows as they lie in memory. int4 comes two to a byte, the first in the low half."""
    if dtype is not DType.INT4:
        return bits.view(np.uint8)
    packed = bits[:, 0::2].astype(np.uint8)
    packed[:, : bits.shape[1] // 2] |= bits[:, 1::2] << 4
    return packed


def unit_roundoff(dtype: DType) -> float:
    return 0.0 if dtype.is_integer else float(_float_info(dtype).eps) / 2


def normal_range(dtype: DType) -> tuple[float, float]:
    """The smallest and largest magnitudes that the type holds at full precision."""
    if dtype.is_integer:
        return 1.0, 2.0 ** (dtype.bits - 1) - 1
    info = _float_info(dtype)
    return float(info.smallest_normal), float(info.max)


def _float_info(dtype: DType) -> Any:
    finfo: Any = ml_dtypes.finfo  # which has no annotations
    return finfo(_NUMPY[dtype])
