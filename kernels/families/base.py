"""What every family has, and what the GEMM families share."""

import dataclasses
import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

from fleetbench.kernels.launch import LAUNCH_NUMBER, Launch, Struct
from fleetbench.schemas.dtypes import DType, Pipe
from fleetbench.schemas.operands import Scalars, ceil_div
from fleetbench.schemas.ops.gemm import Gemm, Layout

Addresses = Mapping[str, int]
Defines = dict[str, int | str]
TILES = {"tile_m": (64, 128, 256), "tile_n": (64, 128, 256), "group": (4, 8, 16)}


class CheckLayout(NamedTuple):
    """The buffer `checks` of tile_check.cuh: a log for all tiles, one for each, then checksums."""

    tiles: int
    threads: int
    """Those that hold a tile's sums."""

    @property
    def log_bytes(self) -> int:
        return 16 * (1 + self.tiles)

    @property
    def nbytes(self) -> int:
        return self.log_bytes + 4 * self.tiles * self.threads


@dataclass(frozen=True)
class Config(ABC):
    """Each `case` below is of the operation that the family implements."""

    family: ClassVar[str]
    """The name of the source file, and of the kernel in it."""
    choices: ClassVar[dict[str, tuple[int, ...]]]
    """The values of each field that `kernels tune` tries."""
    reads_source_arch: ClassVar[bool] = False
    """Whether the source picks its instructions by the define SOURCE_ARCH."""

    @abstractmethod
    def is_valid(self, dtype: DType) -> bool:
        """Whether the source can be compiled with these values."""

    @abstractmethod
    def launch(self, case: Any, at: Addresses, scalars: Scalars, units: int) -> Launch:
        """The launch for operands at the given addresses, on a device with `units` SMs."""

    def shared_bytes(self, dtype: DType) -> int:
        return 0

    def check_layout(self, case: Any) -> CheckLayout | None:
        """None, unless every launch checks its tiles."""
        return None

    def partial_sums_bytes(self, case: Any) -> int:
        """The size of the buffer `partial_sums` of split_k.cuh, which starts as zeros."""
        return 0

    def for_shape(self, case: Any, units: int, shared_bytes: int) -> Self:
        """What to run in place of this default, on a card with so many SMs of so much memory."""
        return self

    def lacks(self, case: Any) -> str | None:
        """Why this family cannot run the case, if it cannot."""
        return None

    def defines(self, case: Any) -> Defines:
        return {name.upper(): value for name, value in dataclasses.asdict(self).items()}

    def neighbours(self) -> Iterator[Self]:
        """Configurations that differ from this one in one field, then those that differ in two."""
        for count in (1, 2):
            for names in itertools.combinations(self.choices, count):
                others = [[v for v in self.choices[n] if v != getattr(self, n)] for n in names]
                for values in itertools.product(*others):
                    yield dataclasses.replace(self, **dict(zip(names, values, strict=True)))

    def changes_from(self, other: "Config") -> str:
        return " ".join(part for part in str(self).split() if part not in str(other).split())

    def __str__(self) -> str:
        return " ".join(f"{name}={value}" for name, value in dataclasses.asdict(self).items())


@dataclass(frozen=True)
class GemmConfig(Config):
    """Our kernels are row-major and BLAS is column-major, so they compute the transposed product:
    a kernel's A and m are the case's B and N, and the other way round."""

    declares_shared: ClassVar[bool] = False
    """Whether the source declares its shared memory, so that the launch need not ask for it."""

    tile_m: int
    tile_n: int
    group: int

    @property
    @abstractmethod
    def _threads(self) -> int:
        """In a block."""

    @abstractmethod
    def _whole(self, dtype: DType) -> tuple[int, int, int]:
        """Rows, columns and depth of a step. A shape that is no multiple of them is ragged."""

    def lacks(self, case: Gemm) -> str | None:
        if case.pipe is not Pipe.VECTOR and case.layout is not Layout.TN and case.dtype.bits != 16:
            return f"the matrix pipe takes {case.dtype} in layout tn only"
        return None

    def defines(self, case: Gemm) -> Defines:
        extents = (case.size.n, case.size.m, case.size.k)
        remainders = map(int.__mod__, extents, self._whole(case.dtype))
        return super().defines(case) | {
            "IN_TYPE": case.dtype.name,
            "IN_BITS": case.dtype.bits,
            "ACC_TYPE": case.acc_dtype.name,
            "OUT_TYPE": case.out_dtype.name,
            "A_K_MAJOR": int(case.layout.b_is_k_major),
            "B_K_MAJOR": int(case.layout.a_is_k_major),
            "USE_C": int(case.beta != 0),
            "RAGGED": int(any(remainders)),
        }

    def launch(self, case: Gemm, at: Addresses, scalars: Scalars, units: int) -> Launch:
        """A block for each task."""
        shared = 0 if self.declares_shared else self.shared_bytes(case.dtype)
        arguments = (*self._arguments(case, at, scalars), LAUNCH_NUMBER)
        return Launch(self._tasks(case), self._threads, shared, arguments)

    def check_layout(self, case: Gemm) -> CheckLayout:
        return CheckLayout(self._tasks(case), self._threads)

    def _tasks(self, case: Gemm) -> int:
        """The pieces of work that blocks take one at a time."""
        return self._tiles(case)

    def _tiles(self, case: Gemm) -> int:
        rows, columns, _ = self._whole(case.dtype)
        return ceil_div(case.size.n, rows) * ceil_div(case.size.m, columns) * case.batch

    def _arguments(self, case: Gemm, at: Addresses, scalars: Scalars) -> list[Struct]:
        """First `struct Gemm` of gemm.cuh and gemm.hpp."""
        operands = case.operands
        code = {DType.FP64: "d", DType.INT32: "i"}.get(case.acc_dtype, "f")
        convert = int if code == "i" else float
        gemm = Struct(
            f"6Q3q4i2{code}",
            (
                *(at["b"], at["a"], at.get("c", 0), at["d"]),
                *(at["checks"], at["checks"] + self.check_layout(case).log_bytes),
                *(operands[name].pitch for name in "bad"),
                *(case.size.n, case.size.m, case.size.k, case.batch),
                *(convert(scalars.alpha), convert(scalars.beta)),
            ),
        )
        return [gemm]


@dataclass(frozen=True)
class VectorGemmConfig(GemmConfig):
    """On the vector pipe of either vendor, each thread sums a small block of the tile."""

    tile_k: int
    thread_m: int
    thread_n: int

    @property
    def _threads(self) -> int:
        return (self.tile_m // self.thread_m) * (self.tile_n // self.thread_n)

    def shared_bytes(self, dtype: DType) -> int:
        return 2 * self.tile_k * ((self.tile_m + self.tile_n) * dtype.bits // 8 + 32)

    def _whole(self, dtype: DType) -> tuple[int, int, int]:
        return self.tile_m, self.tile_n, self.tile_k
