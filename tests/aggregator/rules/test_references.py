import shutil
from pathlib import Path

import pytest

import fleetbench
from fleetbench.aggregator import references
from fleetbench.aggregator.store.files import Store
from fleetbench.plumbing.errors import InputError
from fleetbench.schemas.skus import Catalogue
from tests.aggregator.history import History

LARGE = {"m": 8192, "n": 8192, "k": 8192}
H100, A100 = {"sku": "H100-SXM", **LARGE}, {"sku": "A100-SXM4-80GB", **LARGE}
LIBRARY, L40S = {"impl": "cublaslt"}, {"sku": "L40S", **LARGE}
R9700 = {"sku": "AI-PRO-R9700", "impl": "hipblaslt", **LARGE}
MEMORY = {"sku": "L40S", "op": "memory"} | dict.fromkeys(("dtype", "pipe", "m", "n", "k"))
ADAM = MEMORY | {"op": "adam", "dtype": "fp32", "pipe": "vector", "elements": 2**27}
FAILS, WARNS = ("fail", "retest", "unexplained"), ("warn", "none", "unexplained")
CARDS = {
    "a weak reference, nearly met": (185, L40S | LIBRARY, None),
    "a weak reference, missed": (150, L40S | LIBRARY, WARNS),
    "under half of a weak reference": (100, L40S | LIBRARY, FAILS),
    "the same on a Navi4": (31, R9700, FAILS),
    "our kernel under half": (100, L40S, WARNS),
    "our kernel somewhat under the library": (165, L40S, None),
    "memory with ECC": (540, MEMORY | {"ecc_enabled": True}, None),
    "memory that may have ECC": (540, MEMORY, None),
    "memory without ECC": (540, MEMORY | {"ecc_enabled": False}, WARNS),
    "memory at under half": (320, MEMORY | {"ecc_enabled": True}, FAILS),
    "adam with ECC": (540, ADAM | {"ecc_enabled": True}, None),
    "adam at under half": (320, ADAM, FAILS),
    "sound": (690, H100, None),
    "slow": (560, H100, ("fail", "retest", "unexplained")),
    "slow library": (560, H100 | {"impl": "cublaslt"}, ("fail", "retest", "unexplained")),
    "capped": (560, H100 | {"power_limit_w": 400.0}, ("warn", "configure", "power_limit")),
    "small": (100, H100 | {"m": 512}, None),
    "ragged": (100, H100 | {"m": 8193, "impl": "cublaslt", "pct_of_peak": 9.0}, None),
    "another program": (470, H100 | {"impl": "cutlass"}, None),
    "our kernel on a card that it never ran on": (150, A100, ("warn", "none", "unexplained")),
    "the library there": (150, A100 | {"impl": "cublaslt"}, ("fail", "retest", "unexplained")),
    "under a tenth of peak": (20, A100 | {"pct_of_peak": 6.4}, ("fail", "retest", "unexplained")),
}


def test_one_card_is_judged_on_its_first_night(tmp_path):
    past = History(tmp_path)
    for name, (rate, columns, _) in CARDS.items():
        past.add(0, 0, rate, **{"device_id": name, "node": name, "case_id": name} | columns)
    rows = fleetbench.findings(past.save()).rows
    assert {r["device_id"]: (r["severity"], r["action"], r["cause_code"]) for r in rows} == {
        name: advice for name, (_, _, advice) in CARDS.items() if advice
    }
    verdicts = {
        row["node"]: row["verdict"] for row in fleetbench.nodes(tmp_path, max_age="99d").rows
    }
    assert (verdicts["sound"], verdicts["small"]) == ("pass", "incomplete")


def test_a_library_far_under_our_kernel_is_named(tmp_path):
    past = History(tmp_path).add(0, 0, 25, **LARGE, pct_of_peak=51.0)
    past.add(0, 0, 1.25, **LARGE, pct_of_peak=2.6, impl="hipblaslt")
    (row,) = fleetbench.findings(past.save()).rows
    assert (row["cause_code"], row["action"]) == ("library", "configure")
    assert row["cause"].startswith("hipblaslt has 1/20 of the rate of our own kernel")


def test_our_slow_kernel_is_no_warning_where_the_library_is_up_to_speed(tmp_path):
    past = History(tmp_path).add(0, 0, 100, **L40S).add(0, 0, 230, **L40S, **LIBRARY)
    assert fleetbench.findings(past.save()).rows == []


def test_slot_powered_cards_may_differ_more_than_others(tmp_path):
    past = History(tmp_path)
    for device, rate in enumerate((56, 56.2, 55.8, 56.1, 56, 55.9, 50.5, 44)):
        past.add(device, 0, rate, sku="L4", power_limit_w=72.0)
    assert [row["device_id"] for row in fleetbench.findings(past.save()).rows] == ["GPU-7x"]


@pytest.mark.parametrize("name", ["h100-store", "hopper-store", "llm-store"])
def test_the_real_hopper_runs_give_no_finding(tmp_path, name):
    shutil.copytree(Path(__file__).parents[3] / "benchmarks" / name, tmp_path / "store")
    judged = fleetbench.findings(tmp_path / "store")
    assert (judged.rows, judged.ok) == ([], True)


def test_a_users_own_reference_comes_first(tmp_path):
    past = History(tmp_path).add(0, 0, 560, **H100).add(1, 0, 150, **A100).save()
    text = "SKU;dtype;rate\r\nh100-sxm;bf16;600,5\r\nA100-SXM4-80GB;bf16 fp16;240\r\n"
    (past / "references.csv").write_text(text, encoding="utf-16")
    (row,) = fleetbench.findings(past).rows
    assert (row["device_id"], row["severity"], row["expected"]) == ("GPU-1x", "fail", 240)


@pytest.mark.parametrize(
    ("line", "message"),
    [("L4,bf16,", "rate is missing"), ("L4,bf17,5", "bf17"), ("L4,bf16,-1", "not above 0")],
)
def test_a_bad_reference_is_named_with_its_line(tmp_path, line, message):
    (History(tmp_path).add(0, 0).save() / "references.csv").write_text(f"sku,dtype,rate\n{line}\n")
    with pytest.raises(InputError, match=f"references.csv, line 2: .*{message}"):
        fleetbench.findings(tmp_path)


def test_every_built_in_reference_has_a_source_and_lies_under_its_peak(tmp_path):
    for known in references.load(Store(tmp_path)):
        peaks = Catalogue().identify(known.sku).peaks
        assert known.source != references.FILE
        assert known.rate < (peaks["memory_gb_s"] if known.op != "gemm" else max(peaks.values()))
