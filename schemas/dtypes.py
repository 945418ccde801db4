"""Number formats."""

from enum import StrEnum
from typing import NamedTuple


class DType(StrEnum):
    FP64 = "fp64"
    FP32 = "fp32"
    TF32 = "tf32"
    FP16 = "fp16"
    BF16 = "bf16"
    FP8_E4M3 = "fp8_e4m3"
    FP8_E5M2 = "fp8_e5m2"
    INT8 = "int8"
    INT4 = "int4"
    INT32 = "int32"

    @property
    def bits(self) -> int:
        """Bits that an element takes in memory."""
        return _FORMATS[self].bits

    @property
    def outputs(self) -> "tuple[DType, ...]":
        """The output types that go with this input type, the default first."""
        return tuple(DType(name) for name in _FORMATS[self].outputs.split())

    @property
    def is_integer(self) -> bool:
        return self.startswith("int")


class _Format(NamedTuple):
    bits: int
    outputs: str


_FORMATS = {
    DType.FP64: _Format(64, "fp64"),
    DType.FP32: _Format(32, "fp32"),
    DType.TF32: _Format(32, "fp32"),
    DType.FP16: _Format(16, "fp16 fp32"),
    DType.BF16: _Format(16, "bf16 fp32"),
    DType.FP8_E4M3: _Format(8, "bf16 fp16 fp32"),
    DType.FP8_E5M2: _Format(8, "bf16 fp16 fp32"),
    DType.INT8: _Format(8, "int32"),
    DType.INT4: _Format(4, "int32"),
    DType.INT32: _Format(32, ""),
}

INPUT_TYPES = tuple(dtype for dtype in DType if dtype.outputs)
