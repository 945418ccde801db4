"""Roughly how many cycles a configuration takes on a shape. It serves only to rank them.

The costs were fitted, by least squares, to about 1,700 timings of configurations on 100 shapes on
an H200. That of memory was then scaled to an H100's.
"""

from typing import NamedTuple

from fleetbench.schemas.operands import ceil_div


class Tiling(NamedTuple):
    """What a block does for each byte of K. A row is one of either operand."""

    sums: int
    read_rows: int
    """From shared memory."""
    loaded_rows: int
    """Into shared memory."""
    requested_rows: float
    """From L2, which is fewer where a cluster shares them."""
    unaligned_rows: float
    """Those requested that straddle lines of the cache."""
    contended_rows: float = 0
    """Those requested that share their lines with what other blocks request at the same time."""
    blocks_a_unit: int = 1
    is_in_cluster: bool = False
    is_transposed: bool = False


class Work(NamedTuple):
    tasks: int
    task_k_bytes: int
    parts: int
    """Of K."""
    memory_bytes: int


class Costs(NamedTuple):
    """Cycles of one SM. Up to `latency` they are for a byte of K, as `Tiling` counts."""

    product: float
    read_row: float
    loaded_row: float
    unaligned_row: float
    requested_row: float
    contended_row: float
    latency: float
    task: float
    stored_sum: float
    transposed_sum: float
    split: float
    partial_sum: float
    cluster: float
    start: float
    """If the launch fills the card. Otherwise, part of it is spent during the launch before."""
    memory_byte: float


WGMMA_COSTS = Costs(
    product=1 / 4200,
    read_row=1 / 158,
    loaded_row=1 / 89,
    unaligned_row=1 / 126,
    requested_row=1 / 96,
    contended_row=1 / 49,
    latency=1.57,
    task=2000,
    stored_sum=0.05,
    transposed_sum=0.03,
    split=1700,
    partial_sum=0.064,
    cluster=490,
    start=3100,
    memory_byte=1 / 13.7,
)
MMA_COSTS = WGMMA_COSTS._replace(
    product=1 / 2200, read_row=1 / 112, loaded_row=1 / 63, latency=3.2, stored_sum=0.3
)

# At the power limit a card's pace follows the energy spent, and idle SMs cost little. These are the
# cycles that the energy of each step is worth. They are guesses, scaled to the rate at 8192³.
_PRODUCT_ENERGY, _READ_ENERGY, _REQUEST_ENERGY, _MEMORY_ENERGY = 0.96, 0.002, 0.005, 0.25


def cycles(costs: Costs, tiling: Tiling, work: Work, units: int) -> float:
    products = _PRODUCT_ENERGY * costs.product * tiling.sums
    moves = _READ_ENERGY * tiling.read_rows + _REQUEST_ENERGY * tiling.requested_rows
    energy = work.tasks * work.task_k_bytes * (products + moves)
    energy += _MEMORY_ENERGY * costs.memory_byte * work.memory_bytes
    return _slowest(burst_cycles(costs, tiling, work, units), energy / units)


def burst_cycles(costs: Costs, tiling: Tiling, work: Work, units: int) -> float:
    """Below the power limit."""
    waves, slots = ceil_div(work.tasks, units), units * tiling.blocks_a_unit
    busy_share = work.tasks / ceil_div(work.tasks, slots) / slots
    in_l2 = (
        costs.requested_row * tiling.requested_rows + costs.contended_row * tiling.contended_rows
    )
    task = costs.task + work.task_k_bytes * _slowest(
        costs.product * tiling.sums,
        costs.read_row * tiling.read_rows,
        costs.loaded_row * tiling.loaded_rows + costs.unaligned_row * tiling.unaligned_rows,
        in_l2 * work.tasks / waves / units,
        costs.latency / min(waves, tiling.blocks_a_unit),
    )
    ending = (costs.stored_sum + costs.transposed_sum * tiling.is_transposed) * tiling.sums
    if work.parts > 1:  # a warp writes its sums, awaits that, and may then read every part's
        ending += costs.split + costs.partial_sum * tiling.sums * (4 + work.parts)
    # Fewer blocks keep fewer loads in flight, and lie unevenly over the card.
    memory = costs.memory_byte * work.memory_bytes / units / float(busy_share**0.25)
    start = costs.start * busy_share + costs.cluster * tiling.is_in_cluster
    return start + ending + _slowest(waves * (task + ending) - ending, memory)


def _slowest(*times: float) -> float:
    """Steps that overlap take as long as the slowest, and a little more where others come near."""
    return float(sum(time**4 for time in times) ** 0.25)
