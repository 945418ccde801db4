import dataclasses

import numpy as np
import pytest

from fleetbench.agent.backends.base import Monitor
from fleetbench.agent.measure.runner import run_case, run_cases
from fleetbench.agent.measure.timing import Slice, Timing, rates_of
from fleetbench.agent.ops.gemm import GemmProcedure
from fleetbench.plumbing.errors import InputError
from fleetbench.schemas.result import Rates, Status, Telemetry
from tests.agent.measure import faults
from tests.agent.measure.faults import FaultySession
from tests.cases import adam, gemm
from tests.standin import StandInSession, card

CASE = gemm("bf16", "40x24x32")
BURN = gemm("fp16:fp32", "40x24x32", duration=3)


def burn(session):
    return run_case(session, card("H100", memory_bytes=6 * BURN.footprint), BURN, {})


def test_a_burn_lasts_its_duration_and_shows_the_rate_over_time():
    rates = burn(FaultySession()).rates
    assert rates.window_s == pytest.approx(3, abs=0.11)
    assert len(rates.rate_trace) > 20


def test_a_burn_does_not_trust_a_first_product_that_is_wrong():
    outcome = burn(FaultySession(faults.WrongElement, lambda _, is_random: is_random))
    assert outcome.status is Status.WRONG
    assert outcome.reason.startswith("first output:")


@pytest.mark.parametrize(
    ("dtype", "doublings"),
    [("fp64", 1900), ("bf16", 200), ("fp16:fp32", 20), ("fp16", 10), ("fp8_e4m3", 0), ("int8", 0)],
)
def test_a_burn_spans_the_magnitudes_that_its_types_hold(dtype, doublings):
    case = gemm(dtype, "40x24x32", duration=1)
    scales = GemmProcedure.timed_problem(case).scale
    assert doublings <= np.log2(scales.max()) - np.log2(scales.min()) <= 1.3 * doublings
    outcome = run_case(FaultySession(), card("H100", memory_bytes=6 * case.footprint), case, {})
    assert outcome.status is Status.OK, outcome.reason


def test_an_error_in_a_burns_smallest_band_is_not_lost_beside_the_largest():
    class HalvesTheSmallest(faults.Sound):
        def spoil(self, d, before):
            d[abs(d) < 1e-20] /= 2

    case = gemm("fp32", "40x24x32", "vector", duration=1)
    device = card("H100", memory_bytes=6 * case.footprint)
    assert run_case(FaultySession(HalvesTheSmallest), device, case, {}).status is Status.WRONG


def test_a_kernel_that_does_not_check_itself_has_only_its_last_launch_checked_but_in_a_burn():
    assert (
        FaultySession().run(dataclasses.replace(CASE, iterations=5)).evidence.checked_launches == 1
    )
    outcome = burn(FaultySession())
    assert outcome.evidence.checked_launches == outcome.rates.iterations > 20


def test_small_operands_rotate_through_twice_the_cache_and_every_copy_is_checked():
    outputs = []

    class SecondCopyIsWrong(faults.WrongElement):
        def bind(self, addresses, scalars):
            outputs.append(addresses["d"])
            return super().bind(addresses, scalars)

        def spoil(self, d, before):
            if len(outputs) > 2 and d.ctypes.data == outputs[2]:
                super().spoil(d, before)

    session = FaultySession(SecondCopyIsWrong)
    session.cache_bytes = 2 * CASE.footprint
    outcome = session.run(dataclasses.replace(CASE, iterations=4))
    assert len(set(outputs)) == 4
    assert outcome.status is Status.WRONG


def test_digests_follow_the_seed_and_not_the_number_of_launches():
    first, again, other = (
        FaultySession().run(dataclasses.replace(CASE, **changes)).evidence
        for changes in ({"iterations": 1}, {"iterations": 5}, {"seed": 2})
    )
    assert first == again
    assert first.input_digest != other.input_digest
    assert first.output_digest != other.output_digest


def test_an_error_within_the_tolerance_still_changes_the_digest():
    sound = FaultySession().run(CASE).evidence
    flipped = FaultySession(faults.FlippedLowBit, faults.when_timed).run(CASE).evidence
    assert flipped.input_digest == sound.input_digest
    assert flipped.output_digest not in (None, sound.output_digest)


def test_rates_count_two_operations_a_product_and_28_bytes_an_adam_element():
    timing = Timing(Slice(10, 1.0), [Slice(4, 1.0), Slice(4, 3.0)])
    rates = rates_of(gemm("bf16", "1000x2000x5000", batch=50), timing)
    assert (rates.tflops, rates.burst_tflops, rates.gb_per_s) == (2.0, 10.0, None)
    assert (rates.iterations, rates.window_s) == (8, 4.0)
    rates = rates_of(adam(10**9), timing)
    assert (rates.tflops, rates.gb_per_s) == (None, 56.0)


@pytest.mark.parametrize("answers", [["another program"], [None, "another program"]])
def test_an_intruder_before_or_after_timing_makes_the_case_busy(answers):
    session = FaultySession()
    session.monitor = Monitor()
    session.monitor.intruder = iter(answers).__next__
    outcome = session.run(CASE)
    assert (outcome.status, outcome.reason) == (Status.BUSY, "another program")
    assert outcome.rates == Rates()


def test_a_failing_launch_is_an_error_that_keeps_its_telemetry_and_frees_its_memory():
    class Fails(faults.Sound):
        def spoil(self, d, before):
            raise RuntimeError("an illegal\nmemory access")

    session, freed = FaultySession(Fails, faults.when_timed), []
    session.free = freed.append
    session.monitor = Monitor()
    session.monitor.sample = lambda: Telemetry(xids=(31,))
    outcome = session.run(CASE)
    assert outcome.status is Status.ERROR
    assert outcome.reason == "RuntimeError: an illegal memory access"
    assert (outcome.code.kernel_id, outcome.telemetry.xids) == ("standin", (31,))
    assert sorted(freed) == sorted(session._allocations)


def test_a_case_that_the_card_lacks_is_unsupported_with_the_reason():
    device = card("A100")
    outcome = run_case(StandInSession(device), device, gemm("fp8_e4m3", "8x8x8"), {})
    assert outcome.status is Status.UNSUPPORTED
    assert "fp8_e4m3" in outcome.reason


@pytest.mark.parametrize(("dtype", "alpha"), [("fp16", 1e3), ("fp16", 1e-9), ("int8", 1000)])
def test_an_alpha_whose_results_would_not_fit_the_output_is_refused(dtype, alpha):
    GemmProcedure.check_plan(gemm(dtype, "8x8x8192"))
    with pytest.raises(InputError, match="do not fit"):
        GemmProcedure.check_plan(gemm(dtype, "8x8x8192", alpha=alpha))


def test_a_burn_keeps_rows_of_like_magnitude_together_and_still_uses_them_all():
    problem = GemmProcedure.timed_problem(gemm("fp16:fp32", "4096x600x32", duration=1))
    (ids,) = problem.inputs["a"].row_ids
    assert len(set(ids)) == 257
    assert np.median([np.ptp(tile) for tile in ids.reshape(-1, 128)]) <= 33


def test_a_burn_with_more_columns_than_two_pools_is_verified():
    case = gemm("fp16:fp32", "1100x600x8", duration=1)
    outcome = run_case(FaultySession(), card("H100", memory_bytes=3 * case.footprint), case, {})
    assert outcome.status is Status.OK, outcome.reason


def test_inputs_are_made_during_the_case_before_and_are_the_same(monkeypatch):
    cases = [dataclasses.replace(CASE, seed=seed, iterations=1) for seed in (1, 2, 3)]
    alone = [run_case(StandInSession(), card("H100"), case, {}).evidence for case in cases]
    make_inputs, made = GemmProcedure.make_inputs, []

    def watched(case):
        made.append(case.seed)
        return make_inputs(case)

    monkeypatch.setattr(GemmProcedure, "make_inputs", staticmethod(watched))
    cases.insert(1, gemm("int4", "8x8x8", seed=9))  # which the card lacks
    outcomes = run_cases(StandInSession(card("H100")), card("H100"), cases, {})
    assert (next(outcomes).evidence, made) == (alone[0], [1, 2])
    assert next(outcomes).status is Status.UNSUPPORTED
    assert ([outcome.evidence for outcome in outcomes], made) == (alone[1:], [1, 2, 3])
