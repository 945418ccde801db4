"""The burn, memory, and what the card says of itself."""

import dataclasses

from fleetbench.agent.measure.runner import run_case
from fleetbench.schemas.result import Status
from tests.cases import adam, gemm
from tests.gpu.card import CARD, IS_AMD, ON_CARD

pytestmark = ON_CARD

SMALL = gemm("fp32", "256x256x256", "vector")
BURN = dataclasses.replace(SMALL, burn_s=0.3)


def small_card():
    """The card, with memory for only a few copies of the burn's operands."""
    return dataclasses.replace(CARD, memory_bytes=8 * BURN.footprint)


def test_a_burn_on_a_sound_card_passes(verified):
    assert verified(BURN, device=small_card()).rates.iterations > 1


def test_adam_is_laid_out_by_the_card_and_checked_during_the_warm_up(verified):
    assert verified(adam(5_000_001, iterations=3, audit=True)).evidence.checked_launches == 3


def test_the_card_names_itself_and_reports_its_sensors(verified):
    telemetry = verified(SMALL).telemetry
    assert IS_AMD or CARD.uuid.startswith(("GPU-", "MIG-"))  # some Radeons have none
    assert CARD.name
    assert CARD.driver_version
    assert 100 < telemetry.clock_mhz < 5000
    assert 0 < telemetry.temperature_c < 120


def test_large_case_that_does_not_fit_is_an_error_and_the_next_still_runs(session, verified):
    """compute-sanitizer reports the refused allocation, unless given `--report-api-errors no`."""
    outcome = run_case(session, CARD, gemm("fp32", "500000x500000x8", "vector"), {})
    assert outcome.status is Status.ERROR
    assert "of device memory" in outcome.reason
    verified(SMALL)
