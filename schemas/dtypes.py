"""Number formats, and the two pipes of a GPU that compute in them."""

from enum import StrEnum


class Pipe(StrEnum):
    MATRIX = "matrix"
    VECTOR = "vector"


class DType(StrEnum):
    # name, bits, NumPy's type, output types, and the SKU table's columns of its peak rates
    FP64 = "fp64", 64, "float64", "fp64", "fp64_tc", "fp64"
    FP32 = "fp32", 32, "float32", "fp32", None, "fp32"
    TF32 = "tf32", 32, "float32", "fp32", "tf32", None
    FP16 = "fp16", 16, "float16", "fp16 fp32", "fp16", None
    BF16 = "bf16", 16, "bfloat16", "bf16 fp32", "bf16", None
    FP8_E4M3 = "fp8_e4m3", 8, "float8_e4m3fn", "bf16 fp16 fp32", "fp8", None
    FP8_E5M2 = "fp8_e5m2", 8, "float8_e5m2", "bf16 fp16 fp32", "fp8", None
    INT8 = "int8", 8, "int8", "int32", "int8", None
    INT4 = "int4", 4, "int8", "int32", "int4", None
    INT32 = "int32", 32, "int32", "", None, None

    bits: int
    """Bits that an element takes in memory."""
    numpy_name: str
    """The type that holds one element on the host, once ml_dtypes is imported."""
    _outputs: str
    matrix_peak: str | None
    vector_peak: str | None

    def __new__(cls, name: str, *row: object) -> "DType":
        member = str.__new__(cls, name)
        member._value_ = name
        names = ("bits", "numpy_name", "_outputs", "matrix_peak", "vector_peak")
        vars(member).update(zip(names, row, strict=True))
        return member

    @property
    def outputs(self) -> "tuple[DType, ...]":
        """The output types that go with this input type, the default first."""
        return tuple(DType(name) for name in self._outputs.split())

    @property
    def is_integer(self) -> bool:
        return self.startswith("int")


INPUT_TYPES = tuple(dtype for dtype in DType if dtype.outputs)
