"""A stand-in device whose kernel has a planted fault."""

import itertools

import numpy as np

from fleetbench.agent.backends.base import Windows
from fleetbench.agent.measure.runner import run_case
from tests.standin import StandInGemm, StandInSession, card

TILE = np.s_[-1, -16:, -16:]
ELEMENT = (-1, -3, -2)


class Sound(StandInGemm):
    """`is_faulty` says, to the kernels below, whether this launch is to go wrong."""

    is_faulty = False

    def __init__(self, session, case, when):
        super().__init__(session, case)
        self._when, self._bindings, self._launches = when, itertools.count(), itertools.count()

    def bind(self, addresses, scalars):
        launch, is_random = super().bind(addresses, scalars), next(self._bindings) > 0
        self.addresses = addresses

        def perhaps_faulty():
            self.is_faulty = self._when(next(self._launches), is_random)
            launch()

        return perhaps_faulty

    def store(self, d, values):
        before = d.copy()
        super().store(d, values)
        if self.is_faulty:
            self.spoil(d, before)

    def spoil(self, d, before):
        pass


class WrongElement(Sound):
    def spoil(self, d, before):
        d[ELEMENT] = float(d[ELEMENT]) + np.abs(d.astype(np.float64)).max() / 2


class OneNan(Sound):
    def spoil(self, d, before):
        d[ELEMENT] = np.iinfo(d.dtype).min if self.case.dtype.is_integer else np.nan


class UnwrittenTile(Sound):
    def spoil(self, d, before):
        d[TILE] = before[TILE]


class DoesNothing(Sound):
    def spoil(self, d, before):
        d[...] = before


class DroppedKStep(Sound):
    """One tile misses the depth of one matrix instruction, which is 32 bytes."""

    def compute(self, a, b, c, scalars):
        d = super().compute(a, b, c, scalars)
        if self.is_faulty:
            step = slice(4096, 4096 + 256 // self.case.dtype.bits)
            d[TILE] -= scalars.alpha * (a[:, :, step] @ b[:, step])[TILE]
        return d


class FlippedLowBit(Sound):
    def spoil(self, d, before):
        d.view(f"u{d.itemsize}")[ELEMENT] ^= 1


class WritesPadding(Sound):
    def spoil(self, d, before):
        self.session.fill(self.addresses["d"] + self.operands["d"].pitch - 1, 1, 0)


def always(launch, is_random):
    return True


def when_timed(launch, is_random):
    """The first launch on random data is sound, and leaves a right answer behind."""
    return is_random and launch > 1


class FaultySession(StandInSession):
    windows = Windows(warm_s=0.0, timed_s=0.0)

    def __init__(self, kernel=Sound, when=always, is_uniform=False):
        super().__init__()
        self._kernel, self._when, self._is_uniform = kernel, when, is_uniform

    def implement(self, case, tuning):
        code = self._kernel(self, case, self._when)
        code.is_uniform = code.repeats = self._is_uniform
        return code

    def mark(self):
        return None

    def seconds_between(self, start, end):
        return 0.1  # so that the number of launches does not depend on this machine's speed

    def run(self, case):
        return run_case(self, card("H100"), case, {})
