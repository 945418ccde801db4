"""The burn and its audit kernel, memory, and what the card says of itself."""

import dataclasses

import numpy as np
import pytest

from fleetbench.agent.measure.runner import run_case
from fleetbench.schemas.result import Status
from tests.cases import gemm
from tests.gpu.card import CARD, IS_AMD, ON_CARD

pytestmark = ON_CARD

SMALL = gemm("fp32", "256x256x256", "vector")
BURN = dataclasses.replace(SMALL, burn_s=0.3)


def small_card():
    """The card, with memory for only a few copies of the burn's operands."""
    return dataclasses.replace(CARD, memory_bytes=8 * BURN.footprint)


def test_a_burn_on_a_sound_card_passes(verified):
    assert verified(BURN, device=small_card()).rates.iterations > 1


def test_a_burn_notices_one_bad_product(session, monkeypatch):
    bind_audit, spoilt = session.bind_audit, []

    def bind_after_spoiling_once(output, *arguments):
        audit = bind_audit(output, *arguments)

        def spoil_and_audit():
            if not spoilt:
                spoilt.append(output)
                session.fill(output + 4096, 4, 0xFF)
            audit()

        return spoil_and_audit

    monkeypatch.setattr(session, "bind_audit", bind_after_spoiling_once)
    outcome = run_case(session, small_card(), BURN, {})
    assert outcome.status is Status.WRONG
    assert outcome.reason.startswith("burn: 1 16-byte chunk")


@pytest.mark.parametrize("flipped", [[], [0], [15_999], [3, 12], [5, 4096 + 7, 8192 + 10]], ids=str)
def test_the_audit_counts_chunks_with_a_flipped_bit_and_poisons_the_output(session, flipped):
    nbytes = 16_000  # not a whole number of blocks
    memory = np.zeros((3, 2**14), np.uint8)
    memory[:2] = np.random.default_rng(0).integers(0, 256, 2**14, np.uint8)
    memory[0, flipped] ^= 1
    before = memory.copy()
    output = session.allocate(memory.nbytes)
    session.upload(output, memory)
    session.bind_audit(output, output + 2**14, output + 2**15, nbytes, 0x7F)()
    session.download(output, memory)
    session.free(output)
    assert memory[2].view(np.uint64)[0] == len({byte // 16 for byte in flipped})
    assert (memory[0, :nbytes] == 0x7F).all()
    assert np.array_equal(memory[0, nbytes:], before[0, nbytes:])
    assert np.array_equal(memory[1], before[1])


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
