"""The GEMM family of Hopper's matrix pipe: kernels/cuda/gemm_wgmma.cu."""

import itertools
import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

from fleetbench.kernels.families.base import Addresses, Defines
from fleetbench.kernels.families.estimate import Work
from fleetbench.kernels.families.gemm import SPLITS_TO_TUNE, GemmConfig
from fleetbench.kernels.families.matrix_estimate import MatrixCosts, Requests, Tiling
from fleetbench.kernels.families.tma import Input, tensor_map
from fleetbench.kernels.launch import LAUNCH_NUMBER, Launch
from fleetbench.schemas.dtypes import DType
from fleetbench.schemas.operands import Scalars, ceil_div
from fleetbench.schemas.ops.gemm import Gemm

# Starting early saves a microsecond, but blocks then take whichever SMs come free first. Those that
# load the same rows are no longer neighbours, which costs more in a launch of over this many
# 16-bit operations: without clusters, and with them.
_EARLY_START_OPERATIONS = 1.4e10, 5.5e10
_SHARED_BYTES, _MOST_STAGES = 227 * 1024, 16
_WIDEST = {128: 256, 64: 256, 192: 192, 256: 128}  # the most tile_n for each tile_m
_CLUSTERS = ((1, 1), (2, 1), (1, 2), (4, 1), (1, 4))
_LARGEST_CLUSTER = 8  # that CUDA grants on every card


def _lost_units(blocks: int) -> int:
    """The most SMs that clusters of so many blocks may be unable to use.

    A cluster lies within one of up to eight groups of SMs. Their sizes are even, and differ from
    card to card.
    """
    return 8 * (blocks - math.gcd(blocks, 2))


def _has_plain_output(case: Gemm) -> bool:
    """Whether it has no C and no padding, so that TMA keeps to its edges by itself."""
    d = case.operands["d"]
    return not case.beta and d.leading == d.columns


@dataclass(frozen=True)
class Wgmma(GemmConfig):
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
        "split_in_cluster": (0, 1),
    }
    costs = MatrixCosts
    reads_source_arch = True

    stages: int
    """At most: a B that is not K-major takes whole panels, of which fewer may fit."""
    cluster_m: int
    cluster_n: int
    store_buffers: int
    held_boxes: int
    swapped: int = field(default=0, kw_only=True)
    split_in_cluster: int = field(default=0, kw_only=True)
    """Whether the parts of K go to blocks of one cluster, which add them up in shared memory."""

    @property
    def _summing_threads(self) -> int:
        return 256 if self.tile_m == 256 else 2 * self.tile_m

    @property
    def _threads(self) -> int:
        return 128 + self._summing_threads  # one warpgroup loads

    def _slice_bytes(self, dtype: DType) -> int:
        return 128

    @property
    def _cluster_tiles(self) -> int:
        return self.cluster_m * self.cluster_n

    def _cluster_k(self, case: Gemm) -> int:
        return self._parts(case) if self.split_in_cluster else 1

    def _cluster_blocks(self, case: Gemm) -> int:
        return self._cluster_tiles * self._cluster_k(case)

    @property
    def _spare_registers(self) -> int:
        """Of a summing thread, beside its sums and what any kernel needs.

        Three consumers have 152 registers each, and fewer have 232.
        """
        return (128 if self.tile_m == 192 else 208) - self._thread_sums

    def can_split(self, dtype: DType) -> bool:
        return self._spare_registers >= (64 if self.tile_m == 192 else 96)

    def _can_split_in_cluster(self, dtype: DType) -> bool:
        """The partial sums take the ring's place."""
        fits = 4 * self.tile_m * self.tile_n <= self.stages * (self.tile_m + self.tile_n) * 128
        most = _LARGEST_CLUSTER // self._cluster_tiles
        return self.can_split(dtype) and fits and 1 < self.splits <= most

    def is_valid(self, dtype: DType) -> bool:
        return (
            self.tile_m in (64, 128, 192, 256)
            and (self.cluster_m, self.cluster_n) in _CLUSTERS
            and self.tile_n in range(16, 257, 16)
            and self.tile_n % (8 * self.cluster_m) == 0  # each block's part has whole swizzles
            and 16 * self.held_boxes <= self._spare_registers
            and 2 <= self.stages <= 32
            and self.swapped <= 1
            and self.split_in_cluster <= self._can_split_in_cluster(dtype)
        )

    def shared_bytes(self, dtype: DType) -> int:
        return self.stages * self._stage_bytes(self.tile_n) + self._staging_bytes

    @property
    def _staging_bytes(self) -> int:
        return self._summing_threads // 32 * self.store_buffers * 16 * 128

    def _stage_bytes(self, b_rows: int) -> int:
        """With its two barriers."""
        return (self.tile_m + b_rows) * 128 + 16

    def _ring(self, case: Gemm) -> tuple[int, int]:
        """Its stages, and the bytes of each."""
        nbytes = self._stage_bytes(max(self.tile_n, self._inputs(case)[1].loaded_rows))
        return min(self.stages, (_SHARED_BYTES - self._staging_bytes) // nbytes), nbytes

    def variants(self, dtype: DType, shared_bytes: int) -> Iterator[Self]:
        tiles = [(m, n) for m, widest in _WIDEST.items() for n in range(widest, 0, -16)]
        for swapped, (m, n), (along_m, along_n) in itertools.product((0, 1), tiles, _CLUSTERS):
            variant = replace(
                self, swapped=swapped, tile_m=m, tile_n=n, cluster_m=along_m, cluster_n=along_n
            )
            if m == 192:  # a second buffer for each of its twelve warps would cost a stage
                variant = replace(variant, store_buffers=1)
            # A second panel or a third consumer leaves room for one box fewer.
            held_boxes = min(self.held_boxes, variant._spare_registers // 16 - (m > 128))
            stages = (shared_bytes - variant._staging_bytes) // variant._stage_bytes(n)
            yield replace(variant, held_boxes=held_boxes, stages=min(stages, _MOST_STAGES))

    def candidates(self, case: Gemm, units: int, shared_bytes: int) -> Iterator[Self]:
        """Boxes are held only where there is a next tile, long enough to store them during.

        The ring holds no more than a tile's K. On an H100, 2048x2048x128 in a batch of 64 is a
        sixth slower when a second tile's loads are under way.
        """
        slices = self._slices(case)
        for config in super().candidates(case, units, shared_bytes):
            suits = config.has_registers_for(case) and config._fills_clusters(case, units)
            if not suits and config != self:
                continue
            holds = slices >= 2 * self.held_boxes and config._tasks(case) > units
            stages = min(config.stages, max(2, slices))
            fitted = replace(config, held_boxes=config.held_boxes * holds, stages=stages)
            yield fitted
            if fitted._can_split_in_cluster(case.dtype):
                in_cluster = replace(fitted, split_in_cluster=1)
                if in_cluster._fills_clusters(case, units):
                    yield in_cluster

    def has_registers_for(self, case: Gemm) -> bool:
        """With edges or C, the tall tiles and the largest split ones would spill."""
        is_tight = self.tile_m > 128 or (self.splits > 1 and self._spare_registers < 104)
        return not is_tight or _has_plain_output(case)

    def _fills_clusters(self, case: Gemm, units: int) -> bool:
        """Whether each block of one has a task of its own, and all run at once where they must.

        A second wave is foreseen only for single blocks, and pairs that share an operand.
        """
        a, b = self._inputs(case)
        blocks = self._cluster_blocks(case)
        is_persistent = blocks <= 2 and not self.split_in_cluster
        fits = is_persistent or self._tasks(case) <= units - _lost_units(blocks)
        return fits and a.tiles >= b.blocks and b.tiles >= a.blocks

    def _starts_early(self, case: Gemm) -> bool:
        return case.flops * case.dtype.bits / 16 < _EARLY_START_OPERATIONS[self._cluster_tiles > 1]

    def tiling(self, case: Gemm) -> Tiling:
        a, b = self._inputs(case)
        is_in_order = self._cluster_blocks(case) == 1 and not self._starts_early(case)
        both = a.requests(b, is_in_order), b.requests(a, is_in_order)
        requests = Requests(*map(operator.add, *both))
        if self.split_in_cluster and self._cluster_tiles == 1:
            requests = requests._replace(unmerged=requests.rows - requests.unshared)
        return Tiling(
            sums=self.tile_m * self.tile_n,
            read_rows=self.tile_m // 64 * (64 + self.tile_n),
            # TMA takes four times as long for a row of padding.
            loaded_rows=sum(each.loaded_rows + 3 * each.padding_rows for each in (a, b)),
            requests=requests,
            k_bytes_ahead=128 * (self._ring(case)[0] - 1),
            is_in_cluster=self._cluster_tiles > 1,
            has_narrow_stores=bool(self.swapped or self.tile_n * case.out_dtype.bits % 1024),
        )

    def work(self, case: Gemm) -> Work:
        if not self.split_in_cluster:
            return super().work(case)
        lost_units = _lost_units(self._cluster_blocks(case))
        return super().work(case)._replace(is_split_in_cluster=True, lost_units=lost_units)

    def partial_sums_bytes(self, case: Gemm) -> int:
        return 0 if self.split_in_cluster else super().partial_sums_bytes(case)

    def _inputs(self, case: Gemm) -> tuple[Input, Input]:
        """The instruction's A and B."""
        operands, layout = case.operands, case.layout
        a, b = ("a", operands["a"], layout.a_is_k_major), ("b", operands["b"], layout.b_is_k_major)
        first, second = (a, b) if self.swapped else (b, a)
        return (
            Input(*first, self.tile_m, self.cluster_n),
            Input(*second, self.tile_n, self.cluster_m),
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
        return super()._tiles(case) * self._cluster_tiles

    def defines(self, case: Gemm) -> Defines:
        defines, d = super().defines(case), case.operands["d"]
        defines["USE_ALPHA"] = int(case.alpha != 1)
        del defines["SPLIT_IN_CLUSTER"]
        defines["CLUSTER_K"] = self._cluster_k(case)
        defines["STAGES"], _ = self._ring(case)
        # An output that is most of the traffic would push the inputs out of L2.
        defines["EVICT_OUTPUT"] = int(d.nbytes > 0.75 * case.footprint)
        if self.swapped:
            defines["A_K_MAJOR"], defines["B_K_MAJOR"] = defines["B_K_MAJOR"], defines["A_K_MAJOR"]
        if _has_plain_output(case):
            defines["RAGGED"] = 0
        return defines

    def launch(self, case: Gemm, at: Addresses, scalars: Scalars, units: int) -> Launch:
        operands, cluster = case.operands, self._cluster_blocks(case)
        # No more clusters than it takes to finish in the fewest waves. Equal waves stay in step,
        # and so share more of their operands in L2.
        tasks = self._tasks(case) // cluster
        waves = 1 if self.split_in_cluster else ceil_div(tasks, max(1, units // cluster))
        clusters = ceil_div(tasks, waves)
        depth, columns = 1024 // case.dtype.bits, self._box_columns(case)
        maps = [tensor_map(i.operand, at[i.name], depth, i.box_rows) for i in self._inputs(case)]
        box = (16, columns) if self.swapped else (columns, 16)
        return Launch(
            blocks=clusters * cluster,
            threads=self._threads,
            shared_bytes=math.prod(self._ring(case)) + self._staging_bytes,
            arguments=(
                *maps,
                tensor_map(operands["d"], at["d"], *box),
                *self._arguments(case, at, scalars),
                LAUNCH_NUMBER,
            ),
            starts_early=self._starts_early(case),
        )
