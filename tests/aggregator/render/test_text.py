import csv
import io
import json
import math
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetbench.aggregator.render.coverage import format_rate, table
from fleetbench.aggregator.render.formats import Format, render
from fleetbench.aggregator.render.run_summary import findings
from fleetbench.schemas.suite import cases
from tests.aggregator.made_up import ADAM, BF16, FP64, gpu, ok, outcome, placeholder, record
from tests.aggregator.reports.test_coverage import judge

(VENDOR,) = cases(dtype="bf16", pipe="matrix", shape="8192x8192x8192", impl="vendor")
(INT4,) = cases(dtype="int4", pipe="matrix", shape="8192x8192x8192")
(INT8,) = cases(dtype="int8", pipe="matrix", shape="8192x8192x8192")


def shown(folder):
    report = judge(folder)
    return [line.text for line in (*table(report), *findings(report))]


def one(value, format):
    return render([{"a": value}], ["a"], format)


@given(st.text(), st.sampled_from(Format))
def test_stored_text_adds_no_line_and_no_control_character(text, format):
    lines = one(text, format).split("\n")
    assert len(lines) == len(one("x", format).split("\n"))
    assert all(line.isprintable() for line in lines)


@given(st.text() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.none())
def test_json_gives_back_what_was_stored(value):
    assert json.loads(one(value, Format.JSON)) == [{"a": value}]


def test_json_stays_valid_for_what_it_has_no_type_for():
    value = [math.nan, datetime(2026, 1, 2, tzinfo=UTC), b"\x01"]
    assert json.loads(one(value, Format.JSON)) == [{"a": [None, "2026-01-02T00:00:00+00:00", "01"]}]
    assert render([], ["a"], Format.JSON) == "[]"


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        ("=1+1", "'=1+1"),
        (" @sum(a1)", "' @sum(a1)"),
        ("-n1", "'-n1"),
        (-1.2345678901, "-1.2345678901"),
        ('a,"b"', 'a,"b"'),
        (None, ""),
    ],
)
def test_csv_holds_no_formula_and_keeps_numbers_whole(value, cell):
    assert list(csv.reader(io.StringIO(one(value, Format.CSV)))) == [["a"], [cell]]


def test_markdown_holds_no_markup():
    cell = one("a|b <i>*c*</i> [d](e) _f_ fp8_e4m3", Format.MARKDOWN).splitlines()[-1]
    assert cell == r"| a\|b \<i\>\*c\*\</i\> \[d\](e) \_f\_ fp8_e4m3 |"


def test_a_table_aligns_numbers_right_and_wide_letters_by_their_cells():
    rows = [{"node": "東京", "n": 1.5}, {"node": "a", "n": 1234567}]
    assert render(rows, ["node", "n"], Format.TABLE).splitlines() == [
        "node        n",
        "----  -------",
        "東京      1.5",
        "a     1234567",
    ]


@given(st.floats(1e-7, 1e5))
def test_a_rate_keeps_three_digits_at_any_size(rate):
    text = format_rate(rate)
    assert "e" not in text
    assert float(text.replace(",", "")) == pytest.approx(rate, rel=0.0051)


def test_the_report_reads_by_sku_with_unsupported_cases_last(tmp_path):
    work, lacking = (INT4, ADAM, FP64, VENDOR, INT8, BF16), outcome("unsupported", "no int4")
    sound = (lacking, ok(gb_per_s=3010.0), ok(31.25), ok(701.0), ok(1400.0), ok(660.0))
    record(
        tmp_path,
        (gpu("H100", 0, work=work), *sound),
        (gpu("H100", 1, work=work), *sound[:-1], outcome("wrong", "1 element differs")),
        (placeholder("n2"), outcome("lost", "the node did not answer")),
    )
    assert "\n".join(shown(tmp_path)) == EXPECTED


EXPECTED = """\
H100-SXM: 2 GPUs on 1 node
  case                                 verified failed missing median   min   max unit    peak
  gemm-bf16-8192x8192x8192-tn               1/2      1       0  660.0 660.0 660.0 TFLOP/s  67%
  gemm-bf16-8192x8192x8192-tn cublaslt      2/2      0       0  701.0 701.0 701.0 TFLOP/s  71%
  gemm-int8-8192x8192x8192-tn               2/2      0       0  1,400 1,400 1,400 TOP/s    71%
  gemm-fp64-vector-4096x4096x4096-tn        2/2      0       0  31.25 31.25 31.25 TFLOP/s  93%
  adam-fp32-134217728                       2/2      0       0  3,010 3,010 3,010 GB/s     90%
  unsupported: gemm-int4-8192x8192x8192-tn

Not identified: 1 device on 1 node
  case                                 verified failed missing median   min   max unit    peak
  gemm-bf16-8192x8192x8192-tn               0/1      0       1      -     -     -

Findings
  wrong: 1 element differs
      n1  GPU-n1-1 at 0000:02:00.0  gemm-bf16-8192x8192x8192-tn
  lost: the node did not answer
      n2  index:0  gemm-bf16-8192x8192x8192-tn

Stale: 1 device on n2, overdue for a test. Verified within 7 days: 2 of 3 devices (66.6%).
Speed was held against reference rates.
Latest results: 9 verified, 2 unsupported, 1 failed, 1 missing.
1 device to act on, 1 device not measured."""


def test_a_large_fleet_with_long_names_fits_100_columns_and_loses_no_character(tmp_path):
    (long,) = cases(dtype="fp8_e4m3:fp32", shape="16384x16384x16384", batch=16, beta=0.5, seed=77)
    node, failure = "gpu-worker-pool-a.{}.eu-west-1.compute.internal", "it broke " * 30
    answers = [
        (gpu("H100", 0, node.format(i), (BF16, long)), ok(0.0512), ok(1400.0)) for i in range(1000)
    ]
    answers += [(gpu("H100", 1, f"n{i}"), outcome("error", failure)) for i in range(100)]
    answers += [(gpu("H100", 2, f"n{i}"), outcome("wrong", f"on SM {i}")) for i in range(19)]
    answers += [(gpu("H100", 3, f"n{i}"), outcome("lost", f"gone-{i}")) for i in range(5)]
    record(tmp_path, *answers)
    lines = shown(tmp_path)
    assert max(map(len, lines)) <= 100
    assert len(lines) < 85
    assert {long.id, BF16.id, "1000/1124", "0.0512", "1,400"} <= set(" ".join(lines).split())
    assert any(line.strip().startswith("and 92 more on n16, n17") for line in lines)
    assert "  and 5 more reasons" in lines


def test_reasons_that_differ_only_in_a_figure_take_one_line(tmp_path):
    hangs = (outcome("timeout", f"no answer within {seconds} s") for seconds in (63, 120, 71))
    record(tmp_path, *((gpu(index=index), hang) for index, hang in enumerate(hangs)))
    lines = shown(tmp_path)
    assert [line for line in lines if "answer" in line] == [
        "  timeout: no answer within 63 to 120 s"
    ]
    assert sum("GPU-n1-" in line for line in lines) == 3


def test_a_report_spells_out_terminal_escapes(tmp_path):
    record(tmp_path, (gpu("\x1b[2Jcard", node="n\x1b[31m"), outcome("error", "a\x07\nb")))
    text = " ".join(shown(tmp_path))
    assert text.isprintable()
    assert r"n\x1b[31m" in text
