import errno
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fleetbench.aggregator import user_query
from fleetbench.aggregator.database import Database
from fleetbench.aggregator.store import compact, parquet
from fleetbench.aggregator.store.files import Store
from fleetbench.aggregator.store.writer import RunWriter
from fleetbench.plumbing.errors import InputError, RunError
from fleetbench.schemas.arrow import SCHEMA
from fleetbench.schemas.plan import Result
from tests.aggregator.made_up import BF16, FP64, column, files, gpu, ok, outcome, record, select

TWO_CASES = gpu(work=(BF16, FP64))
STATUSES = "SELECT status FROM results ORDER BY case_id"


def test_the_plan_shows_as_pending_and_results_replace_it_within_two_seconds(tmp_path):
    now = [0.0]
    writer = RunWriter(Store(tmp_path), clock=lambda: now[0])
    writer.begin((TWO_CASES,), {"suite": "quick"})
    assert column(tmp_path, STATUSES) == ["pending", "pending"]
    writer.add([Result(TWO_CASES, BF16, ok(1.0))])
    now[0] = 1.0
    writer.add([])
    assert column(tmp_path, STATUSES) == ["ok", "pending"]
    assert column(tmp_path, "SELECT finished FROM runs") == [False]
    settings = tmp_path / "runs" / writer.run_id / "settings.json"
    assert parquet.unseal_json(settings.read_bytes()) == {"suite": "quick"}


def test_many_rows_are_written_at_once_and_a_failure_is_raised(tmp_path, monkeypatch):
    monkeypatch.setattr("fleetbench.aggregator.store.writer._MAX_WAITING_ROWS", 1)
    writer = RunWriter(Store(tmp_path))
    writer.begin((TWO_CASES,), {})
    writer.add([Result(TWO_CASES, BF16, ok(1.0))])

    def full(_):
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(RunError, match="No space left on device"):
        writer.add([Result(TWO_CASES, FP64, ok(2.0))])
    assert column(tmp_path, STATUSES) == ["ok", "pending"]


def test_a_finished_run_is_one_file_that_plain_duckdb_reads(tmp_path):
    run_id = record(tmp_path, (TWO_CASES, ok(1.0), outcome("wrong", "no"))).run_id
    assert sorted(str(path.relative_to(tmp_path)) for path in files(tmp_path)) == [
        f"results/{run_id[:4]}/{run_id[4:6]}/{run_id}.parquet",
        f"runs/{run_id}/settings.json",
    ]
    plain = duckdb.sql(f"SELECT status FROM '{tmp_path}/results/**/*.parquet' ORDER BY case_id")
    assert plain.fetchall() == [("ok",), ("wrong",)]
    assert column(tmp_path, "SELECT finished FROM runs") == [True]


def test_a_column_that_is_null_throughout_one_run_keeps_its_type(tmp_path):
    record(tmp_path, (gpu(), outcome("error", "Xid 79")))
    record(tmp_path, (gpu(), ok(1.5, rate_trace=(1.0, 2.0))))
    paths = sorted(tmp_path.glob("results/*/*/*"))
    assert [pq.read_schema(path).types for path in paths] == [SCHEMA.types] * 2
    for order in (paths, paths[::-1]):  # DuckDB takes the types from the first file
        plain = duckdb.read_parquet([*map(str, order)]).select("tflops, rate_trace, reason")
        assert plain.order("tflops").fetchall() == [(1.5, [1.0, 2.0], None), (None, None, "Xid 79")]


def test_a_file_is_never_replaced(tmp_path):
    store = Store(tmp_path)
    store.create("runs/a", b"first")
    with pytest.raises(RunError, match="never replaced"):
        store.create("runs/a", b"second")
    assert list(files(tmp_path).values()) == [b"first"]


def test_a_full_disk_at_publishing_loses_no_row_and_leaves_no_half_file(tmp_path, monkeypatch):
    writer = record(tmp_path, (TWO_CASES, ok(1.0), ok(2.0)), publish=False)
    before = files(tmp_path)

    def full(_):
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(RunError, match="No space left on device"):
        writer.publish()
    assert files(tmp_path) == before
    assert column(tmp_path, STATUSES) == ["ok", "ok"]


def test_parts_left_beside_a_published_run_are_not_counted_twice(tmp_path, monkeypatch):
    monkeypatch.setattr(Store, "discard", lambda *_: None)
    record(tmp_path, (TWO_CASES, ok(1.0), ok(2.0)))
    assert column(tmp_path, STATUSES) == ["ok", "ok"]


@pytest.mark.parametrize("step", range(4))
def test_a_reader_sees_each_row_once_whenever_the_run_publishes(tmp_path, step):
    writer = record(tmp_path, (TWO_CASES, ok(1.0), ok(2.0)), publish=False)
    steps = iter(range(100))

    class Overtaken(Store):
        def list_parquet(self, folder):
            if next(steps) == step:
                writer.publish()
            return super().list_parquet(folder)

        def read(self, name):
            if next(steps) == step:
                writer.publish()
            return super().read(name)

    with Database(Overtaken(tmp_path)) as database:
        assert user_query.select(database, STATUSES) == [{"status": "ok"}] * 2
        assert not database.damaged
    assert list(tmp_path.glob("results/*/*/*.parquet"))


def test_a_run_may_publish_just_before_a_reader_merges_its_parts(tmp_path, monkeypatch):
    writer, merge = record(tmp_path, (gpu(), ok(1.0)), publish=False), compact.merge

    def publish_first(paths):
        monkeypatch.setattr(compact, "merge", merge)
        writer.publish()
        return merge(paths)

    monkeypatch.setattr(compact, "merge", publish_first)
    rows = select(tmp_path, STATUSES)
    assert (rows, rows.damaged, writer.is_published) == ([{"status": "ok"}], (), True)


def test_a_reader_keeps_the_files_that_it_began_with(tmp_path):
    writer = record(tmp_path, (gpu(), ok(1.0)), publish=False)
    with Database(Store(tmp_path)) as database:
        writer.publish()
        record(tmp_path, (gpu(), ok(2.0)))
        assert user_query.select(database, "SELECT tflops FROM results") == [{"tflops": 1.0}]


def test_runs_write_side_by_side(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda rate: record(tmp_path / "new", (gpu(), ok(rate))), range(1, 9)))
    assert column(tmp_path / "new", "SELECT tflops FROM results ORDER BY 1") == [*range(1, 9)]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:100] + bytes([data[100] ^ 4]) + data[101:],
    ],
)
def test_a_damaged_file_is_named_and_the_rest_is_read(tmp_path, spoil):
    run_id = record(tmp_path, (gpu(), ok(1.0))).run_id
    record(tmp_path, (gpu(), ok(2.0)))
    (path,) = tmp_path.rglob(f"{run_id}.parquet")
    path.write_bytes(spoil(path.read_bytes()))
    rows = select(tmp_path, "SELECT tflops FROM results")
    assert rows == [{"tflops": 2.0}]
    assert [damage.path for damage in rows.damaged] == [str(path)]


def test_a_damaged_part_leaves_its_rows_pending_and_is_not_published(tmp_path):
    writer = record(tmp_path, (gpu(), ok(1.0)), publish=False)
    (part,) = tmp_path.rglob("*-part.parquet")
    part.write_bytes(b"PAR1")
    rows = select(tmp_path, STATUSES)
    assert (rows, rows.damaged[0].path) == ([{"status": "pending"}], str(part))
    with pytest.raises(RunError, match="cannot be published"):
        writer.publish()


def test_a_crashed_writers_temporary_file_is_ignored(tmp_path):
    record(tmp_path, (gpu(), ok(1.0)))
    for name in (".run.parquet.1234.tmp", "._run.parquet"):
        (tmp_path / "results" / name).write_bytes(b"PAR1")
    rows = select(tmp_path, STATUSES)
    assert (len(rows), rows.damaged) == (1, ())


def test_a_newer_format_is_refused(tmp_path):
    record(tmp_path, (gpu(), ok(1.0)))
    (path,) = tmp_path.rglob("*.parquet")
    table = parquet.decode(path.read_bytes())
    newer = table.set_column(0, "schema_version", pa.array([7], pa.int32()))
    path.with_stem("newer").write_bytes(parquet.encode(newer))
    with pytest.raises(InputError, match=r"newer\.parquet has format 7.*upgrade fleetbench"):
        select(tmp_path, STATUSES)
    with pytest.raises(InputError, match="format 7"):
        RunWriter(Store(tmp_path))


def test_results_alone_are_a_store_and_reading_writes_nothing(tmp_path, monkeypatch):
    record(tmp_path, (gpu(), ok(1.0)))
    shutil.rmtree(tmp_path / "runs")
    monkeypatch.chdir(tmp_path)
    before = {path: path.stat().st_mtime_ns for path in (tmp_path, *tmp_path.rglob("*"))}
    for path in before:
        path.chmod(0o555)
    assert column(tmp_path, "SELECT verified FROM coverage") == [1]
    assert {path: path.stat().st_mtime_ns for path in (tmp_path, *tmp_path.rglob("*"))} == before
    for path in before:
        path.chmod(0o755)


@pytest.mark.parametrize("name", ["it's here", "a[1]*?", "node=other", "résultats", ".hidden"])
def test_a_store_may_have_any_name(tmp_path, name):
    record(tmp_path / name, (gpu(), ok(1.0)))
    assert column(tmp_path / name, "SELECT node FROM results") == ["n1"]


def test_a_file_url_names_a_directory(tmp_path):
    record((tmp_path / "a b").as_uri(), (gpu(), ok(1.0)))
    assert column(tmp_path / "a b", STATUSES) == ["ok"]


@pytest.mark.parametrize("url", ["hdfs://name/results", "gs://bucket"])
def test_other_urls_are_refused(url):
    with pytest.raises(InputError, match=re.escape(f"{url.partition('/')[0]}// is not supported")):
        Store(url)


def test_checking_a_store_leaves_nothing_behind(tmp_path):
    RunWriter(Store(tmp_path / "new" / "store"))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("obstacle", ["store", "store/runs", "store/results"])
def test_a_store_that_cannot_be_written_is_known_before_the_run(tmp_path, obstacle):
    (tmp_path / obstacle).parent.mkdir(exist_ok=True)
    (tmp_path / obstacle).write_text("a file")
    with pytest.raises(InputError, match=r"cannot write to the store .*: Not a directory"):
        RunWriter(Store(tmp_path / "store"))


def test_a_mistaken_path_is_not_read_as_an_empty_store(tmp_path):
    record(tmp_path, (gpu(), ok(1.0)))
    with pytest.raises(InputError, match="there is no store at"):
        select(tmp_path / "typo", STATUSES)
    with pytest.raises(InputError, match="is not a store"):
        select(tmp_path / "results", STATUSES)
