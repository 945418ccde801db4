"""The search, on a stand-in whose clock runs at a pace that depends on the configuration."""

import dataclasses

import pytest

from fleetbench.agent.tuner import tune
from fleetbench.kernels.kernel import choose
from fleetbench.plumbing.errors import RunError
from tests.cases import gemm
from tests.standin import StandInGemm, StandInSession, card

DEFAULT = choose(gemm("bf16", "8x8x8", "matrix", iterations=1), "sm_80")
GROUP_4 = dataclasses.replace(DEFAULT.config, group=4)


class Zeros(StandInGemm):
    def compute(self, a, b, c, scalars):
        return 0 * super().compute(a, b, c, scalars)


class Paced(StandInSession):
    def __init__(self, seconds_of, broken=()):
        super().__init__()
        self._seconds_of, self._broken = seconds_of, broken
        self.tried = []

    def implement(self, case, tuning):
        config = tuning[DEFAULT.shape_key]
        self.tried.append(config)
        self._seconds = self._seconds_of(config)
        return (Zeros if config in self._broken else StandInGemm)(self, case)

    def seconds_between(self, start, end):
        return self._seconds


def search(session, budget_s=600):
    return tune(session, card("A100"), DEFAULT, budget_s)


def test_it_climbs_to_a_configuration_that_is_no_neighbour_of_the_default():
    goal = dataclasses.replace(DEFAULT.config, group=4, k_bytes=64, stages=5)
    session = Paced(lambda config: 1 + len(config.changes_from(goal).split()))
    found = search(session)
    assert found.kernel.config == goal
    assert found.rate == pytest.approx(4 * found.default_rate)
    assert all(DEFAULT.arch.admits(config, DEFAULT.case.dtype) for config in session.tried)


def test_a_fast_configuration_with_a_wrong_result_is_never_chosen():
    session = Paced(lambda config: 0.1 if config == GROUP_4 else 1, broken=[GROUP_4])
    assert search(session).kernel == DEFAULT
    assert GROUP_4 in session.tried


def test_a_gain_within_the_noise_keeps_the_default():
    assert search(Paced(lambda config: 0.995 if config == GROUP_4 else 1)).kernel == DEFAULT


def test_one_lucky_trial_does_not_survive_the_rematch():
    luck = iter([0.5])
    assert search(Paced(lambda c: next(luck, 1) if c == GROUP_4 else 1)).kernel == DEFAULT


def test_with_no_budget_only_the_default_is_measured():
    assert search(Paced(lambda config: 1), budget_s=0).tried == 1


def test_a_card_that_fails_the_default_is_an_error():
    with pytest.raises(RunError, match="exact pass"):
        search(Paced(lambda config: 1, broken=[DEFAULT.config]))
