"""Slow runs, which leave many small parts."""

import pytest

from fleetbench.aggregator.store.files import Store
from fleetbench.aggregator.store.writer import RunWriter
from fleetbench.plumbing.errors import RunError
from fleetbench.schemas.plan import Result
from tests.aggregator.made_up import BF16, column, gpu, ok, outcome, select

FLEET = tuple(gpu(node=f"n{number:02}") for number in range(14))
RATES = "SELECT tflops FROM results ORDER BY node"


@pytest.fixture(autouse=True)
def _few_parts_are_many(monkeypatch):
    monkeypatch.setattr("fleetbench.aggregator.store.writer._PARTS_PER_MERGE", 4)


class Watched(Store):
    def __init__(self, location):
        super().__init__(location)
        self.parts_read = set()

    def local_path(self, name):
        if name.endswith("-part.parquet"):
            self.parts_read.add(int(name.rpartition("/")[2][:6]))
        return super().local_path(name)


def write_parts(writer, numbers):
    """A part for each of these GPUs, whose rate is its number."""
    for number in numbers:
        writer.add([Result(FLEET[number], BF16, ok(float(number)))])
        writer.flush()


def begun(store, numbers):
    writer = RunWriter(store)
    writer.begin(FLEET, {})
    write_parts(writer, numbers)
    return writer


def test_publishing_reads_back_only_the_last_few_parts(tmp_path):
    store = Watched(tmp_path)
    writer = begun(store, reversed(range(14)))
    store.parts_read.clear()
    writer.publish()
    assert store.parts_read == {16, 17}  # 5, 10 and 15 are merged parts
    assert column(tmp_path, RATES) == [*range(14)]
    assert not list(tmp_path.glob("runs/*/*.parquet"))


@pytest.mark.parametrize("before", range(1, 10))
def test_a_later_row_replaces_an_earlier_one_whether_merged_or_not(tmp_path, before):
    writer = begun(Store(tmp_path), range(before))
    writer.add([Result(FLEET[0], BF16, outcome("wrong", "no"))])
    writer.flush()
    writer.publish()
    statuses = ["wrong", *["ok"] * (before - 1), *["pending"] * (14 - before)]
    assert column(tmp_path, "SELECT status FROM results ORDER BY node") == statuses


def test_a_run_is_resumed_twice(tmp_path):
    writer = begun(Store(tmp_path), range(5))
    for done, following in ((5, 10), (10, 14)):
        writer.close()
        assert column(tmp_path, RATES) == [*range(done), *[None] * (14 - done)]
        writer = RunWriter(Store(tmp_path), run_id=writer.run_id)
        assert writer.reopen()["node"].to_pylist() == [each.node.name for each in FLEET[done:]]
        write_parts(writer, range(done, following))
    writer.publish()
    assert column(tmp_path, RATES) == [*range(14)]


def test_a_damaged_part_is_no_loss_once_it_is_merged(tmp_path):
    writer = begun(Store(tmp_path), range(14))
    (part,) = tmp_path.rglob("000002-part.parquet")
    part.write_bytes(b"PAR1")
    writer.publish()
    assert column(tmp_path, RATES) == [*range(14)]


def test_a_damaged_part_among_many_is_named_when_resuming(tmp_path):
    writer = begun(Store(tmp_path), range(10))
    writer.close()
    (part,) = tmp_path.rglob("000011-part.parquet")
    part.write_bytes(b"PAR1")
    with pytest.raises(RunError, match=r"cannot be resumed: .*000011-part"):
        RunWriter(Store(tmp_path), run_id=writer.run_id).reopen()


def test_a_report_reads_the_originals_of_a_damaged_merged_part(tmp_path):
    begun(Store(tmp_path), range(6))
    (part,) = tmp_path.rglob("000005-from-000001.parquet")
    part.write_bytes(b"PAR1")
    rows = select(tmp_path, RATES)
    assert [row["tflops"] for row in rows] == [*range(6), *[None] * 8]
    assert [damage.path for damage in rows.damaged] == [str(part)]


def test_a_withdrawn_row_stays_away_through_merges_and_publishing(tmp_path):
    writer, (presumed, real, *others) = RunWriter(Store(tmp_path)), FLEET[:7]
    writer.begin((presumed, *others), {})
    writer.replan([presumed], [real])
    for target in others:
        writer.add([Result(target, BF16, ok(1.0))])
        writer.flush()
    assert list(tmp_path.glob("runs/*/*-from-*"))
    nodes = [target.node.name for target in (real, *others)]
    assert column(tmp_path, "SELECT node FROM results ORDER BY node") == nodes
    writer.publish()
    assert column(tmp_path, "SELECT node FROM results ORDER BY node") == nodes
