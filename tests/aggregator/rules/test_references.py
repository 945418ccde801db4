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
CARDS = {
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


def test_the_real_h100_runs_give_no_finding(tmp_path):
    shutil.copytree(Path(__file__).parents[3] / "benchmarks" / "h100-store", tmp_path / "store")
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
        assert known.rate < (peaks["memory_gb_s"] if known.op == "adam" else max(peaks.values()))
