"""What the families of the matrix pipe share: splitting K, and choosing a tile for the shape."""

import functools
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self, cast

from fleetbench.kernels.families.base import Addresses, CheckLayout, Defines, GemmConfig
from fleetbench.kernels.families.estimate import CACHE_LINE, Costs, Requests, Tiling, Work, cycles
from fleetbench.kernels.launch import Struct
from fleetbench.schemas.dtypes import DType
from fleetbench.schemas.operands import Scalars, ceil_div
from fleetbench.schemas.ops.gemm import Gemm

SMALL_TILES = (
    (64, 128, 2, 2),
    (128, 64, 2, 2),
    (64, 64, 2, 2),
    (32, 128, 1, 4),
    (128, 32, 4, 1),
    (32, 64, 2, 2),
    (64, 32, 2, 2),
    (32, 32, 2, 2),
    (16, 128, 1, 4),
    (128, 16, 4, 1),
    (16, 64, 1, 4),
    (64, 16, 4, 1),
)
"""Rows and columns, and how four warps divide them."""
SPLITS_TO_TUNE = (1, 2, 4)
_SPLITS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 24, 32)
_MOST_SPLIT_WAVES = 4  # with more tasks than this for each SM, splitting evens out nothing
_LEAST_GAIN = 1.03  # the estimate is no better than this, and the default is tuned by measurement


@dataclass(frozen=True)
class MatrixGemmConfig(GemmConfig):
    costs: ClassVar[Costs]

    splits: int = field(default=1, kw_only=True)
    """Into how many parts K is cut, at most. Each is summed by a block of its own."""

    @property
    @abstractmethod
    def _slice_bytes(self) -> int:
        """How much of K a block loads at a time."""

    @abstractmethod
    def variants(self, dtype: DType, shared_bytes: int) -> Iterator[Self]:
        """The other tiles that a shape may get in place of this default's."""

    @abstractmethod
    def tiling(self, case: Gemm) -> Tiling: ...

    @property
    def _summing_threads(self) -> int:
        return self._threads

    @property
    def can_split(self) -> bool:
        """Whether it has the registers to add partial sums."""
        return self.tile_m * self.tile_n <= 64 * self._summing_threads

    def valid_variants(self, dtype: DType, shared_bytes: int) -> list[Self]:
        """This default, and the others that can be built."""
        variants = dict.fromkeys((self, *self.variants(dtype, shared_bytes)))
        return [variant for variant in variants if variant.is_valid(dtype)]

    def for_shape(self, case: Gemm, units: int, shared_bytes: int) -> Self:
        if case.dtype.bits not in (8, 16):
            return self
        return cast(Self, _fastest(self, case, units, shared_bytes))

    def candidates(self, case: Gemm, units: int, shared_bytes: int) -> Iterator[Self]:
        """Each variant with each useful split, and this default first."""
        for variant in self.valid_variants(case.dtype, shared_bytes):
            yield variant
            if not variant.can_split:
                continue
            most = min(variant._slices(case), _MOST_SPLIT_WAVES * units // variant._tiles(case))
            yield from (replace(variant, splits=count) for count in _SPLITS[1:] if count <= most)

    def cycles(self, case: Gemm, units: int) -> float:
        return cycles(self.costs, self.tiling(case), self.work(case), units)

    def work(self, case: Gemm) -> Work:
        parts = self._parts(case)
        task_k_bytes = ceil_div(self._slices(case), parts) * self._slice_bytes
        return Work(self._tasks(case), task_k_bytes, parts, case.footprint)

    def _tiling_by_warps(self, case: Gemm, warps_m: int, warps_n: int) -> Tiling:
        """For a block whose warps each read their own rows of both operands."""
        operands, (m, n, _) = case.operands, case.size
        rows = {"b": min(self.tile_m, n), "a": min(self.tile_n, m)}
        unaligned = (rows[name] for name in rows if operands[name].pitch % CACHE_LINE)
        return Tiling(
            sums=self.tile_m * self.tile_n,
            read_rows=self.tile_m * warps_n + self.tile_n * warps_m,
            loaded_rows=self.tile_m + self.tile_n,
            requests=Requests(sum(rows.values()), unaligned=sum(unaligned)),
            blocks_a_unit=2 if self._threads == 128 else 1,
        )

    def defines(self, case: Gemm) -> Defines:
        """The number of parts is an argument, so that one kernel serves all."""
        defines = super().defines(case) | {"SPLIT_K": int(self._parts(case) > 1)}
        del defines["SPLITS"]
        return defines

    def check_layout(self, case: Gemm) -> CheckLayout:
        return CheckLayout(self._tasks(case), self._summing_threads)

    def partial_sums_bytes(self, case: Gemm) -> int:
        if self._parts(case) == 1:
            return 0
        sums = self._tasks(case) * self.tile_m * self.tile_n
        return self._arrivals_bytes(case) + sums * case.acc_dtype.bits // 8

    def _arrivals_bytes(self, case: Gemm) -> int:
        return 256 * ceil_div(4 * self._tiles(case) * self._summing_threads // 32, 256)

    def _arguments(self, case: Gemm, at: Addresses, scalars: Scalars) -> list[Struct]:
        """Then `struct Split` of split_k.cuh."""
        start = at.get("partial_sums", 0)
        split = Struct("2QI4x", (start, start + self._arrivals_bytes(case), self._parts(case)))
        return [*super()._arguments(case, at, scalars), split]

    def _whole(self, dtype: DType) -> tuple[int, int, int]:
        return self.tile_m, self.tile_n, self._slice_bytes * 8 // dtype.bits

    def _slices(self, case: Gemm) -> int:
        return ceil_div(case.size.k * case.dtype.bits, 8 * self._slice_bytes)

    def _parts(self, case: Gemm) -> int:
        return min(self.splits, self._slices(case))

    def _tasks(self, case: Gemm) -> int:
        return self._tiles(case) * self._parts(case)


@functools.cache  # a case is ranked to compile it and again to run it, at up to 0.4 s each time
def _fastest(config: MatrixGemmConfig, case: Gemm, units: int, shared: int) -> MatrixGemmConfig:
    default, *others = config.candidates(case, units, shared)
    estimates = {other: _LEAST_GAIN * other.cycles(case, units) for other in others}
    estimates[default] = default.cycles(case, units)
    return min(estimates, key=estimates.__getitem__)
