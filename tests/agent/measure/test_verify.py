"""Verification can fail: each kind of broken kernel gives `wrong`, for every type, at K = 8192."""

import dataclasses

import numpy as np
import pytest

from fleetbench.agent.measure.runner import run_case
from fleetbench.schemas.dtypes import INPUT_TYPES
from fleetbench.schemas.ops.gemm import Layout, Shape
from fleetbench.schemas.result import Rates, Status
from tests.agent.measure import faults
from tests.agent.measure.faults import FaultySession, always, when_timed
from tests.cases import adam, case_id, gemm
from tests.standin import StandInAdam, StandInSession, card

SHAPE = "21x18x8192"
HALF_SUMS = gemm("fp16", SHAPE, "vector")
EVERY_TYPE = [
    *(
        gemm(f"{dtype}:{out}", SHAPE, "vector" if dtype == "fp32" else "matrix")
        for dtype in INPUT_TYPES
        for out in dtype.outputs
    ),
    gemm("fp64", SHAPE, "vector"),
    HALF_SUMS,
]
FAULTS = [
    faults.WrongElement,
    faults.OneNan,
    faults.UnwrittenTile,
    faults.DroppedKStep,
    faults.DoesNothing,
]
every_type = pytest.mark.parametrize("case", EVERY_TYPE, ids=case_id)


def assert_wrong(outcome, stage, detail=""):
    assert outcome.status is Status.WRONG, outcome.reason
    assert outcome.reason.startswith(stage)
    assert detail in outcome.reason
    assert outcome.rates == Rates()


@every_type
def test_a_sound_kernel_passes(case):
    outcome = FaultySession().run(case)
    assert outcome.status is Status.OK, outcome.reason
    assert outcome.evidence.output_digest


@every_type
@pytest.mark.parametrize("kernel", [*FAULTS, faults.FlippedLowBit])
def test_the_exact_pass_catches_a_broken_kernel(kernel, case):
    assert_wrong(FaultySession(kernel, always).run(case), "exact pass")


@every_type
@pytest.mark.parametrize("kernel", FAULTS)
def test_a_kernel_that_breaks_only_under_load_is_caught(kernel, case):
    is_uniform = False
    if (kernel, case) == (faults.DroppedKStep, HALF_SUMS):
        # Sums in fp16 may be further off than one step makes them. It takes a tile's twins to tell.
        case, is_uniform = dataclasses.replace(case, shape=Shape(514, 18, 8192)), True
    assert_wrong(FaultySession(kernel, when_timed, is_uniform).run(case), "timed launches")


@pytest.mark.parametrize(
    ("kernel", "detail"),
    [
        (faults.WrongElement, "D[18, 16] is "),
        (faults.OneNan, "D[18, 16] is nan"),
        (faults.UnwrittenTile, "D[5, 2] was never written"),
        (faults.DoesNothing, "378 of 378"),
    ],
)
def test_the_reason_says_where_and_what(kernel, detail):
    assert_wrong(FaultySession(kernel).run(gemm("bf16", "21x18x64")), "exact pass", detail)


@pytest.mark.parametrize(("when", "stage"), [(always, "exact"), (when_timed, "timed")])
def test_a_write_beside_the_output_is_caught(when, stage):
    outcome = FaultySession(faults.WritesPadding, when).run(gemm("bf16", "21x18x64"))
    assert_wrong(outcome, stage, "outside the output")


@pytest.mark.parametrize("dtype", ["bf16", "fp16:fp32", "fp8_e4m3", "fp64"])
def test_one_flipped_low_bit_under_load_is_caught_where_twins_must_agree(dtype):
    case = gemm(dtype, "514x4x8")  # each row of A appears twice
    assert FaultySession(faults.FlippedLowBit, when_timed).run(case).status is Status.OK
    outcome = FaultySession(faults.FlippedLowBit, when_timed, is_uniform=True).run(case)
    assert_wrong(outcome, "timed launches", "computed from the same inputs")


@pytest.mark.parametrize("when", [always, when_timed])
def test_an_element_is_checked_even_after_its_twins_were_found_right(when):
    case = gemm("fp32", "600x600x4", "vector", batch=2)  # each matrix is a block of its own
    assert_wrong(FaultySession(faults.WrongElement, when).run(case), "", "D[597, 598] of matrix 1")


@pytest.mark.parametrize("layout", Layout)
def test_a_ragged_batch_with_alpha_and_beta_passes_in_every_layout(layout):
    case = gemm("fp16", "37x29x53", batch=3, alpha=0.5, beta=-2, layout=layout)
    assert FaultySession().run(case).status is Status.OK


@pytest.mark.parametrize("ignored", [{"alpha": 1.0}, {"beta": 0.0}], ids=str)
def test_a_kernel_that_ignores_a_scalar_is_caught(ignored):
    class Ignores(faults.Sound):
        def compute(self, a, b, c, scalars):
            return super().compute(a, b, c, dataclasses.replace(scalars, **ignored))

    case = gemm("bf16", SHAPE, alpha=1.001, beta=0.001)
    assert_wrong(FaultySession(Ignores).run(case), "exact pass")


def test_a_kernel_that_computes_in_a_cheaper_type_is_caught():
    class Cheap(faults.Sound):
        def compute(self, a, b, c, scalars):
            return super().compute(a.astype(np.float16).astype(np.float64), b, c, scalars)

    assert_wrong(FaultySession(Cheap).run(gemm("fp32", SHAPE, "vector")), "first output")


@pytest.mark.parametrize("elements", [1, 4092, 10_001])
@pytest.mark.parametrize("output", range(3))
def test_adam_is_wrong_if_the_last_element_of_any_output_is(elements, output):
    class SkipsTheLast(StandInAdam):
        def compute(self, *state):
            results = super().compute(*state)
            results[output][-1] += 1
            return results

    session, case = StandInSession(), adam(elements, iterations=1)
    assert run_case(session, card("H100"), case, {}).status is Status.OK
    session.implement = lambda case, tuning: SkipsTheLast(session, case)
    assert_wrong(run_case(session, card("H100"), case, {}), "exact pass", f"[{elements - 1}] is")
