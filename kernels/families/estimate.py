"""Roughly how many cycles a configuration takes on a shape. It serves only to rank them.

The costs were fitted, by least squares, to short timings on an H100: 4,600 of wgmma's
configurations and 600 of mma.sync's, mostly on drawn shapes. Those of a split within a cluster were
fitted to 300 more, and then raised, so that it is chosen only where it gains clearly.
"""

import math
from typing import NamedTuple

from fleetbench.schemas.operands import ceil_div

CACHE_LINE, SECTOR = 128, 32  # bytes


class Requests(NamedTuple):
    """The rows of its operands that a block asks L2 for.

    Plain requests for one line are merged on their way from the SMs, unless they are unaligned.
    Multicast ones never are. That is inferred from timings.
    """

    rows: float
    paired: float = 0
    """Those that a block on a neighbouring SM makes too, which costs less."""
    multicast: float = 0
    unshared: float = 0
    """The plain ones, over the number of blocks that make the same request."""
    unaligned: float = 0
    """Those that straddle lines."""
    contended: float = 0
    """The unaligned plain ones, times the share of blocks that make the same request."""
    off_sector: float = 0
    """The plain ones that even straddle sectors."""
    unpaired: float = 0
    """Those that would be paired, were that SM not in the block's own cluster."""
    crowded: float = 0
    """The plain ones so short that several lie in one line, times the logarithm of how many."""
    across_k: float = 0
    """Those of an operand that is not K-major."""


class Tiling(NamedTuple):
    """What a block does for each byte of K. A row is one of either operand."""

    sums: int
    read_rows: int
    """From shared memory."""
    loaded_rows: int
    """Into shared memory."""
    requests: Requests
    k_bytes_ahead: float = math.inf
    """How far its loads may run ahead of its products."""
    blocks_a_unit: int = 1
    is_in_cluster: bool = False
    has_narrow_stores: bool = False


class Work(NamedTuple):
    tasks: int
    task_k_bytes: int
    parts: int
    """Of K."""
    memory_bytes: int
    is_split_in_cluster: bool = False
    lost_units: int = 0
    """To clusters that split K, as their size does not divide every group of SMs."""


class Costs(NamedTuple):
    """Cycles of one SM. Products, rows and `least` are for a byte of K, as `Tiling` counts."""

    product: float
    read_row: float
    requests: Requests
    least: float
    load_latency: float
    task: float
    stored_sum: float
    split: float
    partial_sum: float
    memory_byte: float
    loaded_row: float = 0
    narrowly_stored_sum: float = 0
    cluster_latency: float = 0
    cluster_start: float = 0
    start: float = 0
    """If it takes over half of the SMs. Otherwise, this is spent during the launch before."""
    cluster_split: float = 0
    remote_sum: float = 0
    """One that is read from another block's shared memory."""
    crowded_start: float = 0
    """If large clusters take over half of the SMs that they can, so that the next must wait."""


WGMMA_COSTS = Costs(
    product=1 / 4250,
    read_row=1 / 115,
    loaded_row=1 / 108,
    requests=Requests(
        rows=1 / 66,
        paired=-1 / 202,
        multicast=1 / 58,
        unshared=1 / 44,
        unaligned=1 / 173,
        contended=1 / 75,
        off_sector=1 / 102,
        unpaired=1 / 282,
        crowded=1 / 107,
        across_k=1 / 531,
    ),
    least=1.68,
    load_latency=1200,
    cluster_latency=750,
    task=282,
    stored_sum=0.0861,
    narrowly_stored_sum=1 / 43,
    split=2500,
    partial_sum=0.0569,
    cluster_split=1300,
    remote_sum=0.6,
    crowded_start=2000,
    cluster_start=197,
    start=1000,
    memory_byte=0.0719,
)
MMA_COSTS = Costs(
    product=1 / 2040,
    read_row=1 / 107,
    requests=Requests(rows=1 / 56, unaligned=1 / 100),
    least=2.56,
    load_latency=1100,
    task=700,
    stored_sum=0.15,
    split=3100,
    partial_sum=0.0961,
    memory_byte=0.073,
)

# At the power limit a card's pace follows the energy spent, and idle SMs cost little. These are
# what a cycle of products and an unpaired row are worth there, from 70 sustained timings.
_PRODUCT_ENERGY, _UNPAIRED_ENERGY = 1.1, 0.003


def cycles(costs: Costs, tiling: Tiling, work: Work, units: int) -> float:
    products = _PRODUCT_ENERGY * costs.product * tiling.sums
    loads = _UNPAIRED_ENERGY * tiling.requests.unpaired
    energy = work.tasks * work.task_k_bytes * (products + loads)
    return _slowest(burst_cycles(costs, tiling, work, units), energy / units, power=3)


def burst_cycles(costs: Costs, tiling: Tiling, work: Work, units: int) -> float:
    """Below the power limit."""
    waves = ceil_div(work.tasks, units)
    at_once = min(waves, tiling.blocks_a_unit)
    busy_share = work.tasks / waves / units
    latency = costs.load_latency + costs.cluster_latency * tiling.is_in_cluster
    summing = work.task_k_bytes * _slowest(
        costs.product * tiling.sums,
        costs.read_row * tiling.read_rows,
        costs.loaded_row * tiling.loaded_rows,
        _in_l2(costs, tiling) * busy_share,
        costs.least / at_once,
        latency / tiling.k_bytes_ahead / at_once,
    )
    ending = (costs.stored_sum + costs.narrowly_stored_sum * tiling.has_narrow_stores) * tiling.sums
    ending += _adding_parts(costs, tiling, work)
    between = (waves - 1) * (costs.task + ending) / at_once
    # Fewer blocks keep fewer loads in flight, and lie unevenly over the card.
    memory = costs.memory_byte * work.memory_bytes / units / float(busy_share**0.1)
    start = costs.start * (busy_share > 0.5) + costs.cluster_start * tiling.is_in_cluster
    if work.lost_units and 2 * work.tasks > units - work.lost_units:
        start += costs.crowded_start
    return start + costs.task + ending + _slowest(waves * summing + between, memory)


def _adding_parts(costs: Costs, tiling: Tiling, work: Work) -> float:
    if work.parts == 1:
        return 0
    if work.is_split_in_cluster:
        return costs.cluster_split + costs.remote_sum * tiling.sums * (1 - 1 / work.parts)
    # A warp writes its sums, awaits that, and may then read every part's.
    return costs.split + costs.partial_sum * tiling.sums * (4 + work.parts)


def _in_l2(costs: Costs, tiling: Tiling) -> float:
    return sum(cost * rows for cost, rows in zip(costs.requests, tiling.requests, strict=True))


def _slowest(*times: float, power: int = 6) -> float:
    """Steps that overlap take as long as the slowest, and a little more where others come near."""
    return float(sum(time**power for time in times) ** (1 / power))
