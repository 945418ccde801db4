"""The GEMM families of AMD GPUs, whose sources are in kernels/hip."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from fleetbench.kernels.families.base import Defines
from fleetbench.kernels.families.gemm import SPLITS_TO_TUNE, TILES, GemmConfig
from fleetbench.kernels.families.matrix import SMALL_TILES, tiling_by_warps
from fleetbench.kernels.families.matrix_estimate import MatrixCosts, Tiling
from fleetbench.kernels.families.vector import EXTENTS, VectorGemmConfig
from fleetbench.schemas.dtypes import DType
from fleetbench.schemas.ops.gemm import Gemm

_MOST_THREADS = 2**32 - 1  # in a grid
# A block's threads span at most 256 rows, so with a shorter pitch their offsets fit in 32 bits.
_LONG_PITCH = 2**24
# Of a thread's 256 registers, what sums, operands and slices in flight may take together.
_DATA_REGISTERS = 200
# Rows and columns of a tile and of a thread's block, and the bytes of K in a slice.
_VALU_TILES = (
    (128, 128, 8, 8, 64),
    (64, 128, 8, 8, 64),
    (128, 64, 8, 8, 64),
    (64, 64, 8, 4, 64),
    (32, 128, 8, 4, 64),
    (128, 32, 8, 4, 64),
    (32, 32, 4, 4, 128),
    (16, 64, 4, 4, 128),
    (64, 16, 4, 4, 128),
    (8, 128, 4, 4, 64),
    (128, 8, 4, 4, 64),
)


@dataclass(frozen=True)
class _HipGemm(GemmConfig):
    declares_shared = True  # so that the compiler knows how many waves will fit

    def lacks(self, case: Gemm) -> str | None:
        if (tiles := self._tasks(case)) * self._threads > _MOST_THREADS:
            return f"{tiles:,} tiles are more than HIP can launch at once; choose a smaller batch"
        return super().lacks(case)

    def defines(self, case: Gemm) -> Defines:
        defines, operands = super().defines(case), case.operands
        if max(operands["a"].pitch, operands["b"].pitch) >= _LONG_PITCH:
            defines["RAGGED"] = 1
        return defines

    def _has_listed(self, *names: str) -> bool:
        return all(getattr(self, name) in self.choices[name] for name in names)


@dataclass(frozen=True)
class Wmma(_HipGemm):
    family = "gemm_wmma"
    choices: ClassVar = TILES | {
        "k_bytes": (32, 64, 128),
        "waves_m": (1, 2, 4),
        "waves_n": (1, 2, 4),
        "splits": SPLITS_TO_TUNE,
    }
    costs = MatrixCosts

    k_bytes: int
    waves_m: int
    waves_n: int

    @property
    def _threads(self) -> int:
        return 32 * self.waves_m * self.waves_n

    def _slice_bytes(self, dtype: DType) -> int:
        return self.k_bytes

    def is_valid(self, dtype: DType) -> bool:
        has_tiles = {self.tile_m, self.tile_n} <= {16, 32, 64, 128, 256}
        if not (has_tiles and self._has_listed("k_bytes", "waves_m", "waves_n")):
            return False
        wave_m, wave_n = self.tile_m // self.waves_m, self.tile_n // self.waves_n
        in_flight = (self.tile_m + self.tile_n) * self.k_bytes // 4 // self._threads
        # A 16-bit operand may need transposing, which takes chunks in pairs, 64 rows at a time.
        fewest_threads = 2 * self.k_bytes if dtype.bits == 16 else 64
        return (
            self._threads >= fewest_threads
            and min(wave_m, wave_n) >= 16
            and wave_m * wave_n // 32 + (wave_m + wave_n) // 4 + in_flight <= _DATA_REGISTERS
        )

    def shared_bytes(self, dtype: DType) -> int:
        return 2 * ((self.tile_m + self.tile_n) * 9 // 8 * self.k_bytes + 2 * 128)

    def variants(self, dtype: DType, shared_bytes: int) -> Iterator[Self]:
        for m, n, waves_m, waves_n in SMALL_TILES:
            yield replace(self, tile_m=m, tile_n=n, waves_m=waves_m, waves_n=waves_n)

    def tiling(self, case: Gemm) -> Tiling:
        return tiling_by_warps(self, case, self.waves_m, self.waves_n)


@dataclass(frozen=True)
class Valu(VectorGemmConfig, _HipGemm):
    family = "gemm_valu"
    choices: ClassVar = TILES | {
        "tile_k": (8, 16, 32),
        "thread_m": (4, 8, 16),
        "thread_n": (4, 8, 16),
        "splits": SPLITS_TO_TUNE,
    }

    def is_valid(self, dtype: DType) -> bool:
        has_tiles = {self.tile_m, self.tile_n} <= EXTENTS
        if not (has_tiles and self._has_listed("tile_k", "thread_m", "thread_n")):
            return False
        run = 128 // dtype.bits
        in_flight = (self.tile_m + self.tile_n) * self.tile_k // self._threads
        elements = self.thread_m * self.thread_n + self.thread_m + self.thread_n + in_flight
        return (
            max(64, self.tile_m // run, self.tile_n // run) <= self._threads <= 512
            and elements * dtype.bits // 32 <= _DATA_REGISTERS
        )

    @property
    def _blocks_a_unit(self) -> int:
        """Eight waves on each of a WGP's four schedulers, which Navi4's registers allow."""
        return 1024 // self._threads

    def variants(self, dtype: DType, shared_bytes: int) -> Iterator[Self]:
        for m, n, thread_m, thread_n, k_bytes in _VALU_TILES:
            tile = replace(self, tile_m=m, tile_n=n, thread_m=thread_m, thread_n=thread_n)
            yield replace(tile, tile_k=k_bytes * 8 // dtype.bits)
