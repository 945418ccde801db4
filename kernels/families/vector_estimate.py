"""Roughly how many cycles a configuration of the vector pipe takes on a shape.

One warp cannot keep its scheduler busy, so what counts here is how many share an SM.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from fleetbench.kernels.families.estimate import Costs, Work, slowest
from fleetbench.schemas.operands import ceil_div

_SCHEDULERS = 4  # in an SM, and in AMD's WGP


class Tiling(NamedTuple):
    """What a block does for each byte of K. A row is one of either operand."""

    sums: int
    read_rows: int
    """From shared memory, by all threads together."""
    loaded_rows: int
    requested_rows: int
    """Those that lie inside the matrices."""
    lines: float
    """Of the cache, that its loads touch."""
    shortness: float
    """How many times over the larger operand's pieces fit in a line, less one."""
    slice_bytes: int
    warps: int
    blocks_a_unit: int
    teams: int
    thread_sums: int

    def can_start_early(self, work: Work, units: int) -> bool:
        """Only if two launches fit side by side. Else the second crowds the SMs that end first."""
        return 2 * work.tasks <= units * self.blocks_a_unit


@dataclass(frozen=True)
class VectorCosts(Costs[Tiling]):
    """Products, rows and lines are for a byte of K, as `Tiling` counts."""

    product: float
    read_row: float
    loaded_row: float
    line: float
    warp_slice: float
    """What else a warp issues for each slice."""
    lone_warp: float
    """A factor: how much longer a warp takes for a slice than its instructions take to issue."""
    barrier: float
    shared_row: float
    """Of shared memory's time, where `read_row` is of the schedulers'."""
    load_latency: float
    request: float
    """For a row, of L2's time."""
    task: float
    stored_sum: float
    start: float
    late_start: float
    """If it cannot start during the launch before."""
    team: float
    """For each doubling of the teams, and every 16 sums of a thread."""
    split: float
    written_sum: float
    """As a partial sum."""
    part: float
    """Of a split K, for every 16 sums of the thread that awaits it."""
    partial_sum: float
    memory_byte: float
    short_row: float
    """A factor: what memory loses for each unit of `shortness`."""

    def burst_cycles(self, tiling: Tiling, work: Work, units: int) -> float:
        tasks = ceil_div(work.tasks, units)  # of the busiest SM
        busy_share = work.tasks / tasks / units
        rounds, rest = divmod(tasks, tiling.blocks_a_unit)
        summing = rounds * self._round(tiling, work, tiling.blocks_a_unit, busy_share)
        summing += self._round(tiling, work, rest, busy_share) if rest else 0
        memory_byte = self.memory_byte * (1 + self.short_row * tiling.shortness)
        memory = memory_byte * work.memory_bytes / units
        start = self.start + self.late_start * (not tiling.can_start_early(work, units))
        return start + slowest(summing, memory, power=4) + self._adding_up(tiling, work)

    def _round(self, tiling: Tiling, work: Work, blocks: int, busy_share: float) -> float:
        """In which so many blocks share an SM."""
        a_byte = self.product * tiling.sums + self.read_row * tiling.read_rows
        a_byte += self.loaded_row * tiling.loaded_rows + self.line * tiling.lines
        a_warp = _SCHEDULERS * a_byte * tiling.slice_bytes / tiling.warps + self.warp_slice
        nbytes = blocks * tiling.slice_bytes
        a_slice = slowest(
            a_warp * ceil_div(blocks * tiling.warps, _SCHEDULERS),
            a_warp * self.lone_warp + self.barrier,
            self.shared_row * tiling.read_rows * nbytes,
            self.request * tiling.requested_rows * nbytes * busy_share,
            self.load_latency,
            power=4,
        )
        a_sum = self.stored_sum if work.parts == 1 else self.written_sum
        storing = blocks * a_sum * tiling.sums * tiling.teams
        return self.task + work.task_k_bytes / tiling.slice_bytes * a_slice + storing

    def _adding_up(self, tiling: Tiling, work: Work) -> float:
        """The sums of the teams, and then of the parts."""
        sixteens = tiling.thread_sums / 16
        a_part = self.part * sixteens + self.partial_sum * tiling.sums
        parts = self.split + work.parts * a_part if work.parts > 1 else 0
        return self.team * math.log2(tiling.teams) * sixteens + parts
