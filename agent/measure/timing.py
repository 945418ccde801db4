"""Times launches with device events, keeping the queue fed throughout.

A rate is total work over total time. The median launch would hide the swings of a power-limited
clock, and throttled stretches are kept, since throttling is a fault to be found.

Python takes 6 to 20 µs to queue a launch, so short launches are replayed from a graph.
"""

import itertools
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, NamedTuple

from fleetbench.agent.backends.base import Enqueue, Recorder, Session
from fleetbench.schemas.case import Case
from fleetbench.schemas.operands import ceil_div
from fleetbench.schemas.result import Rates

_BURST_S = 0.01  # ends before a power limit takes effect
_SLICE_S = 0.1
_WARM_SLICE_S = 0.05  # shorter, so that the warm-up ends soon after the host's work does
_MOST_TRACE_POINTS = 120
_SHORTEST_S = 1e-6  # the resolution of device events
_SHORT_LAUNCH_S = 5e-4  # for longer ones, a graph changes the rate by less than its noise
_GRAPH_S, _MOST_IN_A_GRAPH = 0.005, 2000

HostWork = Callable[[], Iterable[Future[Any] | None]]
"""Starts work on other threads, if there is any to do."""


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


class _Cycle:
    """Launches that are queued in turn, from a graph once it has one."""

    def __init__(self, launches: Sequence[Enqueue]) -> None:
        self.launches = launches
        self.replay: Enqueue | None = None
        self.step = 1
        """The launches in the graph, which are whole turns through the copies."""
        self.rewind()

    def rewind(self) -> None:
        self._turns = itertools.cycle(self.launches)

    def enqueue(self, count: int) -> None:
        replays = [self.replay] * (count // self.step) if self.replay else []
        for work in *replays, *itertools.islice(self._turns, count - len(replays) * self.step):
            work()


class Stopwatch:
    """Cycles through `launches`, and times them. While no clock runs, it takes `untimed`."""

    def __init__(
        self,
        session: Session,
        launches: Sequence[Enqueue],
        record: Recorder = lambda _: None,
        untimed: Sequence[Enqueue] | None = None,
    ) -> None:
        self._session, self._record = session, record
        self._timed = _Cycle(launches)
        self._untimed = _Cycle(untimed) if untimed and untimed is not launches else self._timed
        self._per_second = 1.0

    def time(
        self,
        warm_s: float,
        timed_s: float,
        iterations: int | None = None,
        on_window: Callable[[], object] = lambda: None,
        meanwhile: HostWork = tuple,
    ) -> Timing:
        """A burst from idle, `warm_s` of load, and then the window: `iterations` or `timed_s`.

        `on_window` is called as the window opens, and what it queues is not timed. The window
        begins with the first of the launches. `meanwhile` starts with the warm-up, which lasts
        until it is done, so that it cannot hold up the window's launches.
        """
        self._estimate_rate()
        burst = self._burst()
        self._warm_up(warm_s, list(filter(None, meanwhile())))
        on_window()
        return Timing(burst, self._window(timed_s, iterations))

    def _estimate_rate(self) -> None:
        untimed = self._untimed
        self._finish(self._session.mark(), *self._enqueue(untimed, 1))
        while self._lengthen_graphs():
            self._finish(self._session.mark(), *self._enqueue(untimed, untimed.step))

    def _burst(self) -> Slice:
        self._untimed.enqueue(self._untimed.step)  # or the queue would be empty as the clock starts
        count = self._count_for(_BURST_S)
        return self._finish(self._session.mark(), *self._enqueue(self._timed, count))

    def _lengthen_graphs(self) -> bool:
        """Records the graphs, if launches are short and none is long enough.

        Early estimates include Python's time and any pause of the host, so the warm-up asks again.
        """
        step, copies = self._timed.step, len(self._timed.launches)
        if 1 / self._per_second > _SHORT_LAUNCH_S or step / self._per_second > _GRAPH_S / 2:
            return False
        turns = ceil_div(min(round(_GRAPH_S * self._per_second), _MOST_IN_A_GRAPH), copies)
        if turns * copies <= step:
            return False
        for cycle in dict.fromkeys((self._untimed, self._timed)):
            if not (replay := self._record([*cycle.launches] * turns)):
                return False
            cycle.replay, cycle.step = replay, turns * copies
        return True

    def _warm_up(self, seconds: float, awaited: Sequence[Future[Any]]) -> None:
        """Leaves its last slice running."""

        def next_count(_: int) -> int:
            self._lengthen_graphs()
            return self._count_for(min(_WARM_SLICE_S, seconds))

        for _, ends_at, _ in self._keep_loaded(self._untimed, next_count, []):
            if ends_at >= seconds - _WARM_SLICE_S / 2 and all(work.done() for work in awaited):
                return

    def _window(self, seconds: float, iterations: int | None) -> list[Slice]:
        """Stops at the slice whose end lies nearest the time wanted."""

        def next_count(queued: int) -> int:
            count = self._count_for(min(_SLICE_S, seconds))
            return min(count, iterations - queued) if iterations else count

        slices: list[Slice] = []
        self._timed.rewind()
        last = next(
            running
            for queued, ends_at, running in self._keep_loaded(self._timed, next_count, slices)
            if (queued == iterations if iterations else ends_at >= seconds - _SLICE_S / 2)
        )
        return [*slices, self._finish(*last)]

    def _keep_loaded(
        self, cycle: _Cycle, next_count: Callable[[int], int], finished: list[Slice]
    ) -> Iterator[tuple[int, float, tuple[Any, int, Any]]]:
        """Queues each slice before it waits for the one before, so the device never idles.

        Yields the launches queued so far, the time at which they will end, and the running slice.
        """
        queued, elapsed = 0, 0.0
        start, running = self._session.mark(), None
        while True:
            count, end = self._enqueue(cycle, next_count(queued))
            queued += count
            if running:
                finished.append(self._finish(*running))
                elapsed += finished[-1].seconds
            running, start = (start, count, end), end
            yield queued, elapsed + count / self._per_second, running

    def _count_for(self, seconds: float) -> int:
        step = self._timed.step
        return step * max(1, round(seconds * self._per_second / step))

    def _enqueue(self, cycle: _Cycle, count: int) -> tuple[int, Any]:
        cycle.enqueue(count)
        return count, self._session.mark()

    def _finish(self, start: Any, count: int, end: Any) -> Slice:
        done = Slice(count, max(self._session.seconds_between(start, end), _SHORTEST_S))
        self._per_second = done.per_second
        return done
