import statistics
import tempfile
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fleetbench.aggregator.store import compact
from fleetbench.plumbing.errors import InputError
from fleetbench.schemas.arrow import SCHEMA
from fleetbench.schemas.result import Status
from tests.aggregator.made_up import (
    ADAM,
    BF16,
    FP64,
    column,
    files,
    gpu,
    ok,
    outcome,
    placeholder,
    record,
    select,
)

COUNTS = "expected, verified, unsupported, failed, missing"


@settings(max_examples=12)
@given(st.lists(st.sampled_from(Status) | st.floats(0.01, 2000), min_size=1, max_size=20))
def test_coverage_counts_every_device_once(drawn):
    drawn = [1.0 if each is Status.OK else each for each in drawn]
    rates = [each for each in drawn if isinstance(each, float)]
    outcomes = [ok(each) if isinstance(each, float) else outcome(each) for each in drawn]
    with tempfile.TemporaryDirectory() as folder:
        record(folder, *((gpu(index=i), each) for i, each in enumerate(outcomes)))
        (row,) = select(folder, f"SELECT {COUNTS}, median, min, max FROM coverage")
    assert row == {
        "expected": len(drawn),
        "verified": len(rates),
        "unsupported": drawn.count("unsupported"),
        "failed": sum(map(drawn.count, ("wrong", "error", "timeout"))),
        "missing": sum(map(drawn.count, ("busy", "lost", "pending"))),
        "median": pytest.approx(statistics.median(rates)) if rates else None,
        "min": min(rates, default=None),
        "max": max(rates, default=None),
    }


def test_skus_are_never_mixed_and_each_case_has_its_unit(tmp_path):
    work = (BF16, ADAM)
    record(
        tmp_path,
        (gpu("A100", 0, work=work), ok(156.0), ok(gb_per_s=2039.0)),
        (gpu("L4", 1, work=work), ok(121.0), ok(gb_per_s=150.0)),
    )
    rows = select(tmp_path, "SELECT sku, median, unit, pct_of_peak FROM coverage ORDER BY 1, 3")
    assert [tuple(row.values()) for row in rows] == [
        ("A100-SXM4-80GB", 2039, "GB/s", 100),
        ("A100-SXM4-80GB", 156, "TFLOP/s", 50),
        ("L4", 150, "GB/s", 50),
        ("L4", 121, "TFLOP/s", 100),
    ]


def test_coverage_takes_each_devices_latest_row_and_run_coverage_keeps_runs_apart(tmp_path):
    record(tmp_path, (gpu(index=0), ok(100.0)), (gpu(index=1), ok(200.0)))
    record(tmp_path, (gpu(index=0), outcome("wrong", "no")))
    (row,) = select(tmp_path, f"SELECT {COUNTS}, median FROM coverage")
    assert list(row.values()) == [2, 1, 0, 1, 0, 200]
    assert column(tmp_path, "SELECT verified FROM run_coverage ORDER BY 1") == [0, 2]


def test_a_placeholder_counts_only_until_its_node_runs_again(tmp_path):
    broken = outcome("error", "no driver")
    record(tmp_path, (placeholder("n1"), broken), (placeholder("n2"), broken))
    record(tmp_path, (gpu(node="n1", work=[FP64]), ok(9.0)))
    found = column(tmp_path, "SELECT device_id FROM latest_results ORDER BY 1")
    assert found == ["GPU-n1-0", "n2/index:0"]


def test_runs_counts_what_each_run_did(tmp_path):
    answers = (gpu(work=(BF16, FP64)), ok(1.0), outcome("timeout")), (gpu(node="n2"),)
    record(tmp_path, *answers, tag="it's nightly", publish=False)
    (row,) = select(tmp_path, f"SELECT tag, finished, nodes, devices, {COUNTS} FROM runs")
    assert list(row.values()) == ["it's nightly", False, 2, 2, 3, 1, 0, 1, 1]


def test_an_empty_store_has_the_columns_and_no_rows(tmp_path):
    rows = select(tmp_path, "FROM results")
    assert (rows, list(rows.columns)) == ([], SCHEMA.names)


def test_values_come_back_as_plain_python(tmp_path):
    record(tmp_path, (gpu(labels={"rack": "7"}), ok(1.0)))
    (row,) = select(tmp_path, "SELECT labels, sum(m) OVER () AS m, 1.5 AS x, m FROM results")
    assert row == {"labels": {"rack": "7"}, "m": 8192, "x": 1.5, "m_1": 8192}
    assert type(row["m"]) is int


def test_queries_count_time_in_utc(tmp_path):
    (row,) = select(tmp_path, "SELECT TIMESTAMPTZ '2026-01-01 08:00:00+09' AS t, hour(t) AS hour")
    assert row == {"t": datetime(2025, 12, 31, 23, tzinfo=UTC), "hour": 23}


@pytest.mark.parametrize(
    "sql", ["select 1;", "-- why\nSELECT 1 -- so", "WITH a AS (SELECT 1) FROM a", "DESCRIBE runs"]
)
def test_any_spelling_of_one_select_is_run(tmp_path, sql):
    assert select(tmp_path, sql)


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("", "exactly one SELECT statement, not 0"),
        ("SELECT 1; SELECT 2", "exactly one SELECT statement, not 2"),
        ("DROP VIEW results", "only a SELECT"),
        ("COPY (SELECT 1) TO '{file}'", "only a SELECT"),
        ("WITH a AS (COPY (SELECT 1) TO '{file}') SELECT 1", "only a SELECT"),
        ("FROM read_csv('{folder}/../other.csv')", "reads only the views"),
        ("FROM sqlite_scan('{file}', 'a')", "may not call sqlite_scan"),
        ("SELECT st_area(NULL)", "needs a DuckDB extension|st_area"),
        ("FROM query('FROM enable_logging()')", "may not call query"),
        ("SELECT (FROM system.main.Enable_Logging(storage_path = '{file}'))", "may not call"),
        ("PIVOT results ON status", "lists its values"),
        ("SELECT ?", "takes no parameters"),
        ("SELECT '\udcff'", "surrogates"),
        ("SELEC 1", "syntax error"),
        ("FROM result", "unknown view 'result'; did you mean 'results'"),
        ("SELECT tflop FROM results", "tflops"),
        ("SELECT node::INT FROM results", "Could not convert"),
    ],
)
def test_anything_else_is_one_clear_line_and_harms_nothing(tmp_path, sql, message):
    record(tmp_path, (gpu(), ok(1.0)))
    before = files(tmp_path)
    (file,) = tmp_path.rglob("*.parquet")
    with pytest.raises(InputError, match=message) as caught:
        select(tmp_path, sql.format(file=file, folder=tmp_path))
    assert "\n" not in str(caught.value)
    assert files(tmp_path) == before


def test_no_query_can_overwrite_a_large_file_that_duckdb_reads_in_place(tmp_path, monkeypatch):
    monkeypatch.setattr(compact, "_SMALL_BYTES", 0)
    record(tmp_path, (gpu(), ok(1.0)))
    before = files(tmp_path)
    (file,) = tmp_path.rglob("*.parquet")
    copy = f"WITH a AS (COPY (SELECT 1) TO ''{file}'' (USE_TMP_FILE false)) SELECT 1"
    with pytest.raises(InputError, match="may not call json_execute_serialized_sql"):
        select(tmp_path, f"FROM json_execute_serialized_sql(json_serialize_sql('{copy}'))")
    assert files(tmp_path) == before
    assert column(tmp_path, "SELECT count(*) FROM results, range(3), unnest([1, 2])") == [6]


def test_times_come_back_in_utc_to_the_microsecond(tmp_path):
    times = "['2026-12-30 01:02:03.456789+01', '1969-12-31 23:59:59.5Z', NULL]::TIMESTAMPTZ[]"
    assert [row["time"] for row in select(tmp_path, f"SELECT unnest({times}) AS time")] == [
        datetime(2026, 12, 30, 0, 2, 3, 456789, UTC),
        datetime(1969, 12, 31, 23, 59, 59, 500000, UTC),
        None,
    ]
