"""The GEMM family of Hopper's matrix pipe: kernels/cuda/gemm_wgmma.cu."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple, Self

from fleetbench.kernels.families.base import Addresses, Defines
from fleetbench.kernels.families.estimate import WGMMA_COSTS, Tiling
from fleetbench.kernels.families.matrix import (
    CACHE_LINE,
    SPLITS_TO_TUNE,
    MatrixGemmConfig,
    first_that_fits,
)
from fleetbench.kernels.launch import LAUNCH_NUMBER, Launch, TensorMap
from fleetbench.schemas.dtypes import DType
from fleetbench.schemas.operands import Operand, Scalars, ceil_div
from fleetbench.schemas.ops.gemm import Gemm

# Starting early saves a microsecond, but blocks then take whichever SMs come free first. That costs
# a long launch more: 0.4% at 8192³ on an H200.
_EARLY_START_CYCLES = 120_000


class _Input(NamedTuple):
    """An operand as TMA loads it."""

    name: str
    operand: Operand
    is_k_major: bool
    tile: int
    blocks: int
    """That share it, each loading a part."""

    @property
    def loaded_rows(self) -> int:
        """As in gemm_wgmma.cu."""
        if not self.is_k_major:
            return 64 * ceil_div(self.tile, 64)
        return min(self.tile, self.operand.rows) if self.blocks == 1 else self.tile

    @property
    def padding_rows(self) -> int:
        return max(0, self.loaded_rows - self.operand.rows) if self.is_k_major else 0

    @property
    def requested_rows(self) -> float:
        return self.loaded_rows / self.blocks

    @property
    def tiles(self) -> int:
        return ceil_div(self.operand.rows if self.is_k_major else self.operand.columns, self.tile)

    @property
    def unaligned_rows(self) -> float:
        starts_inside_a_line = not self.is_k_major and self.tile % 64 and self.tiles > 1
        return self.requested_rows * bool(self.operand.pitch % CACHE_LINE or starts_inside_a_line)

    @property
    def contended_rows(self) -> float:
        shares_sectors = bool(self.operand.pitch % 32)
        return self.unaligned_rows / self.tiles + self.requested_rows * shares_sectors

    @property
    def box_rows(self) -> int:
        return (self.loaded_rows if self.is_k_major else 64) // self.blocks


@dataclass(frozen=True)
class Wgmma(MatrixGemmConfig):
    family = "gemm_wgmma"
    choices: ClassVar = {
        "tile_m": (64, 128, 256),
        "tile_n": (128, 192, 256),
        "group": (4, 8, 16),
        "stages": (3, 4, 5, 6),
        "cluster_m": (1, 2),
        "cluster_n": (1, 2),
        "store_buffers": (1, 2, 4),
        "held_boxes": (0, 2, 4, 5),
        "splits": SPLITS_TO_TUNE,
        "swapped": (0, 1),
    }
    costs = WGMMA_COSTS
    reads_source_arch = True

    stages: int
    cluster_m: int
    cluster_n: int
    store_buffers: int
    held_boxes: int
    swapped: int = field(default=0, kw_only=True)

    @property
    def _summing_threads(self) -> int:
        return 128 if self.tile_m == 64 else 256

    @property
    def _threads(self) -> int:
        return 128 + self._summing_threads  # one warpgroup loads

    @property
    def _slice_bytes(self) -> int:
        return 128

    @property
    def can_split(self) -> bool:
        return self.tile_m * self.tile_n <= 112 * self._summing_threads

    def is_valid(self, dtype: DType) -> bool:
        sums = self.tile_m * self.tile_n // self._summing_threads
        return (
            self.tile_m in (64, 128, 256)
            and self.tile_n in range(16, 257, 16)
            and sums + 16 * self.held_boxes <= 208  # registers
            and self.cluster_m * self.cluster_n <= 2
            and 2 <= self.stages <= 32
            and self.swapped <= 1
        )

    def shared_bytes(self, dtype: DType) -> int:
        ring = self.stages * ((self.tile_m + 64 * ceil_div(self.tile_n, 64)) * 128 + 16)
        return ring + self._summing_threads // 32 * self.store_buffers * 16 * 128

    def variants(self, dtype: DType, shared_bytes: int) -> Iterator[Self]:
        tiles = itertools.product((0, 1), (128, 64), range(256, 0, -16))
        clusters = ((1, 1), (2, 1), (1, 2))
        for (swapped, m, n), (along_m, along_n) in itertools.product(tiles, clusters):
            variant = replace(
                self, swapped=swapped, tile_m=m, tile_n=n, cluster_m=along_m, cluster_n=along_n
            )
            deepest_first = (replace(variant, stages=stages) for stages in range(16, 1, -1))
            yield from first_that_fits(deepest_first, dtype, shared_bytes)

    def candidates(self, case: Gemm, units: int, shared_bytes: int) -> Iterator[Self]:
        """Boxes are held only where there is a next tile, long enough to store them during."""
        is_short = self._slices(case) < 2 * self.held_boxes
        for config in super().candidates(case, units, shared_bytes):
            holds_none = is_short or config._tasks(case) <= units
            yield replace(config, held_boxes=0) if holds_none else config

    def tiling(self, case: Gemm) -> Tiling:
        inputs = self._inputs(case)
        return Tiling(
            sums=self.tile_m * self.tile_n,
            read_rows=self.tile_m // 64 * (64 + self.tile_n),
            # TMA takes four times as long for a row of padding.
            loaded_rows=sum(each.loaded_rows + 3 * each.padding_rows for each in inputs),
            requested_rows=sum(each.requested_rows for each in inputs),
            unaligned_rows=sum(each.unaligned_rows for each in inputs),
            contended_rows=sum(each.contended_rows for each in inputs),
            is_in_cluster=self.cluster_m * self.cluster_n > 1,
            is_transposed=bool(self.swapped),
        )

    def _inputs(self, case: Gemm) -> tuple[_Input, _Input]:
        """The instruction's A and B."""
        operands, layout = case.operands, case.layout
        a, b = ("a", operands["a"], layout.a_is_k_major), ("b", operands["b"], layout.b_is_k_major)
        first, second = (a, b) if self.swapped else (b, a)
        return (
            _Input(*first, self.tile_m, self.cluster_n),
            _Input(*second, self.tile_n, self.cluster_m),
        )

    def _box_columns(self, case: Gemm) -> int:
        """As in wgmma_writer.cuh."""
        widths = range(1024 // case.out_dtype.bits, 0, -8)
        return next(width for width in widths if self.tile_n % width == 0)

    def _whole(self, dtype: DType) -> tuple[int, int, int]:
        extents = self.tile_m * self.cluster_m, self.tile_n * self.cluster_n
        rows, columns = reversed(extents) if self.swapped else extents
        return rows, columns, 1

    def _tiles(self, case: Gemm) -> int:
        return super()._tiles(case) * self.cluster_m * self.cluster_n

    def defines(self, case: Gemm) -> Defines:
        defines, d = super().defines(case), case.operands["d"]
        if self.swapped:
            defines["A_K_MAJOR"], defines["B_K_MAJOR"] = defines["B_K_MAJOR"], defines["A_K_MAJOR"]
        if not case.beta and d.leading == d.columns:  # TMA then keeps to the edges by itself
            defines["RAGGED"] = 0
        return defines

    def launch(self, case: Gemm, at: Addresses, scalars: Scalars, units: int) -> Launch:
        operands, cluster = case.operands, self.cluster_m * self.cluster_n
        # No more clusters than it takes to finish in the fewest waves. Equal waves stay in step,
        # and so share more of their operands in L2.
        tasks = self._tasks(case) // cluster
        clusters = ceil_div(tasks, ceil_div(tasks, max(1, units // cluster)))
        depth, columns = 1024 // case.dtype.bits, self._box_columns(case)
        maps = [self._map(i.operand, at[i.name], depth, i.box_rows) for i in self._inputs(case)]
        box = (16, columns) if self.swapped else (columns, 16)
        return Launch(
            blocks=clusters * cluster,
            threads=self._threads,
            shared_bytes=self.shared_bytes(case.dtype),
            arguments=(
                *maps,
                self._map(operands["d"], at["d"], *box),
                *self._arguments(case, at, scalars),
                LAUNCH_NUMBER,
            ),
            starts_early=self.cycles(case, units) < _EARLY_START_CYCLES,
        )

    @staticmethod
    def _map(operand: Operand, address: int, box_columns: int, box_rows: int) -> TensorMap:
        return TensorMap(
            address,
            operand.dtype.bits // 8,
            sizes=(operand.columns, operand.rows, operand.batch),
            strides=(operand.pitch, operand.rows * operand.pitch),
            box=(box_columns, box_rows, 1),
        )
