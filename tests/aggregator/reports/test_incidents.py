import pytest

import fleetbench
from fleetbench.aggregator import incidents
from fleetbench.aggregator.database import Database
from fleetbench.aggregator.store.files import Store
from fleetbench.cli import main
from tests.aggregator.history import History, day, run_id

pytestmark = pytest.mark.slow


@pytest.fixture
def past(tmp_path, monkeypatch):
    monkeypatch.setenv("FLEETBENCH_STORE", str(tmp_path))
    return History(tmp_path).add(range(8), range(70, 75))


def log(past, times=1):
    """More than once, as commands do that run at the same time."""
    with Database(store := Store(past.save())) as database:
        for _ in range(times):
            incidents.log(store, database, pytest.fail)


def rows(*columns):
    found = fleetbench.query("FROM incidents ORDER BY device_id, opened_at")
    return [tuple(row[name] for name in columns) for row in found]


def test_each_fault_is_one_row_which_outlives_its_finding_and_pruning(past, capfd):
    log(past.add(0, 75, status="timeout").add(1, 75, 50).add(2, 75, status="error"), times=2)
    log(past.add(range(8), 76).add(1, 76, 50).add(2, 76, status="error"), times=2)
    log(past.add(range(8), 77).add(0, 77, status="wrong"))
    fleetbench.prune("2d")
    assert rows("device_id", "kind", "action", "opened_at", "closed_at", "closed_by") == [
        ("GPU-0x", "failure", "reset", day(75), day(76), "passed"),
        ("GPU-0x", "corruption", "replace", day(77), None, None),
        ("GPU-1x", "history", "inspect", day(75), day(77), "passed"),
        ("GPU-2x", "failure", "inspect", day(75), day(77), "passed"),
    ]
    assert main(["report", "incidents"]) == 1
    shown = [" ".join(line.split()) for line in capfd.readouterr().out.splitlines()]
    assert "H100 4 1 3 of 8 2.0 d" in shown
    assert shown[shown.index("Repeat offenders") + 2].startswith("n0 GPU-0x 2 ")
    assert fleetbench.incidents(gpu="GPU-1x").ok
    assert len(fleetbench.incidents(since=day(77)).rows) == 3


def test_an_older_store_starts_from_its_open_findings_and_decisions_close_them(past):
    past.add([0, 1], 75, status="wrong").add(2, 76, status="wrong").save()
    assert rows("closed_by") == [(None,)] * 3
    fleetbench.accept("GPU-0x")
    fleetbench.retire("GPU-1x")
    fleetbench.retire(run=run_id(76))
    assert rows("closed_by") == [("accepted",), ("retired",), ("retired",)]


def test_a_finding_that_a_damaged_file_hides_is_not_logged_as_closed(past):
    past.save()
    log(past.add(0, 75, status="wrong"))
    sound = (file := past.folder / "results" / "1.parquet").read_bytes()
    file.write_text("torn")
    log(past)
    file.write_bytes(sound)
    assert rows("closed_by") == [(None,)]
