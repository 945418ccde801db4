"""The warm-up is short only where the power limit still holds from the case before."""

from types import SimpleNamespace

import pytest

from fleetbench.agent.backends.base import Monitor, Windows
from fleetbench.agent.measure import runner, warmth
from fleetbench.schemas.result import Telemetry
from tests.agent.measure.faults import FaultySession
from tests.cases import adam, gemm
from tests.standin import StandInAdam, card

GEMM = gemm("bf16", "8x8x8")


def second_case(monkeypatch, first=GEMM, second=GEMM, power_w=690, break_s=0.1):
    """The length of its warm-up, and of the pauses before it."""
    session, asked, pauses = FaultySession(), [], []
    clock = SimpleNamespace(monotonic=lambda: 0.0, sleep=pauses.append)
    session.windows, session.monitor = Windows(1.0, 0.1), Monitor()
    session.monitor.sample = lambda: Telemetry(power_w=power_w, power_limit_w=700)
    implement, measure = session.implement, runner.Stopwatch.time
    session.implement = lambda case, tuning: (
        implement(case, tuning) if case.op == "gemm" else StandInAdam(session, case)
    )

    def watched(stopwatch, warm_s, *arguments, **options):
        asked.append(warm_s)
        return measure(stopwatch, warm_s, *arguments, **options)

    monkeypatch.setattr(runner.Stopwatch, "time", watched)
    monkeypatch.setattr(runner, "time", clock), monkeypatch.setattr(warmth, "time", clock)
    outcomes = runner.run_cases(session, card("H100"), [first, second], {})
    assert next(outcomes).sustained
    clock.monotonic = lambda: break_s
    assert next(outcomes).sustained
    return asked[1], sum(pauses)


def test_a_case_right_after_one_at_the_power_limit_warms_up_briefly(monkeypatch):
    assert second_case(monkeypatch) == (warmth.SHORT_WARM_S, 0)


def test_the_burst_is_from_idle_however_soon_the_case_is_ready(monkeypatch):
    assert second_case(monkeypatch, break_s=0.02) == (warmth.SHORT_WARM_S, pytest.approx(0.06))


@pytest.mark.parametrize(
    "changes",
    [
        pytest.param({"break_s": 0.6}, id="after a long break"),
        pytest.param({"power_w": 400}, id="after a light load"),
        pytest.param({"power_w": None}, id="with no sensor"),
        pytest.param({"first": adam(9)}, id="after a case with no warm-up"),
        pytest.param({"second": gemm("bf16", "8x8x8", iterations=3)}, id="for a few launches"),
    ],
)
def test_otherwise_the_warm_up_is_whole(monkeypatch, changes):
    assert second_case(monkeypatch, **changes) == (1.0, 0)
