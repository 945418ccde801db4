"""The GEMM families that every NVIDIA GPU can run, whose sources are in kernels/cuda."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from fleetbench.kernels.families.base import TILES, Defines, GemmConfig, VectorGemmConfig
from fleetbench.kernels.families.estimate import MMA_COSTS, Tiling
from fleetbench.kernels.families.matrix import SMALL_TILES, SPLITS_TO_TUNE, MatrixGemmConfig
from fleetbench.schemas.dtypes import DType
from fleetbench.schemas.ops.gemm import Gemm

# The bytes of K in a slice, and the stages, deepest first. Under three stages, no load is ahead.
_RINGS = ((256, 4), (128, 6), (128, 4), (128, 3), (64, 4), (64, 3))


@dataclass(frozen=True)
class _CudaGemm(GemmConfig):
    reads_source_arch = True


@dataclass(frozen=True)
class Mma(MatrixGemmConfig, _CudaGemm):
    family = "gemm_mma"
    choices: ClassVar = TILES | {
        "k_bytes": (64, 128),
        "warps_m": (2, 4),
        "warps_n": (2, 4),
        "stages": (3, 4, 5),
        "splits": SPLITS_TO_TUNE,
    }
    costs = MMA_COSTS

    k_bytes: int
    warps_m: int
    warps_n: int
    stages: int

    @property
    def _threads(self) -> int:
        return 32 * self.warps_m * self.warps_n

    @property
    def _slice_bytes(self) -> int:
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
        tiling = self._tiling_by_warps(case, self.warps_m, self.warps_n)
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
    }

    blocks_per_unit: int

    def is_valid(self, dtype: DType) -> bool:
        run = 128 // dtype.bits
        registers = self.thread_m * self.thread_n * dtype.bits // 32
        return (
            {self.tile_m, self.tile_n} <= {64, 128, 256}
            and {self.thread_m, self.thread_n} <= {8, 16}
            and self.tile_k in (8, 16, 32)
            and self.tile_n >= 8 * self.thread_n
            and max(self.tile_m, self.tile_n) // run <= self._threads
            and self._threads <= min(self.tile_m, self.tile_n) * self.tile_k // run
            and 2 * registers <= min(256, 65536 // (self._threads * self.blocks_per_unit))
        )

    def lacks(self, case: Gemm) -> str | None:
        if case.out_dtype is not case.dtype:
            return f"the vector pipe gives {case.dtype} output only"
        return None
