"""Pruning changes no verdict: now, after further nights, or when it is cut off."""

import random
import shutil
import signal
import subprocess
import sys
import threading

import pytest

import fleetbench
from fleetbench.aggregator.database import Database
from fleetbench.aggregator.store.files import Store
from fleetbench.cli import main
from fleetbench.plumbing.errors import InputError
from tests.aggregator.history import History, day, run_id
from tests.aggregator.made_up import files
from tests.covering import repeats

NIGHTS, DEVICES = 64, 24


def fates(rng):
    """For each device, its rate and columns on a night: sound, or with a trouble of some kind."""

    def fate():
        at, loss = rng.randrange(1, 78), rng.uniform(0.01, 0.2)
        return rng.choice([
            lambda n: (100, {}),
            lambda n: (100, {}),
            lambda n: (100 - 100 * loss * (n >= at), {"temperature_c": 60 + n % 7 + n // at * 9}),
            lambda n: (100 - max(0, n - at) * loss, {}),
            lambda n: (100 * (1 + 0.1 * (at <= n < at + 9)), {}),
            lambda n: (100 * (1 - loss * (n % 5 == at % 5)), {}),
            lambda n: (100, {"status": "wrong"} if n == at else {}),
            lambda n: (100, {"output_digest": "odd"} if n == at else {}),
            lambda n: (100, {"ecc_uncorrected_lifetime": int(n >= at)}),
            lambda n: (100, {"status": "timeout"} if n >= at and n % 4 == 0 else {}),
            lambda n: (100, {"status": "busy"} if n % 3 else {}),
            lambda n: (100, {"status": "lost"} if n >= at else {}),
            lambda n: (100, {"device_id": f"s{loss}"} if n >= at else {"remap_failed": True}),
            lambda n: (95, {"kernel_id": "k2"}) if n >= at else (100, {}),
        ])  # fmt: skip

    return [fate() for _ in range(DEVICES)]


class Fleet:
    def __init__(self, folder, seed):
        self.past, self.fates = History(folder, noise=0.003), fates(random.Random(seed))
        self.is_data_fresh = seed % 2

    def live(self, nights):
        for night in nights:
            for device, fate in enumerate(self.fates):
                rate, columns = fate(night)
                usual = {"pci_bus_id": f"0000:0{device % 4}:00.0"}
                usual["input_digest"] = str(night * self.is_data_fresh)
                self.past.add(device, night, rate, **usual | columns)
            if night % 8 == 7:
                self.past.save()
        return self.past.save()


def verdicts(store):
    with Database(Store(store)) as database:
        assert not database.damaged
        rounded = ", ".join(
            f"round({c}, 6) AS {c}" for c in ("expected", "threshold", "change_pct")
        )
        views = (f"SELECT * REPLACE ({rounded}) FROM findings", "FROM nodes", "FROM devices")
        return [database.fetch(f"{view} ORDER BY ALL") for view in views]


def count(store, condition="true"):
    sql = f"SELECT count(*) AS rows FROM results WHERE {condition}"
    return fleetbench.query(sql, store)[0]["rows"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1, *repeats(2, 3)])
def test_findings_are_the_same_after_pruning_and_after_further_nights(tmp_path, seed):
    whole, pruned = tmp_path / "whole", tmp_path / "pruned"
    fleet = Fleet(whole, seed)
    fleet.live(range(40))
    slow = [row for row in fleetbench.findings(whole).rows if row["kind"] == "history"]
    decisions = [fleetbench.accept(row["device_id"], store=whole) for row in slow[:2]]
    decisions.append(fleetbench.retire(run=run_id(3), store=whole))
    fleet.live(range(40, NIGHTS))
    shutil.copytree(whole, pruned)
    assert fleetbench.prune("1d", pruned).removed > NIGHTS * DEVICES / 8
    assert verdicts(pruned) == (before := verdicts(whole))
    assert len(before[0]) > 5

    known = set(files(whole))
    for decision in (decisions[0], decisions[-1])[: len(decisions)]:
        fleetbench.undo(decision.id, store=whole)
    fleet.live(range(NIGHTS, 80))
    for path in files(whole).keys() - known:
        shutil.copy(path, pruned / path.relative_to(whole))
    assert verdicts(pruned) == (later := verdicts(whole))
    assert fleetbench.prune("1d", pruned).removed
    assert verdicts(pruned) == later


@pytest.fixture
def store(tmp_path):
    return Fleet(tmp_path / "store", 1).live(range(NIGHTS))


def test_a_dry_run_counts_and_newer_results_stay(store, capfd):
    before = files(store)
    assert main(["prune", "--older-than", "40d", "--dry-run", "--store", str(store)]) == 0
    assert files(store) == before
    pruned = fleetbench.prune("40d", store)
    said = f"Would remove {pruned.removed} results from {pruned.files} files"
    printed = capfd.readouterr().out
    assert printed.startswith(said)
    assert f"The cut-off is {day(40):%Y-%m-%d}" in printed
    assert count(store) == pruned.kept == NIGHTS * DEVICES - pruned.removed
    newer = f"SELECT count(*) AS rows FROM results WHERE run_id > '{run_id(40)}'"
    assert fleetbench.query(newer, store) == [{"rows": (NIGHTS - 41) * DEVICES}]
    assert len(files(store)) == len(before)


@pytest.mark.parametrize("given", ["90", 90, "6m", "3M", "23h", "2026", "20261201", "2999-01-01"])
def test_a_cut_off_with_no_unit_or_under_a_day_ago_is_refused(tmp_path, given):
    before = files(History(tmp_path).add(0, range(40)).save())
    with pytest.raises(InputError, match="give days, such as 90d"):
        fleetbench.prune(given, tmp_path)
    assert files(tmp_path) == before


def test_an_old_run_of_errors_keeps_nothing_else_from_being_pruned(tmp_path):
    past = History(tmp_path).add(range(8), range(79)).add(range(8), 20, status="error")
    assert fleetbench.prune("1d", past.save()).removed > 8 * 30
    assert count(tmp_path, "status = 'error'") == 8


@pytest.mark.parametrize(("name", "message"), [("0 copy", "is a copy"), ("torn", "damaged store")])
def test_a_store_with_a_copy_or_damage_is_left_alone(store, name, message):
    data = (store / "results" / "0.parquet").read_bytes()
    (store / "results" / f"{name}.parquet").write_bytes(data[:-9] if name == "torn" else data)
    with pytest.raises(InputError, match=message):
        fleetbench.prune("1d", store)


@pytest.mark.slow
def test_it_waits_for_a_report_that_is_under_way(store):
    with Database(Store(store)) as report:
        pruning = threading.Thread(target=fleetbench.prune, args=("1d", store))
        pruning.start()
        pruning.join(8)
        assert pruning.is_alive()
        assert report.fetch("SELECT count(tflops) > 0 AS any, count(*) AS rows FROM results") == [
            {"any": True, "rows": NIGHTS * DEVICES}
        ]
    pruning.join()
    assert count(store) < NIGHTS * DEVICES


# Each change to a folder is one call, so a kill just before each stands for every moment.
KILLED_AT = """
import os, signal, sys
import fleetbench
left = int(sys.argv[1])
def count(event, arguments):
    global left
    if event in ("os.rename", "os.link", "os.remove") and sys.argv[2] in str(arguments[0]):
        if (left := left - 1) < 0:
            os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(count)
fleetbench.prune("1d", sys.argv[2])
"""


@pytest.mark.slow
@pytest.mark.parametrize("moments", [(1, 6, 11), *repeats((0, 2, 3, 4, 5, 7, 8, 9, 10))], ids=str)
def test_kill_9_at_any_moment_leaves_the_same_verdicts(store, tmp_path, moments):
    before, counts = verdicts(store), set()
    for moment in moments:
        copy = shutil.copytree(store, tmp_path / str(moment))
        killed = subprocess.run([sys.executable, "-c", KILLED_AT, str(moment), str(copy)])
        assert killed.returncode == -signal.SIGKILL
        assert verdicts(copy) == before
        counts.add(count(copy))
        fleetbench.prune("1d", copy)
        assert len(list(copy.glob("results/*.parquet"))) == NIGHTS // 8
    assert len(counts) > 2
