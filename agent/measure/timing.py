"""Times launches with device events, keeping the queue fed throughout.

A rate is total work over total time. The median launch would hide the swings of a power-limited
clock, and throttled stretches are kept, since throttling is a fault to be found.

Python takes 6 to 20 µs to queue a launch, so short launches are replayed from a graph.
"""

import itertools
import statistics
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, NamedTuple

from fleetbench.agent.backends.base import Enqueue, Recorder, Session
from fleetbench.schemas.case import Case
from fleetbench.schemas.operands import ceil_div
from fleetbench.schemas.result import Rates

_BURST_S = 0.01  # ends before a power limit takes effect
_SLICE_S = 0.1
_MOST_TRACE_POINTS = 120
_SHORTEST_S = 1e-6  # the resolution of device events
_SHORT_LAUNCH_S = 5e-4  # for longer ones, a graph changes the rate by less than its noise
_GRAPH_S, _MOST_IN_A_GRAPH = 0.005, 2000

HostWork = Callable[[], Future[Any] | None]
"""Starts work on another thread, if there is any to do."""


class Slice(NamedTuple):
    launches: int
    seconds: float

    @property
    def per_second(self) -> float:
        return self.launches / self.seconds

    @classmethod
    def total(cls, slices: "Sequence[Slice]") -> "Slice":
        return cls(sum(s.launches for s in slices), sum(s.seconds for s in slices))


@dataclass(frozen=True)
class Timing:
    burst: Slice
    slices: Sequence[Slice]

    @property
    def sustained(self) -> Slice:
        return Slice.total(self.slices)

    @property
    def trace(self) -> list[float]:
        """Launches a second over time. Long runs have neighbouring slices merged."""
        step = ceil_div(len(self.slices), _MOST_TRACE_POINTS)
        starts = range(0, len(self.slices), step)
        return [Slice.total(self.slices[first : first + step]).per_second for first in starts]

    @property
    def spread_pct(self) -> float | None:
        rates = [part.per_second for part in self.slices]
        return 100 * statistics.stdev(rates) / statistics.mean(rates) if len(rates) > 1 else None


def rates_of(case: Case, timing: Timing, work: float | None = None) -> Rates:
    """`work` is that of one launch, where the case does not know it."""
    rates: dict[str, Any] = {
        "iterations": timing.sustained.launches,
        "window_s": timing.sustained.seconds,
    }
    if case.unit:
        work = work or case.work
        rates[case.unit.column] = work * timing.sustained.per_second
        rates["spread_pct"] = timing.spread_pct
        # Four digits: in full, the trace would be three quarters of a store.
        rates["rate_trace"] = tuple(float(f"{work * rate:.4g}") for rate in timing.trace)
        if "tflops" in rates:
            rates["burst_tflops"] = work * timing.burst.per_second
    return Rates(**rates)


class Stopwatch:
    """Cycles through `launches`, and times them."""

    def __init__(
        self, session: Session, launches: Sequence[Enqueue], record: Recorder = lambda _: None
    ) -> None:
        self._session, self._launches, self._record = session, launches, record
        self._turns = itertools.cycle(launches)
        self._per_second = 1.0
        self._replay: Enqueue | None = None
        self._step = 1
        """The launches in a graph, which are whole turns through the copies."""

    def time(
        self,
        warm_s: float,
        timed_s: float,
        iterations: int | None = None,
        on_window: Callable[[], object] = lambda: None,
        meanwhile: HostWork = lambda: None,
    ) -> Timing:
        """A burst from idle, `warm_s` of load, and then the window: `iterations` or `timed_s`.

        `on_window` is called as the window opens, and what it queues is not timed. The window
        begins with the first of the launches. `meanwhile` starts with the warm-up, which lasts
        until it is done, so that it cannot hold up the window's launches.
        """
        burst = self._burst()
        self._load(warm_s, None, drain=False, awaited=meanwhile())
        on_window()
        self._turns = itertools.cycle(self._launches)
        return Timing(burst, self._load(timed_s, iterations, drain=True))

    def _burst(self) -> Slice:
        self._finish(self._session.mark(), *self._enqueue(1))
        while self._lengthen_graph():
            self._finish(self._session.mark(), *self._enqueue(self._step))
        self._enqueue(self._step)  # so that the queue is not empty when the clock starts
        return self._finish(self._session.mark(), *self._enqueue(self._count_for(_BURST_S)))

    def _lengthen_graph(self) -> bool:
        """Records a graph, if launches are short and none is long enough.

        Early estimates include Python's time and any pause of the host, so the warm-up asks again.
        """
        if 1 / self._per_second > _SHORT_LAUNCH_S or self._step / self._per_second > _GRAPH_S / 2:
            return False
        wanted = min(round(_GRAPH_S * self._per_second), _MOST_IN_A_GRAPH)
        launches = [*self._launches] * ceil_div(wanted, len(self._launches))
        if len(launches) <= self._step or not (replay := self._record(launches)):
            return False
        self._replay, self._step = replay, len(launches)
        return True

    def _load(
        self,
        seconds: float,
        iterations: int | None,
        drain: bool,
        awaited: Future[Any] | None = None,
    ) -> list[Slice]:
        """Queues each slice before it waits for the one before, so the device never idles."""
        slices: list[Slice] = []
        queued, elapsed = 0, 0.0
        start, running = self._session.mark(), None
        while True:
            if not drain:
                self._lengthen_graph()
            count = self._count_for(min(_SLICE_S, seconds))
            count, end = self._enqueue(min(count, iterations - queued) if iterations else count)
            queued += count
            if running:
                slices.append(self._finish(*running))
                elapsed += slices[-1].seconds
            running, start = (start, count, end), end
            # Stop at the slice whose end lies nearest the time wanted.
            ends_at = elapsed + count / self._per_second
            is_due = queued == iterations if iterations else ends_at >= seconds - _SLICE_S / 2
            if is_due and (awaited is None or awaited.done()):
                return [*slices, self._finish(*running)] if drain else slices

    def _count_for(self, seconds: float) -> int:
        return self._step * max(1, round(seconds * self._per_second / self._step))

    def _enqueue(self, count: int) -> tuple[int, Any]:
        replays = [self._replay] * (count // self._step) if self._replay else []
        for work in *replays, *itertools.islice(self._turns, count - len(replays) * self._step):
            work()
        return count, self._session.mark()

    def _finish(self, start: Any, count: int, end: Any) -> Slice:
        done = Slice(count, max(self._session.seconds_between(start, end), _SHORTEST_S))
        self._per_second = done.per_second
        return done
