"""The stopwatch, on a device whose clock moves only by what is launched."""

import math
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetbench.agent.measure.timing import Slice, Stopwatch, Timing

slices = st.lists(st.builds(Slice, st.integers(1, 10**4), st.floats(1e-3, 1)), min_size=1)


class Clock:
    def __init__(self, cost):
        """`cost` gives the seconds that a launch takes, from the time at which it starts."""
        self.now, self._cost = 0.0, cost
        self.dry_waits = []

    def launch(self):
        self.now += self._cost(self.now)

    def mark(self):
        return self.now

    def seconds_between(self, start, end):
        if end == self.now:
            self.dry_waits.append(end)
        return end - start

    def time(self, *arguments, **options):
        return Stopwatch(self, [self.launch]).time(*arguments, **options)


@given(st.floats(1e-4, 0.05))
def test_a_steady_device_reads_its_true_rate_over_the_window_asked_for(cost):
    timing = Clock(lambda _: cost).time(1.0, 2.2)
    assert timing.sustained.per_second == pytest.approx(1 / cost)
    assert timing.burst.per_second == pytest.approx(1 / cost)
    assert timing.sustained.seconds == pytest.approx(2.2, abs=0.1)
    assert timing.spread_pct == pytest.approx(0, abs=1e-6)


@given(st.integers(1, 2000), st.floats(1e-4, 2))
def test_exactly_the_iterations_asked_for_are_timed(iterations, cost):
    assert Clock(lambda _: cost).time(0.1, 2.2, iterations).sustained.launches == iterations


def test_the_burst_is_from_idle_and_the_sustained_rate_from_after_the_warm_up():
    timing = Clock(lambda now: 1e-3 if now < 0.5 else 2e-3).time(1.0, 2.2)
    assert timing.burst.per_second == pytest.approx(1000)
    assert timing.sustained.per_second == pytest.approx(500)


@given(st.floats(0, 2 * math.pi))
def test_a_clock_that_swings_every_1_1_seconds_reads_the_same_at_any_phase(phase):
    clock = Clock(lambda now: 1e-3 / (1 + 0.1 * math.sin(2 * math.pi * now / 1.1 + phase)))
    timing = clock.time(1.0, 2.2)
    assert timing.sustained.per_second == pytest.approx(1000, rel=0.003)
    assert timing.spread_pct > 5


def test_a_throttled_stretch_counts():
    timing = Clock(lambda now: 4e-3 if 2 < now < 2.5 else 1e-3).time(1.0, 2.2)
    assert timing.sustained.per_second < 850
    assert min(timing.trace) == pytest.approx(250)


def test_the_queue_never_runs_dry_between_the_burst_and_the_end():
    clock = Clock(lambda _: 1e-3)
    clock.time(1.0, 2.2)
    assert [time for time in clock.dry_waits if time > 0.05] == [clock.now]


def test_what_is_queued_as_the_window_opens_is_not_timed():
    clock = Clock(lambda _: 1e-3)
    timing = clock.time(1.0, 2.2, on_window=lambda: setattr(clock, "now", clock.now + 60))
    assert timing.sustained.per_second == pytest.approx(1000)


def test_the_window_begins_with_the_first_copy_and_takes_each_in_turn():
    clock, order = Clock(lambda _: 1e-3), []
    launches = [lambda copy=copy: (clock.launch(), order.append(copy)) for copy in range(7)]
    Stopwatch(clock, launches).time(0.3, 1.0, 9, on_window=order.clear)
    assert order == [0, 1, 2, 3, 4, 5, 6, 0, 1]


@given(slices, st.integers(1, 100))
def test_the_rate_is_total_work_over_total_time_and_lies_within_a_short_trace(parts, repeats):
    timing = Timing(parts[0], parts * repeats)
    rate = sum(part.launches for part in parts) / sum(part.seconds for part in parts)
    assert timing.sustained.per_second == pytest.approx(rate)
    assert len(timing.trace) <= 120
    assert min(timing.trace) * 0.999 <= rate <= max(timing.trace) * 1.001


def test_one_slice_has_no_spread():
    assert Timing(Slice(1, 1.0), [Slice(1, 1.0)]).spread_pct is None


class SlowHost(Clock):
    """Each call costs the host 20 µs, during which a short launch leaves the device idle."""

    def __init__(self, cost, pauses=()):
        super().__init__(lambda _: cost)
        self.order, self.lengths, self._pauses = [], [], list(pauses)
        self._recording = None

    def launch(self, copy=0):
        if self._recording is not None:
            return self._recording.append(copy)
        self.now += self._pauses.pop() if self._pauses else 0
        return self._run([copy])

    def record(self, launches):
        self._recording = copies = []
        for launch in launches:
            launch()
        self._recording = None
        self.lengths.append(len(copies))
        return lambda: self._run(copies)

    def _run(self, copies):
        self.order += copies
        self.now += max(20e-6, len(copies) * self._cost(self.now))

    def time(self, *arguments, copies=1, **options):
        launches = [lambda copy=copy: self.launch(copy) for copy in range(copies)]
        return Stopwatch(self, launches, self.record).time(*arguments, **options)


@pytest.mark.parametrize("cost", [2e-6, 15e-6, 4e-4])
def test_short_launches_read_the_devices_rate_and_not_the_hosts(cost):
    timing = SlowHost(cost).time(0.2, 0.5)
    assert [timing.sustained.per_second, timing.burst.per_second] == pytest.approx([1 / cost] * 2)


def test_a_pause_of_the_host_at_the_start_does_not_leave_the_window_without_a_graph():
    timing = SlowHost(5e-6, pauses=[0.05] * 3).time(1.0, 0.5)
    assert timing.sustained.per_second == pytest.approx(1 / 5e-6)


def test_long_launches_get_no_graph():
    host = SlowHost(1e-3)
    host.time(0.2, 0.5)
    assert host.lengths == []


@given(st.integers(1, 5000), st.integers(1, 300))
def test_replays_keep_the_count_and_the_turns_through_the_copies(iterations, copies):
    host = SlowHost(1e-5)
    timing = host.time(0, 1, iterations, on_window=host.order.clear, copies=copies)
    assert timing.sustained.launches == iterations
    assert host.order == [launch % copies for launch in range(iterations)]


def test_the_warm_up_goes_on_until_the_hosts_other_work_is_done():
    clock, opened = Clock(lambda _: 1e-3), []
    work = SimpleNamespace(done=lambda: clock.now > 3)
    clock.time(1.0, 2.2, on_window=lambda: opened.append(clock.now), meanwhile=lambda: [work])
    assert opened == [pytest.approx(3.05, abs=0.06)]


@pytest.mark.parametrize("cost", [1e-5, 1e-3], ids=["from graphs", "one by one"])
def test_all_launches_but_the_bursts_and_the_windows_are_the_untimed_ones(cost):
    host = SlowHost(cost)
    timed, untimed = (
        [lambda: host.launch("timed")],
        [lambda: [host.launch("untimed"), host.launch()]],
    )
    timing = Stopwatch(host, timed, host.record, untimed).time(0.2, 0.5)
    assert host.order.count("timed") == timing.burst.launches + timing.sustained.launches
    assert set(host.order[-timing.sustained.launches :]) == {"timed"}
    assert timing.sustained.per_second == pytest.approx(1 / cost)
    assert timing.sustained.seconds == pytest.approx(0.5, abs=0.06)
