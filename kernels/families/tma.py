"""How Hopper's copy engine, TMA, moves the operands of gemm_wgmma.cu."""

import math
from typing import NamedTuple

from fleetbench.kernels.families.estimate import CACHE_LINE, SECTOR
from fleetbench.kernels.families.matrix_estimate import Requests
from fleetbench.kernels.launch import TensorMap
from fleetbench.schemas.operands import Operand, ceil_div


class Input(NamedTuple):
    """An operand, as a block loads a slice of it."""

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
    def tiles(self) -> int:
        return ceil_div(self.operand.rows if self.is_k_major else self.operand.columns, self.tile)

    def requests(self, other: "Input", is_in_order: bool) -> Requests:
        """`is_in_order` says that consecutive blocks run on neighbouring SMs."""
        rows, is_plain = self.loaded_rows / self.blocks, self.blocks == 1
        starts_inside_a_line = not self.is_k_major and self.tile % 64 and self.tiles > 1
        unaligned = rows * bool(self.operand.pitch % CACHE_LINE or starts_inside_a_line)
        # In the order of `tile_at`, it is the case's A that consecutive tiles share.
        with_next_tile = rows * (self.name == "a") * (1 - 1 / other.tiles)
        return Requests(
            rows,
            paired=with_next_tile * is_in_order,
            multicast=rows * (not is_plain),
            unshared=rows * is_plain / other.tiles,
            unaligned=unaligned,
            contended=unaligned * is_plain / self.tiles,
            off_sector=rows * is_plain * bool(self.operand.pitch % SECTOR),
            unpaired=with_next_tile * (other.blocks > 1),
            crowded=rows * is_plain * max(0, math.log2(CACHE_LINE / self.operand.pitch)),
            across_k=rows * (not self.is_k_major),
        )

    @property
    def box_rows(self) -> int:
        return (self.loaded_rows if self.is_k_major else 64) // self.blocks


def tensor_map(operand: Operand, address: int, box_columns: int, box_rows: int) -> TensorMap:
    return TensorMap(
        address,
        operand.dtype.bits // 8,
        sizes=(operand.columns, operand.rows, operand.batch),
        strides=(operand.pitch, operand.rows * operand.pitch),
        box=(box_columns, box_rows, 1),
    )
