"""What mma.sync and WMMA share: a block's warps each read their own rows of both operands."""

from fleetbench.kernels.families.estimate import CACHE_LINE
from fleetbench.kernels.families.gemm import GemmConfig
from fleetbench.kernels.families.matrix_estimate import Requests, Tiling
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


def tiling_by_warps(config: GemmConfig, case: Gemm, warps_m: int, warps_n: int) -> Tiling:
    operands, (m, n, _) = case.operands, case.size
    rows = {"b": min(config.tile_m, n), "a": min(config.tile_n, m)}
    unaligned = (rows[name] for name in rows if operands[name].pitch % CACHE_LINE)
    return Tiling(
        sums=config.tile_m * config.tile_n,
        read_rows=config.tile_m * warps_n + config.tile_n * warps_m,
        loaded_rows=config.tile_m + config.tile_n,
        requests=Requests(sum(rows.values()), unaligned=sum(unaligned)),
        blocks_a_unit=2 if warps_m * warps_n == 4 else 1,
    )
