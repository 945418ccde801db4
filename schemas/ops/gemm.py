"""The matrix product D = alpha * op(A) * op(B) + beta * C."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, NamedTuple, Self

from fleetbench.plumbing.errors import InputError
from fleetbench.schemas.case import TFLOP_PER_S, TOP_PER_S, Op, Unit, check_count
from fleetbench.schemas.device import Device
from fleetbench.schemas.dtypes import DType, Pipe
from fleetbench.schemas.operands import Operand
from fleetbench.schemas.ops.arithmetic import Arithmetic, halvings
from fleetbench.schemas.parameters import one_of, parameter, real, whole

# Kernels hold a dimension in 32 bits, and round it up to whole tiles.
MAX_DIMENSION = 2**31 - 2**10
# Large enough to reach a card's plateau, and small enough for many launches in a timed window.
_MATRIX_EXTENT, _SLOW_PIPE_EXTENT, _CPU_EXTENT = 8192, 4096, 1024


class Layout(StrEnum):
    """Whether A and B are transposed. As in BLAS, all matrices are column-major."""

    TN = "tn"
    NN = "nn"
    NT = "nt"
    TT = "tt"

    @property
    def a_is_k_major(self) -> bool:
        """Whether A's neighbours in memory lie along K."""
        return self[0] == "t"

    @property
    def b_is_k_major(self) -> bool:
        return self[1] == "n"


class Shape(NamedTuple):
    m: int
    n: int
    k: int

    def __str__(self) -> str:
        return f"{self.m}x{self.n}x{self.k}"

    @classmethod
    def parse(cls, text: str) -> "Shape":
        parts = re.split(r"\s*[x\N{MULTIPLICATION SIGN}]\s*", text.strip().lower())
        if len(parts) != 3 or not all(re.fullmatch(r"-?[0-9]{1,30}", part) for part in parts):
            raise InputError(f"shape {text!r} is not MxNxK, such as 8192x8192x8192")
        return cls(*map(int, parts))


@dataclass(frozen=True, kw_only=True)
class Gemm(Arithmetic):
    op = Op("gemm")
    procedure = "fleetbench.agent.ops.gemm:GemmProcedure"
    has_library = True
    suite_keeps = ()

    shape: Shape | None = parameter(
        None,
        "MxNxK",
        "Default: sized for each SKU.",
        lambda value, _: Shape.parse(str(value)),
        repeatable=True,
    )
    batch: int = parameter(1, "N", "GEMMs in a launch. Default: 1.", whole)
    layout: Layout = parameter(
        Layout.TN,
        "LAYOUT",
        "tn (the default), nn, nt or tt, as in BLAS.",
        one_of(Layout),
        repeatable=True,
    )
    alpha: float = parameter(1.0, "X", "Scales A * B. Default: 1.", real)
    beta: float = parameter(0.0, "X", "Scales C. Default: 0.", real)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.shape and not all(1 <= extent <= MAX_DIMENSION for extent in self.shape):
            raise InputError(f"shape {self.shape}: each dimension must be 1 to {MAX_DIMENSION}")
        check_count("batch", self.batch)
        for name, value in (("alpha", self.alpha), ("beta", self.beta)):
            if not math.isfinite(value):
                raise InputError(f"{name} must be a finite number, not {value}")
            if self.dtype.is_integer and value != int(value):
                raise InputError(f"{name} must be a whole number for {self.dtype}, not {value}")
        if self.alpha == 0:
            raise InputError("alpha must not be 0: the product could not be verified")

    @classmethod
    def from_parameters(cls, values: Mapping[str, Any]) -> Self:
        if "dtype" not in values:
            raise InputError("a gemm case needs a dtype, such as bf16")
        return super().from_parameters(values)

    @classmethod
    def parameters_of(cls, row: Mapping[str, Any]) -> dict[str, Any]:
        shape = Shape(row["m"], row["n"], row["k"]) if row["m"] else None
        return {"dtype": None, "shape": shape} | super().parameters_of(row)

    @property
    def size(self) -> Shape:
        """The shape of a planned case."""
        if self.shape is None:
            raise ValueError("this case has no shape")
        return self.shape

    def id_parts(self) -> list[str]:
        pipe = ["vector"] if self.pipe is Pipe.VECTOR else []
        changed = self._changed("batch", "alpha", "beta", "audit")
        return [self.types, *pipe, str(self.shape or "auto"), self.layout, *changed]

    def columns(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("batch", "layout", "alpha", "beta")}
        return super().columns() | own | (self.shape._asdict() if self.shape else {})

    def sizes(self, device: Device) -> Iterator[Self]:
        usual = Pipe.VECTOR if self.dtype is DType.FP32 else Pipe.MATRIX
        pipe = self.pipe or next((p for p in Pipe if (self.dtype, p) in device.abilities), usual)
        extent = _CPU_EXTENT if device.is_cpu else self._usual_extent(pipe)
        for shape in [self.shape] if self.shape else (Shape(e, e, e) for e in halvings(extent)):
            yield replace(self, pipe=pipe, shape=shape)

    @property
    def tuning_shape(self) -> Shape | None:
        return self.shape

    @property
    def has_usual_size(self) -> bool:
        """Whether it has the shape that a GPU gets when none is given."""
        return set(self.size) == {self._usual_extent(self.pipe)}

    def _usual_extent(self, pipe: Pipe | None) -> int:
        is_slow = pipe is Pipe.VECTOR or self.dtype is DType.FP64
        return _SLOW_PIPE_EXTENT if is_slow else _MATRIX_EXTENT

    @property
    def operands(self) -> dict[str, Operand]:
        # BLAS is column-major, so what lies in memory as a row here is a column there.
        m, n, k = self.size
        operands = {
            "a": Operand(self.dtype, self.batch, *((m, k) if self.layout.a_is_k_major else (k, m))),
            "b": Operand(self.dtype, self.batch, *((n, k) if self.layout.b_is_k_major else (k, n))),
            "d": Operand(self.out_dtype, self.batch, n, m, is_output=True),
        }
        if self.beta:
            operands["c"] = Operand(self.out_dtype, self.batch, n, m)
        return operands

    def is_lacked_by(self, device: Device) -> bool:
        return bool(device.abilities) and (self.dtype, self.pipe) not in device.abilities

    @classmethod
    def unit_for(cls, dtype: DType | None) -> Unit:
        return TOP_PER_S if dtype and dtype.is_integer else TFLOP_PER_S

    @property
    def flops(self) -> int:
        return 2 * math.prod(self.size) * self.batch

    @property
    def work(self) -> float:
        return self.flops / 1e12

    @property
    def peak_column(self) -> str | None:
        return self.dtype.vector_peak if self.pipe is Pipe.VECTOR else self.dtype.matrix_peak
