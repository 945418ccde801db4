"""What the vector pipes of both vendors share: each thread sums a small block of the tile."""

from abc import abstractmethod
from dataclasses import dataclass

from fleetbench.kernels.families.estimate import CACHE_LINE
from fleetbench.kernels.families.gemm import GemmConfig
from fleetbench.kernels.families.vector_estimate import Tiling, VectorCosts
from fleetbench.schemas.dtypes import DType
from fleetbench.schemas.ops.gemm import Gemm

EXTENTS = {4, 8, 16, 32, 64, 128, 256}
"""Of a tile."""


@dataclass(frozen=True)
class VectorGemmConfig(GemmConfig):
    costs = VectorCosts
    most_split_waves = 8

    tile_k: int
    thread_m: int
    thread_n: int

    @property
    def _threads(self) -> int:
        return (self.tile_m // self.thread_m) * (self.tile_n // self.thread_n)

    @property
    def _thread_sums(self) -> int:
        return self.thread_m * self.thread_n

    @property
    def _stored_sums(self) -> int:
        """A warp holds a tile of under 32 threads several times over."""
        return max(self.tile_m * self.tile_n, 32 * self._thread_sums)

    def _slice_bytes(self, dtype: DType) -> int:
        return self.tile_k * dtype.bits // 8

    def shared_bytes(self, dtype: DType) -> int:
        return 2 * self.tile_k * ((self.tile_m + self.tile_n) * dtype.bits // 8 + 32)

    @property
    @abstractmethod
    def _blocks_a_unit(self) -> int:
        """That can share an SM."""

    def tiling(self, case: Gemm) -> Tiling:
        (m, n, _), layout = case.size, case.layout
        slice_bytes, sums = self._slice_bytes(case.dtype), self.tile_m * self.tile_n
        rows = {"b": min(self.tile_m, n), "a": min(self.tile_n, m)}
        # The bytes that a block takes from one row in memory, up to a line.
        pieces = {
            name: min(CACHE_LINE, slice_bytes if is_k_major else tile * case.dtype.bits // 8)
            for name, tile, is_k_major in (
                ("b", self.tile_m, layout.b_is_k_major),
                ("a", self.tile_n, layout.a_is_k_major),
            )
        }
        straddling = sum(rows[name] for name in rows if case.operands[name].pitch % pieces[name])
        return Tiling(
            sums=sums,
            read_rows=sums // self._thread_sums * (self.thread_m + self.thread_n),
            loaded_rows=self.tile_m + self.tile_n,
            requested_rows=sum(rows.values()),
            lines=sum(rows[name] / pieces[name] for name in rows) + straddling / CACHE_LINE,
            shortness=CACHE_LINE / pieces["a" if m > n else "b"] - 1,
            slice_bytes=slice_bytes,
            warps=self._threads // 32,
            blocks_a_unit=self._blocks_a_unit,
            teams=self._threads * self._thread_sums // sums,
            thread_sums=self._thread_sums,
        )
