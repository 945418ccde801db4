"""Faults on a real card, through the real child process and the real CUDA back end.

They run before the other GPU tests, whose context in this process would make the card busy.
"""

from pathlib import Path

import pytest

import fleetbench
from tests.gpu import faulty
from tests.gpu.card import CARD

pytestmark = pytest.mark.gpu

TIMEOUT_S = 9  # well short of the overrun, and enough to open the card


def measure(store, **keywords):
    """The rows by type. bf16, which has the fault, comes between the others."""
    work = {"dtype": ["fp16", "bf16", "int8"], "shape": "512x512x512"}
    report = fleetbench.run(backend="faulty", gpu=CARD.uuid, store=store, **work, **keywords)
    sql = f"SELECT dtype, status, reason, tflops FROM results WHERE run_id = '{report.run_id}'"
    rows = fleetbench.query(f"{sql} ORDER BY measured_at", store=store)
    assert len(rows) == 3
    return {row["dtype"]: row for row in rows}


def assert_statuses(rows, middle):
    found = [(dtype, row["status"]) for dtype, row in rows.items()]
    assert found == [("fp16", "ok"), ("bf16", middle), ("int8", "ok")], rows
    assert (rows["bf16"]["tflops"] is not None) == (middle == "ok")


@pytest.fixture(scope="module", autouse=True)
def _healthy_card(_own_environment, tmp_path_factory):
    """With no fault all is well. This also compiles the kernels, so that deadlines may be short."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLEETBENCH_BACKENDS", faulty.PLUG_IN)
        patch.syspath_prepend(Path(__file__).parents[2])
        assert_statuses(measure(tmp_path_factory.mktemp("healthy"), wait=20), "ok")
        yield


def test_a_kernel_that_overruns_is_a_timeout_and_the_next_case_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("FAULTY_BF16", "overrun")
    assert_statuses(measure(tmp_path, timeout=TIMEOUT_S), "timeout")


def test_an_illegal_address_is_an_error_and_the_next_case_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("FAULTY_BF16", "stray")
    rows = measure(tmp_path)
    assert_statuses(rows, "error")
    assert "illegal" in rows["bf16"]["reason"].lower()


def test_a_second_process_that_comes_and_goes_makes_one_case_busy(tmp_path, monkeypatch):
    monkeypatch.setenv("FAULTY_BF16", "intruder")
    rows = measure(tmp_path)
    assert_statuses(rows, "busy")
    assert "program" in rows["bf16"]["reason"]


def test_a_card_that_a_second_process_holds_is_busy_until_that_leaves(tmp_path):
    with faulty.intruder(CARD.uuid):
        rows = measure(tmp_path, wait=0)
    assert {row["status"] for row in rows.values()} == {"busy"}, rows
    assert_statuses(measure(tmp_path), "ok")
