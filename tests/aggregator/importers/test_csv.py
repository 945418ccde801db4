from datetime import UTC, datetime

import pytest

from fleetbench.aggregator.render.formats import Format, render
from fleetbench.plumbing.errors import InputError
from tests.aggregator.made_up import ADAM, BF16, gpu, ok, outcome, placeholder, record, select

HEADER = "measured_at,node,device_id,sku,dtype,m,n,k,time_ms\n"
FIRST = "2024-06-30T10:00:05Z,n1,GPU-a,Tesla T4,fp32,10000,10000,10000,1250.5\n"
SECOND = "2024-06-30T11:00:05Z,,GPU-a,Tesla T4,fp32,10000,10000,10000,500\n"
CLEAN = HEADER + FIRST + SECOND
SAVED = [
    "\ufeff" + CLEAN.replace("\n", "\r\n"),
    CLEAN.replace(",", "\t").encode("utf-16"),
    "GPU timings\n\n" + CLEAN.upper().replace("GPU-A", "GPU-a").replace("N1", "n1") + ",,,\n",
    CLEAN.replace(",", ";").replace("1250.5", "1.250,5").replace("10000", "10.000"),
    CLEAN.replace("1250.5", '"1,250.5 ms"').replace(",,", ",N/A,").replace("10000", "1e4"),
    CLEAN.replace("2024-06-30T", "06/30/2024 ").replace("Z", ""),
    HEADER + SECOND + FIRST + FIRST,
]


def test_time_stands_for_a_rate_and_what_is_unknown_is_null(load):
    load(HEADER + SECOND)
    columns = (
        "run_id, measured_at, source, node, sku, vendor, case_id, layout, impl, status, tflops"
    )
    time = datetime(2024, 6, 30, 11, 0, 5, tzinfo=UTC)
    case_id = "gemm-fp32-vector-10000x10000x10000"
    assert load.rows(columns) == [
        ("20240630-csv-01", time, "csv", None, "T4", "nvidia", case_id, None, "unknown", "ok", 4)
    ]


@pytest.mark.parametrize("saved", SAVED, ids=range(len(SAVED)))
def test_a_file_as_people_save_it_gives_the_same_rows(load, saved):
    load(CLEAN)
    clean = load.rows("*")
    load.store = load.store.with_name("another")
    load(saved)
    assert load.rows("*") == clean


def test_a_copy_that_a_spreadsheet_rounded_adds_nothing(load):
    load(CLEAN)
    assert load(CLEAN.replace(":05Z", "").replace("1250.5", "1251")).added == 0


def test_a_grown_file_adds_its_new_rows_under_keys_of_their_own(load):
    load(HEADER + SECOND)
    (file,) = load(CLEAN + FIRST.replace("GPU-a", "GPU-b") + FIRST.replace("06-30", "07-01")).files
    assert (file.rows, file.added, file.known) == (4, 3, 1)
    assert load.rows("run_id, device_id") == [
        ("20240630-csv-01", "GPU-a"),
        ("20240630-csv-01", "GPU-b"),
        ("20240630-csv-02", "GPU-a"),
        ("20240701-csv-01", "GPU-a"),
    ]


def test_results_that_share_a_coarse_time_are_all_kept_once(load):
    text, options = "device_id,dtype,tflops\na,bf16,100\na,bf16,100.1\n", {"sku": "L4"}
    options |= {"measured_at": "2024-06-30", "shape": "8x8x8"}
    assert [load(each, **options).added for each in (text, text, text + "a,bf16,99.9\n")] == [
        2,
        0,
        1,
    ]
    assert load.rows("microsecond(measured_at), tflops") == [(0, 100), (1, 100.1), (2, 99.9)]


def test_an_index_is_a_device_of_its_node(load):
    load(HEADER + FIRST.replace("GPU-a", "0") + FIRST.replace("n1,GPU-a", "n2,0"))
    assert load.rows("device_id") == [("n1/index:0",), ("n2/index:0",)]


def test_an_export_imports_as_the_same_rows(load, tmp_path):
    card = gpu(node="=cmd()", work=(BF16, ADAM), labels={"rack": 'r,"1"'})
    answers = (card, ok(250.5, rate_trace=(1.5, 2.0)), ok(gb_per_s=900.0))
    record(origin := tmp_path / "origin", answers, (placeholder("n2"), outcome("lost", "gone")))
    rows = select(origin, sql := "FROM results ORDER BY device_id, case_id")
    exported = render(rows, rows.columns, Format.CSV)
    load(exported)
    assert select(load.store, sql) == rows
    load.store = origin
    assert load(exported).added == 0


def test_a_case_id_may_stand_for_the_columns_of_the_case(load):
    text = "device_id,case_id,time_ms\na,gemm-fp16:fp32-1000x1000x1000-tn-batch4,1\n"
    load(text, sku="L4", measured_at="2024-06-30")
    assert load.rows("dtype, pipe, batch, tflops") == [("fp16", "matrix", 4, 8)]


def test_a_type_may_name_its_output(load):
    load(HEADER + SECOND.replace("fp32", "FP16:fp32"))
    assert load.rows("case_id, out_dtype") == [("gemm-fp16:fp32-10000x10000x10000", "fp32")]


def test_a_failure_needs_no_sku_and_no_type(load):
    load("device_id,sku,case_id,status\na,,cublaslt-gemm,error\n", measured_at="2024-06-30")
    assert load.rows("sku, case_id, status") == [(None, "cublaslt-gemm", "error")]


def test_a_row_that_is_not_ok_has_no_rate(load):
    load(HEADER.replace("\n", ",status\n") + FIRST.replace("\n", ",Wrong\n"))
    assert load.rows("status, tflops, pct_of_peak") == [("wrong", None, None)]


def test_doubts_are_said(load):
    text = HEADER.replace("\n", ",rack\n") + FIRST.replace("1250.5\n", "1.2,r\n")
    (file,) = load(text + SECOND.replace("Tesla T4", "L41")).files
    assert file.notes == (
        "left out the columns that `results` lacks: rack",
        "'L41' is not in the SKU catalogue (the nearest is L4), so it has no peak rates",
        "1 rate far above the SKU's peak; check SKU, shape and unit",
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (",500", ",fast", r"line 3, column 9 \(time_ms\): 'fast' is not a number"),
        (",500", ",0", r"line 3, column 9 \(time_ms\): '0' is not above 0"),
        (",500", ",1e-9", "line 3, column 9 .* no device is that fast"),
        (",500", ",", r"line 3, column 9 \(time_ms\): no rate"),
        (",500", ',"5,5"', "line 3, column 9 .* not a number with a decimal point"),
        (",10000,500", ",500", "line 3, column 9 .* the row ends early"),
        (",10000,500", ",,500", r"line 3, column 8 \(k\): k is missing"),
        (",10000,500", ",1.5,500", "line 3, column 8 .* not a whole number"),
        ("fp32", "fp23", "line 2, column 5 .* unknown dtype 'fp23'"),
        (",,GPU-a", ",,", "line 3, column 3 .* device_id is missing"),
        (",,GPU-a", ",,GPU-a\0", "line 3, column 3 .* holds a control character"),
        ("2024-06-30T", "01/02/2024 ", "line 2, column 1 .* --date-order"),
        ("device_id", "devic", "line 1: there is no column device_id; is it 'devic'"),
        (",node,", ",schema_version,", "line 2, column 2 .* 'n1' is not a number"),
        (FIRST + SECOND, "", "line 1: there are no rows"),
    ],
)
def test_a_broken_file_is_refused_with_the_place_and_nothing_is_stored(load, old, new, message):
    with pytest.raises(InputError, match=message):
        load(HEADER + FIRST.replace("GPU-a", "GPU-z"), CLEAN.replace(old, new))
    assert not load.store.exists()


def test_an_ambiguous_file_is_read_as_the_options_say(load):
    text = (HEADER + FIRST).replace(",", ";").replace("1250.5", "1,250")
    text = text.replace("2024-06-30T", "01/02/2024 ")
    with pytest.raises(InputError, match=r"line 2, column 9 .* may be 1\.25 or 1250"):
        load(text, date_order="dmy")
    load(text, date_order="dmy", decimal="point")
    assert load.rows("run_id, tflops") == [("20240201-csv-01", 1.6)]


def test_one_run_cannot_have_two_results_for_a_key(load):
    with pytest.raises(InputError, match=r"line 3: an earlier line has another result .* in run r"):
        load(f"run_id,{HEADER}r,{FIRST}r,{SECOND}")


def test_a_rate_that_no_such_card_can_reach_is_an_error(load):
    load(HEADER + FIRST.replace("1250.5\n", "0.002\n"))
    ((status, rate, reason),) = load.rows("status, tflops, reason")
    assert (status, rate) == ("error", None)
    assert reason.endswith("% of the SKU's peak cannot be right")
