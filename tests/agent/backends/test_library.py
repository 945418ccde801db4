"""How a library's algorithms are ranked, on a device whose clock the test controls."""

import itertools

import pytest

from fleetbench.agent.backends.library import fastest_first


class Clocked:
    def __init__(self):
        self.now_s, self.launched = 0.0, []

    def launch(self, name, seconds):
        def enqueue():
            self.now_s += next(seconds)
            self.launched.append(name)

        return enqueue

    def mark(self):
        return self.now_s

    def seconds_between(self, start, end):
        return end - start

    def record(self, launches, cleanup):
        return lambda: [launch() for launch in launches]


@pytest.mark.parametrize("odd_launch", range(10))
@pytest.mark.parametrize(
    ("usual_s", "odd_s", "order"), [(5e-3, 1e-3, [0, 1]), (3e-3, 2e-2, [1, 0])]
)
def test_one_lucky_or_disturbed_burst_does_not_decide(odd_launch, usual_s, odd_s, order):
    device = Clocked()
    uneven = (odd_s if number == odd_launch else usual_s for number in itertools.count())
    candidates = [
        [device.launch("even", itertools.repeat(4e-3))],
        [device.launch("uneven", uneven)],
    ]
    assert fastest_first(device, candidates) == order


def test_short_launches_go_through_every_copy_as_they_will_when_timed():
    device = Clocked()
    names = list(itertools.product("ab", range(5)))
    launches = [device.launch(name, itertools.repeat(1e-4)) for name in names]
    fastest_first(device, [launches[:5], launches[5:]])
    assert set(device.launched) == set(names)
