"""Roughly how many cycles a configuration of the matrix pipe takes on a shape."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from fleetbench.kernels.families.estimate import Costs, Work, slowest
from fleetbench.schemas.operands import ceil_div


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
    unmerged: float = 0
    """Those of a block whose whole cluster takes other parts of K, and so asks for other rows."""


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


# At the power limit a card's pace follows the energy spent, and idle SMs cost little. These are
# what a cycle of products and an unpaired row are worth there, from 70 sustained timings.
_PRODUCT_ENERGY, _UNPAIRED_ENERGY = 1.1, 0.003


@dataclass(frozen=True)
class MatrixCosts(Costs[Tiling]):
    """Products, rows and `least` are for a byte of K, as `Tiling` counts."""

    product: float
    read_row: float
    requests: Mapping[str, float]
    """By the fields of `Requests`."""
    least: float
    load_latency: float
    task: float
    stored_sum: float
    split: float
    partial_sum: float
    memory_byte: float
    part: float = 0
    """Of a split K, as the last warp awaits one after another."""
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

    def cycles(self, tiling: Tiling, work: Work, units: int) -> float:
        products = _PRODUCT_ENERGY * self.product * tiling.sums
        loads = _UNPAIRED_ENERGY * tiling.requests.unpaired
        energy = work.tasks * work.task_k_bytes * (products + loads)
        return slowest(self.burst_cycles(tiling, work, units), energy / units, power=3)

    def burst_cycles(self, tiling: Tiling, work: Work, units: int) -> float:
        waves = ceil_div(work.tasks, units)
        at_once = min(waves, tiling.blocks_a_unit)
        busy_share = work.tasks / waves / units
        latency = self.load_latency + self.cluster_latency * tiling.is_in_cluster
        in_l2 = sum(cost * getattr(tiling.requests, name) for name, cost in self.requests.items())
        summing = work.task_k_bytes * slowest(
            self.product * tiling.sums,
            self.read_row * tiling.read_rows,
            self.loaded_row * tiling.loaded_rows,
            in_l2 * busy_share,
            self.least / at_once,
            latency / tiling.k_bytes_ahead / at_once,
        )
        stored_sum = self.stored_sum + self.narrowly_stored_sum * tiling.has_narrow_stores
        ending = stored_sum * tiling.sums + self._adding_parts(tiling, work)
        between = (waves - 1) * (self.task + ending) / at_once
        # Fewer blocks keep fewer loads in flight, and lie unevenly over the card.
        memory = self.memory_byte * work.memory_bytes / units / float(busy_share**0.1)
        start = self.start * (busy_share > 0.5) + self.cluster_start * tiling.is_in_cluster
        if work.lost_units and 2 * work.tasks > units - work.lost_units:
            start += self.crowded_start
        return start + self.task + ending + slowest(waves * summing + between, memory)

    def _adding_parts(self, tiling: Tiling, work: Work) -> float:
        if work.parts == 1:
            return 0
        if work.is_split_in_cluster:
            return self.cluster_split + self.remote_sum * tiling.sums * (1 - 1 / work.parts)
        # A warp writes its sums, awaits that, and may then read every part's.
        moving = self.partial_sum * tiling.sums * (4 + work.parts)
        return self.split + self.part * work.parts + moving
