"""A case: one piece of work to verify and time on a device."""

import math
import re
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from fleetbench.schemas.dtypes import INPUT_TYPES, DType
from fleetbench.schemas.errors import InputError, unknown

# Kernels hold a dimension in 32 bits, and round it up to whole tiles.
MAX_DIMENSION = 2**31 - 2**10
DEFAULT_SEED = 1


class Op(StrEnum):
    GEMM = "gemm"
    ADAM = "adam"


class Pipe(StrEnum):
    MATRIX = "matrix"
    VECTOR = "vector"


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


class Impl(StrEnum):
    """Whose code to run. A row names the vendor's library instead of saying `vendor`."""

    FLEETBENCH = "fleetbench"
    VENDOR = "vendor"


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


@dataclass(frozen=True)
class Case:
    """D = alpha * op(A) * op(B) + beta * C, or one Adam step.

    Planning fills in `pipe`, and `shape` or `elements`, for each device where they are None.
    """

    dtype: DType
    out_dtype: DType
    op: Op = Op.GEMM
    pipe: Pipe | None = None
    shape: Shape | None = None
    batch: int = 1
    layout: Layout = Layout.TN
    alpha: float = 1.0
    beta: float = 0.0
    elements: int | None = None
    iterations: int | None = None
    burn_s: float | None = None
    impl: Impl = Impl.FLEETBENCH
    kernel_arch: str | None = None
    seed: int = DEFAULT_SEED

    def __post_init__(self) -> None:
        self._check_types()
        self._check_counts()
        self._check_scalars()

    @property
    def size(self) -> Shape:
        """The shape of a planned GEMM."""
        if self.shape is None:
            raise ValueError("this case has no shape")
        return self.shape

    @property
    def acc_dtype(self) -> DType:
        if self.dtype.is_integer:
            return DType.INT32
        if self.dtype is DType.FP64 or self.pipe is Pipe.VECTOR:
            return self.dtype
        return DType.FP32

    @property
    def types(self) -> str:
        """The types as `--dtype` takes them."""
        if self.out_dtype is self.dtype.outputs[0]:
            return str(self.dtype)
        return f"{self.dtype}:{self.out_dtype}"

    @property
    def id(self) -> str:
        """Names all that bears on the rate, so equal ids may be compared. Defaults are left out."""
        parts = [self.op, self.types]
        if self.op is Op.GEMM:
            parts += ["vector"] if self.pipe is Pipe.VECTOR else []
            parts += [str(self.shape or "auto"), self.layout]
        else:
            parts += [str(self.elements or "auto")]
        options = {
            "batch": (self.batch, 1),
            "alpha": (self.alpha, 1),
            "beta": (self.beta, 0),
            "iterations": (self.iterations, None),
            "burn": (self.burn_s, None),
            "seed": (self.seed, DEFAULT_SEED),
        }
        for name, (value, default) in options.items():
            if value != default:
                parts.append(f"{name}{str(value).removesuffix('.0')}")
        return "-".join(parts) + (f"@{self.kernel_arch}" if self.kernel_arch else "")

    def _check_types(self) -> None:
        if self.dtype not in INPUT_TYPES:
            raise unknown("input type", str(self.dtype), map(str, INPUT_TYPES))
        if self.out_dtype not in self.dtype.outputs:
            allowed = " or ".join(self.dtype.outputs)
            raise InputError(f"{self.dtype} input gives {allowed} output, not {self.out_dtype}")
        if self.op is Op.ADAM and (self.dtype is not DType.FP32 or self.pipe is Pipe.MATRIX):
            raise InputError("adam runs in fp32 on the vector pipe only")
        if self.kernel_arch and self.impl is Impl.VENDOR:
            raise InputError("kernel_arch chooses among fleetbench's kernels, not the vendor's")

    def _check_counts(self) -> None:
        if self.shape and not all(1 <= extent <= MAX_DIMENSION for extent in self.shape):
            raise InputError(f"shape {self.shape}: each dimension must be 1 to {MAX_DIMENSION}")
        for name in ("batch", "elements", "iterations"):
            if (count := getattr(self, name)) is not None and count < 1:
                raise InputError(f"{name} must be at least 1, not {count}")
        if not 0 <= self.seed < 2**63:
            raise InputError(f"seed must be 0 to 2^63 - 1, not {self.seed}")
        if self.burn_s is not None and self.iterations is not None:
            raise InputError("give iterations or a duration, not both")
        if self.burn_s is not None and not 0 < self.burn_s < math.inf:
            raise InputError(f"duration must be above 0, not {self.burn_s}")

    def _check_scalars(self) -> None:
        for name, value in (("alpha", self.alpha), ("beta", self.beta)):
            if not math.isfinite(value):
                raise InputError(f"{name} must be a finite number, not {value}")
            if self.dtype.is_integer and value != int(value):
                raise InputError(f"{name} must be a whole number for {self.dtype}, not {value}")
        if self.alpha == 0:
            raise InputError("alpha must not be 0: the product could not be verified")
