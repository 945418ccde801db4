"""Faults planted in the shipped source, which the emulator and the runner must catch."""

import dataclasses

import pytest

from fleetbench.agent.measure.runner import run_case
from fleetbench.schemas.result import Status
from tests.cases import gemm
from tests.emulator import code_object
from tests.emulator.faults import BoundsError, EmulatorError, WaitError
from tests.emulator.oracle import check_gemm

CASE = gemm("fp16", "256x128x256")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        pytest.param("= sums[i][j][first + e]", "= sums[i][j][(first + e) ^ 1]", id="sums"),
        pytest.param(
            "line = threadIdx.x % 16, half = threadIdx.x / 16 % 2",
            "line = threadIdx.x / 2 % 16, half = threadIdx.x % 2",
            id="lanes",
        ),
        pytest.param("a.at(chunk, row + line", "a.at(chunk ^ 1, row + line", id="k"),
    ],
)
def test_a_wrong_fragment_layout_gives_a_wrong_result(session, card, mutate, old, new):
    mutate(old, new)
    assert run_case(session, card, CASE, {}).status is Status.WRONG


@pytest.mark.parametrize(
    ("dtype", "old", "new"),
    [("fp8_e4m3", "_fp8_fp8_", "_bf8_bf8_"), ("int4", "SIGNED = true", "SIGNED = false")],
)
def test_a_wrong_encoding_gives_a_wrong_result(session, card, mutate, dtype, old, new):
    mutate(old, new)
    assert run_case(session, card, gemm(dtype, "256x128x256"), {}).status is Status.WRONG


@pytest.mark.parametrize(
    ("case", "barrier"),
    [
        pytest.param(CASE, 0, id="wmma-first"),
        pytest.param(CASE, 1, id="wmma-in-the-loop"),
        pytest.param(gemm("fp32", "256x128x64", "vector"), 1, id="valu-in-the-loop"),
    ],
)
def test_a_missing_barrier_is_a_race(session, card, mutate, case, barrier):
    mutate("  lds_barrier();", "", barrier)
    outcome = run_case(session, card, case, {})
    assert outcome.status is Status.ERROR
    assert "with no barrier between" in outcome.reason


def test_one_buffer_in_place_of_two_is_a_race(session, card, mutate):
    mutate("*writing = &buffers[1]", "*writing = &buffers[0]")
    assert "overwrites LDS that another read" in run_case(session, card, CASE, {}).reason


def test_a_missing_edge_guard_is_out_of_bounds(session, mutate):
    mutate("along >= along_left || ", "")
    with pytest.raises(BoundsError, match="global_load"):
        check_gemm(session, gemm("fp16", "100x100x100"))


def test_sums_left_unsettled_are_computed_in_part_of_a_wave(session, mutate):
    """The compiler sinks WMMA into the branches at the edges. When it stops, this test will say."""
    mutate('asm volatile("" : "+v"(one));', ";")
    mutate(".check(wave.sums)", "")  # which happens to need every sum before the edges, too
    with pytest.raises(EmulatorError, match="every lane"):
        check_gemm(session, gemm("fp16", "100x100x100"))


def test_too_little_lds_is_out_of_bounds(session, mutate):
    mutate("} buffers[2];", "} buffers[1];")
    with pytest.raises(BoundsError, match="bytes of LDS"):
        check_gemm(session, CASE)


@pytest.mark.parametrize("wait", ["s_wait_loadcnt", "s_wait_dscnt", "s_wait_kmcnt"])
def test_compiled_code_without_its_waits_is_refused(session, monkeypatch, wait):
    compiled = code_object.function_in

    def without_waits(code, name):
        function = compiled(code, name)
        lines = [
            dataclasses.replace(line, text="s_nop 0") if line.text.startswith(wait) else line
            for line in function.lines
        ]
        return dataclasses.replace(function, lines=tuple(lines))

    monkeypatch.setattr(code_object, "function_in", without_waits)
    with pytest.raises(WaitError, match=wait):
        check_gemm(session, CASE)
