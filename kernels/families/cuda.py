"""The GEMM families that every NVIDIA GPU can run, whose sources are in kernels/cuda."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

from fleetbench.kernels.families.base import Addresses, Defines
from fleetbench.kernels.families.gemm import SPLITS_TO_TUNE, TILES, GemmConfig
from fleetbench.kernels.families.matrix import SMALL_TILES, tiling_by_warps
from fleetbench.kernels.families.matrix_estimate import MatrixCosts, Tiling
from fleetbench.kernels.families.vector import EXTENTS, VectorGemmConfig
from fleetbench.kernels.launch import Launch
from fleetbench.schemas.dtypes import DType
from fleetbench.schemas.operands import Scalars
from fleetbench.schemas.ops.gemm import Gemm

# The bytes of K in a slice, and the stages, deepest first. Under three stages, no load is ahead.
_RINGS = ((256, 4), (128, 6), (128, 4), (128, 3), (64, 4), (64, 3))
# The rows and columns of a tile and of a thread's block, tile_k, teams and blocks_per_unit.
_VECTOR_TILES = {
    DType.FP32: (
        (128, 64, 8, 8, 16, 1, 2),
        (64, 128, 8, 8, 16, 1, 2),
        (128, 64, 8, 8, 8, 1, 3),
        (32, 256, 8, 8, 16, 1, 2),
        (64, 64, 8, 8, 16, 2, 3),
        (64, 64, 8, 4, 16, 1, 3),
        (128, 32, 8, 4, 16, 1, 3),
        (32, 64, 8, 8, 32, 4, 2),
        (32, 64, 8, 4, 32, 2, 3),
        (64, 32, 4, 4, 32, 1, 4),
        (32, 32, 4, 4, 32, 2, 4),
        (16, 64, 4, 4, 32, 2, 4),
        (64, 16, 4, 4, 32, 2, 4),
        (16, 32, 4, 4, 64, 4, 4),
        (32, 16, 4, 4, 64, 4, 4),
        (16, 16, 4, 4, 128, 16, 2),
        (16, 16, 4, 4, 16, 2, 16),
        (8, 64, 4, 4, 64, 4, 3),
        (64, 8, 4, 4, 64, 4, 3),
        (8, 32, 4, 4, 128, 8, 2),
        (8, 16, 4, 4, 256, 32, 2),
        (8, 8, 4, 4, 256, 64, 2),
        (8, 8, 4, 4, 16, 8, 16),
        (4, 16, 4, 4, 256, 64, 2),
        (16, 4, 4, 4, 256, 64, 2),
        (4, 8, 4, 4, 512, 128, 2),
        (8, 4, 4, 4, 512, 128, 2),
    ),
    DType.FP64: (
        (32, 64, 4, 4, 16, 1, 3),
        (64, 32, 4, 4, 16, 1, 3),
        (16, 32, 4, 4, 32, 4, 3),
        (32, 16, 4, 4, 32, 4, 3),
        (8, 64, 4, 4, 32, 4, 2),
        (8, 32, 2, 4, 64, 8, 2),
        (4, 32, 2, 2, 64, 4, 3),
        (32, 4, 2, 2, 64, 4, 3),
        (4, 8, 2, 2, 256, 32, 2),
        (8, 8, 2, 2, 8, 2, 16),
    ),
    DType.FP16: (
        (64, 64, 8, 8, 32, 2, 2),
        (32, 64, 8, 8, 32, 4, 2),
        (16, 64, 8, 8, 64, 8, 2),
        (64, 16, 8, 8, 64, 8, 2),
        (16, 16, 8, 8, 128, 32, 2),
    ),
}


@dataclass(frozen=True)
class _CudaGemm(GemmConfig):
    reads_source_arch = True


@dataclass(frozen=True)
class Mma(_CudaGemm):
    family = "gemm_mma"
    choices: ClassVar = TILES | {
        "k_bytes": (64, 128),
        "warps_m": (2, 4),
        "warps_n": (2, 4),
        "stages": (3, 4, 5),
        "splits": SPLITS_TO_TUNE,
    }
    costs = MatrixCosts

    k_bytes: int
    warps_m: int
    warps_n: int
    stages: int

    @property
    def _threads(self) -> int:
        return 32 * self.warps_m * self.warps_n

    def _slice_bytes(self, dtype: DType) -> int:
        return self.k_bytes

    def is_valid(self, dtype: DType) -> bool:
        is_fp64 = dtype is DType.FP64
        registers = self.tile_m * self.tile_n // self._threads * (2 if is_fp64 else 1)
        return (
            {self.tile_m, self.tile_n} <= {16, 32, 64, 128, 256}
            and {self.warps_m, self.warps_n} <= {1, 2, 4}
            and min(self.tile_m // self.warps_m, self.tile_n // self.warps_n) >= 16
            and self.k_bytes in ((128,) if is_fp64 else (64, 128, 256))
            and 128 <= self._threads <= min(self.tile_m, self.tile_n) * self.k_bytes // 16
            and registers <= (128 if self._threads <= 256 else 64)
            and self.stages >= 2
        )

    def shared_bytes(self, dtype: DType) -> int:
        return self.stages * (self.tile_m + self.tile_n) * self.k_bytes

    def variants(self, dtype: DType, shared_bytes: int) -> Iterator[Self]:
        """Blocks of four warps, each with the deepest ring for half of an SM and for all of it."""
        for m, n, warps_m, warps_n in ((128, 128, 2, 2), *SMALL_TILES):
            tile = replace(self, tile_m=m, tile_n=n, warps_m=warps_m, warps_n=warps_n)
            rings = [replace(tile, k_bytes=k_bytes, stages=stages) for k_bytes, stages in _RINGS]
            rings = [ring for ring in rings if ring.is_valid(dtype)]
            for most in (shared_bytes // 2, shared_bytes):
                yield from [ring for ring in rings if ring.shared_bytes(dtype) <= most][:1]

    def candidates(self, case: Gemm, units: int, shared_bytes: int) -> Iterator[Self]:
        """Small blocks share an SM if there are more of them than SMs."""
        for config in super().candidates(case, units, shared_bytes):
            can_share = config.shared_bytes(case.dtype) <= shared_bytes // 2
            if config == self or can_share or config._tasks(case) <= units:
                yield config

    def defines(self, case: Gemm) -> Defines:
        return super().defines(case) | {"USE_ALPHA": int(case.alpha != 1)}

    def tiling(self, case: Gemm) -> Tiling:
        tiling = tiling_by_warps(self, case, self.warps_m, self.warps_n)
        # One stage is being read, and another is requested piece by piece.
        return tiling._replace(k_bytes_ahead=(self.stages - 1.5) * self.k_bytes)


@dataclass(frozen=True)
class Vector(VectorGemmConfig, _CudaGemm):
    family = "gemm_vector"
    choices: ClassVar = TILES | {
        "tile_k": (8, 16, 32),
        "thread_m": (8, 16),
        "thread_n": (8, 16),
        "blocks_per_unit": (1, 2),
        "teams": (1, 2),
        "splits": SPLITS_TO_TUNE,
    }

    blocks_per_unit: int
    teams: int = field(default=1, kw_only=True)
    """Sets of threads that each cover the tile, and take turns along K."""

    @property
    def _threads(self) -> int:
        return self.teams * super()._threads

    @property
    def _blocks_a_unit(self) -> int:
        return self.blocks_per_unit

    def is_valid(self, dtype: DType) -> bool:
        run = 128 // dtype.bits
        registers = self._thread_sums * dtype.bits // 32
        down, across = self.tile_m // self.thread_m, self.tile_n // self.thread_n
        return (
            {self.tile_m, self.tile_n} <= EXTENTS
            and self.tile_k in {*EXTENTS, 512}
            and {self.thread_m, self.thread_n} <= {2, 4, 8, 16}
            and min(self.thread_m, self.thread_n, self.tile_k) >= run
            and min(down, across) >= 1
            and (down > 1 or across <= 16)
            and self.tile_k % (2 * self.teams) == 0
            and self._threads >= 32
            and self._threads <= min(1024, min(self.tile_m, self.tile_n) * self.tile_k // run)
            and 2 * registers <= min(256, 65536 // (self._threads * self.blocks_per_unit))
        )

    def shared_bytes(self, dtype: DType) -> int:
        """The four buffers with their gaps, whose place the teams' sums take in the end."""
        nbytes = self._slice_bytes(dtype)
        buffers = 2 * (self.tile_m + self.tile_n) * nbytes + 4 * max(128, nbytes)
        sums = self._threads * self._thread_sums * max(32, dtype.bits) // 8
        return max(buffers, sums) if self.teams > 1 else buffers

    def variants(self, dtype: DType, shared_bytes: int) -> Iterator[Self]:
        names = "tile_m", "tile_n", "thread_m", "thread_n", "tile_k", "teams", "blocks_per_unit"
        for values in _VECTOR_TILES[dtype]:
            yield replace(self, **dict(zip(names, values, strict=True)))

    def launch(self, case: Gemm, at: Addresses, scalars: Scalars, units: int) -> Launch:
        starts_early = self.tiling(case).can_start_early(self.work(case), units)
        return replace(super().launch(case, at, scalars, units), starts_early=starts_early)

    def lacks(self, case: Gemm) -> str | None:
        if case.out_dtype is not case.dtype:
            return f"the vector pipe gives {case.dtype} output only"
        return None
