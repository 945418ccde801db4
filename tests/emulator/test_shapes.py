"""The compiled code of the kernels that are chosen by shape, and its replay from a graph."""

import dataclasses

import pytest

from fleetbench.agent.backends.hip import driver as hip_driver
from fleetbench.agent.measure import timing
from fleetbench.agent.measure.runner import run_case
from fleetbench.kernels.compile import hiprtc
from fleetbench.kernels.kernel import choose
from fleetbench.schemas.result import Status
from tests.cases import gemm
from tests.covering import covering
from tests.emulator import driver
from tests.emulator.oracle import check_gemm
from tests.kernels.compiling import kernel_id
from tests.planted import SUM_FAULTS, spoil_one_tile, spoil_sums
from tests.tilings import every_tiling, every_wide_tiling, pinned


def _not_defaults(kernels):
    """The defaults have tests of their own."""
    return [k for k in kernels if k.config != choose(k.case, driver.ARCH).config]


def _paths(kernel):
    """Through the vector pipe's source: its type, a split K, and threads with nothing to load."""
    config = kernel.config
    return {kernel.case.dtype, ("split", config.splits > 1), min(config.tile_m, config.tile_n, 16)}


TILINGS = covering(_not_defaults(every_tiling(driver.ARCH)))
TILINGS += covering(_not_defaults(every_wide_tiling(driver.ARCH)), _paths)
TILINGS += covering(_not_defaults(every_tiling(driver.ARCH, types=["int4"])), lambda _: {"int4"})
NARROW = gemm("fp16", "16x3x4096", iterations=11)


@pytest.mark.parametrize("kernel", TILINGS, ids=kernel_id)
def test_every_tiling_matches_float64_and_spills_nothing(session, kernel):
    assert hiprtc.build(kernel.program).spilled_bytes == 0
    check_gemm(session, kernel.case, pinned(kernel))


@pytest.mark.parametrize("kernel", TILINGS, ids=kernel_id)
def test_every_tiling_catches_the_lowest_bit_of_one_sum(session, card, mutate, kernel):
    spoil_one_tile(mutate)
    case = dataclasses.replace(kernel.case, batch=1, iterations=1)
    case = dataclasses.replace(case, shape=case.size._replace(k=min(case.size.k, 200)))
    outcome = run_case(session, card, case, pinned(dataclasses.replace(kernel, case=case)))
    assert outcome.reason.startswith("1 of ")
    assert len(outcome.evidence.faulty_units) == 1


@pytest.fixture
def short_launches(monkeypatch):
    monkeypatch.setattr(driver, "LAUNCH_MS", 0.2)
    monkeypatch.setattr(timing, "_MOST_IN_A_GRAPH", 4)
    monkeypatch.setattr(timing, "_BURST_S", 1e-4)


def test_short_launches_are_replayed_and_the_graph_is_destroyed(session, card, short_launches):
    outcome = run_case(session, card, NARROW, {})
    assert outcome.status is Status.OK, outcome.reason
    assert "splits=1 " not in outcome.code.algorithm
    assert outcome.rates.iterations == outcome.evidence.checked_launches == 11
    assert outcome.rates.window_s == pytest.approx(11 * 0.2e-3)
    assert hip_driver.hip.replays > 2
    assert not hip_driver.hip.graphs


def test_a_fault_that_each_replay_repeats_is_counted_each_time(
    session, card, mutate, short_launches
):
    where = "tile == 0 && threadIdx.x == THREAD"
    spoil_sums(mutate, "launch == 2", SUM_FAULTS["lowest bit"], where)
    reason = run_case(session, card, NARROW, {}).reason
    replays = hip_driver.hip.replays
    assert reason.startswith(f"{replays} of {2 + 4 * replays + 11 % 4} launches")
