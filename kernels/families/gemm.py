"""What the GEMM families share: tiles, splitting K, and choosing both for the shape."""

import functools
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self, cast

from fleetbench.kernels.families.base import Addresses, Card, CheckLayout, Config, Defines
from fleetbench.kernels.families.estimate import Costs, Work
from fleetbench.kernels.launch import LAUNCH_NUMBER, Launch, Struct
from fleetbench.schemas.dtypes import DType, Pipe
from fleetbench.schemas.operands import Scalars, ceil_div
from fleetbench.schemas.ops.gemm import Gemm, Layout

SPLITS_TO_TUNE = (1, 2, 4)
TILES = {"tile_m": (64, 128, 256), "tile_n": (64, 128, 256), "group": (4, 8, 16)}
_SPLITS = (2, 3, 4, 5, 6, 8, 10, 12, 16, 24, 32)
LEAST_GAIN = 1.03  # the estimate is no better than this, and the default is tuned by measurement


@dataclass(frozen=True)
class GemmConfig(Config):
    """Our kernels are row-major and BLAS is column-major, so they compute the transposed product:
    a kernel's A and m are the case's B and N, and the other way round."""

    costs: ClassVar[type[Costs[Any]]]
    declares_shared: ClassVar[bool] = False
    """Whether the source declares its shared memory, so that the launch need not ask for it."""
    most_split_waves: ClassVar[int] = 4
    """With more tasks than this for each SM, splitting K evens out nothing."""

    tile_m: int
    tile_n: int
    group: int
    splits: int = field(default=1, kw_only=True)
    """Into how many parts K is cut, at most. Each is summed by a block of its own."""

    @property
    @abstractmethod
    def _threads(self) -> int:
        """In a block."""

    @abstractmethod
    def _slice_bytes(self, dtype: DType) -> int:
        """How much of K a block loads at a time."""

    @abstractmethod
    def variants(self, dtype: DType, shared_bytes: int) -> Iterator[Self]:
        """The other tiles that a shape may get in place of this default's."""

    @abstractmethod
    def tiling(self, case: Gemm) -> Any:
        """What `costs` needs to know of a block."""

    @property
    def _summing_threads(self) -> int:
        return self._threads

    @property
    def _stored_sums(self) -> int:
        """Those that a block leaves in memory, where K is split."""
        return self.tile_m * self.tile_n

    @property
    def _thread_sums(self) -> int:
        return self.tile_m * self.tile_n // self._summing_threads

    def can_split(self, dtype: DType) -> bool:
        """Whether it has the registers to add partial sums."""
        return self._thread_sums <= (32 if dtype is DType.FP64 else 64)

    def lacks(self, case: Gemm) -> str | None:
        if case.pipe is not Pipe.VECTOR and case.layout is not Layout.TN and case.dtype.bits != 16:
            return f"the matrix pipe takes {case.dtype} in layout tn only"
        return None

    def for_shape(self, case: Gemm, card: Card) -> Self:
        """The usual size keeps the default on any card, so no new estimate restarts its series."""
        return self if case.has_usual_size else cast(Self, _fastest(self, case, card))

    def valid_variants(self, dtype: DType, shared_bytes: int) -> list[Self]:
        """This default, and the others that can be built."""
        variants = dict.fromkeys((self, *self.variants(dtype, shared_bytes)))
        return [v for v in variants if v.is_valid(dtype) and v.shared_bytes(dtype) <= shared_bytes]

    def candidates(self, case: Gemm, units: int, shared_bytes: int) -> Iterator[Self]:
        """Each variant with each useful split, and this default first."""
        for variant in self.valid_variants(case.dtype, shared_bytes):
            yield variant
            if variant.can_split(case.dtype):
                yield from (replace(variant, splits=n) for n in variant._splits(case, units))

    def _splits(self, case: Gemm, units: int) -> list[int]:
        """Some round numbers of parts, and those that just fill a wave."""
        tiles = self._tiles(case)
        filling = [waves * units // tiles for waves in range(1, self.most_split_waves + 1)]
        most = min(self._slices(case), filling[-1])
        return sorted(count for count in {*_SPLITS, *filling} if 1 < count <= most)

    def estimates(self, case: Gemm, card: Card) -> dict[Self, float]:
        """The cycles of each candidate."""
        costs = self.costs.of(self.family, case.dtype, card.arch)
        return {
            config: costs.cycles(config.tiling(case), config.work(case), card.units)
            for config in self.candidates(case, card.units, card.shared_bytes)
        }

    def work(self, case: Gemm) -> Work:
        parts = self._parts(case)
        task_k_bytes = ceil_div(self._slices(case), parts) * self._slice_bytes(case.dtype)
        return Work(self._tasks(case), task_k_bytes, parts, case.footprint)

    def defines(self, case: Gemm) -> Defines:
        extents = (case.size.n, case.size.m, case.size.k)
        remainders = map(int.__mod__, extents, self._whole(case.dtype))
        defines: Defines = super().defines(case) | {
            "IN_TYPE": case.dtype.name,
            "IN_BITS": case.dtype.bits,
            "ACC_TYPE": case.acc_dtype.name,
            "OUT_TYPE": case.out_dtype.name,
            "A_K_MAJOR": int(case.layout.b_is_k_major),
            "B_K_MAJOR": int(case.layout.a_is_k_major),
            "USE_C": int(case.beta != 0),
            "RAGGED": int(any(remainders)),
            "SPLIT_K": int(self._parts(case) > 1),
        }
        del defines["SPLITS"]  # the number of parts is an argument, so that one kernel serves all
        return defines

    def launch(self, case: Gemm, at: Addresses, scalars: Scalars, units: int) -> Launch:
        """A block for each task."""
        shared = 0 if self.declares_shared else self.shared_bytes(case.dtype)
        arguments = (*self._arguments(case, at, scalars), LAUNCH_NUMBER)
        return Launch(self._tasks(case), self._threads, shared, arguments)

    def check_layout(self, case: Gemm) -> CheckLayout:
        return CheckLayout(self._tasks(case), self._summing_threads)

    def partial_sums_bytes(self, case: Gemm) -> int:
        if self._parts(case) == 1:
            return 0
        sums = self._tasks(case) * self._stored_sums
        return self._arrivals_bytes(case) + sums * max(32, case.acc_dtype.bits) // 8

    def _arrivals_bytes(self, case: Gemm) -> int:
        return 256 * ceil_div(4 * self._tiles(case) * self._summing_threads // 32, 256)

    def _arguments(self, case: Gemm, at: Addresses, scalars: Scalars) -> list[Struct]:
        """`struct Gemm` of gemm.cuh and gemm.hpp, and `struct Split` of split_k.cuh."""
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
        start = at.get("partial_sums", 0)
        split = Struct("2QI4x", (start, start + self._arrivals_bytes(case), self._parts(case)))
        return [gemm, split]

    def _whole(self, dtype: DType) -> tuple[int, int, int]:
        """Rows, columns and depth of a step. A shape that is no multiple of them is ragged."""
        return self.tile_m, self.tile_n, self._slice_bytes(dtype) * 8 // dtype.bits

    def _tiles(self, case: Gemm) -> int:
        rows, columns, _ = self._whole(case.dtype)
        return ceil_div(case.size.n, rows) * ceil_div(case.size.m, columns) * case.batch

    def _slices(self, case: Gemm) -> int:
        return ceil_div(case.size.k * case.dtype.bits, 8 * self._slice_bytes(case.dtype))

    def _parts(self, case: Gemm) -> int:
        return min(self.splits, self._slices(case))

    def _tasks(self, case: Gemm) -> int:
        """The pieces of work that blocks take one at a time."""
        return self._tiles(case) * self._parts(case)


@functools.cache  # a case is ranked to compile it and again to run it, at up to 0.4 s each time
def _fastest(config: GemmConfig, case: Gemm, card: Card) -> GemmConfig:
    estimates = config.estimates(case, card)
    estimates[next(iter(estimates))] /= LEAST_GAIN
    return min(estimates, key=estimates.__getitem__)
