"""A copy of fleetbench that declares one more column, as a later release would."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import duckdb

import fleetbench
from fleetbench.agent.measure.telemetry import summarise
from fleetbench.schemas.result import COLUMNS, Outcome, Rates, Status, Telemetry
from tests.scripted import Cluster

BY_TAG = "SELECT tag, count(*) AS rows, list(fan_pct ORDER BY device_id) AS fans FROM results"
BY_TAG += " GROUP BY tag ORDER BY tag"


def check_added_column(store, folder):
    """Both versions write to the store, and each reads all of it."""
    with scripted_cluster() as cluster:
        cluster.submit(store=store, tag="a: old")
        for tag in ("b: old, cut off", "c: resumed", "d: resumed, cut off again"):
            cluster.dies_after = 1
            cluster.submit(store=store, tag=tag)

    seen = run_with_new_column(store, folder)

    assert (
        seen["query"]
        == seen["script"]
        == [
            ["a: old", 3, [None, None, None]],
            ["b: old, cut off", 3, [None, None, None]],
            ["c: resumed", 3, [None, 70.0, 70.0]],
            ["d: resumed, cut off again", 3, [None, 70.0, None]],
            ["e: new", 3, [70.0, 70.0, 70.0]],
        ]
    )
    assert (seen["last_column"], seen["damaged"], seen["compared"]) == ("fan_pct", [], 3)
    assert seen["history"] == [None, None, 70.0, 70.0, 70.0]
    rows = fleetbench.query("FROM results", store)
    assert (len(rows), rows.damaged, "fan_pct" in rows.columns) == (15, (), False)


def run_with_new_column(store, folder):
    package = shutil.copytree(Path(fleetbench.__file__).parent, folder / "fleetbench")
    declarations = package / "schemas" / "result.py"
    line = (
        f'fan_pct: float | None = column({COLUMNS[-1].number + 1}, "DOUBLE", "Fan speed", highest)'
    )
    anchor = "    clock_mhz: "
    declarations.write_text(declarations.read_text().replace(anchor, f"    {line}\n{anchor}"))
    paths = {"PYTHONPATH": f"{folder}{os.pathsep}{Path(__file__).parents[2]}"}
    command = [sys.executable, "-m", __name__, str(store)]
    return json.loads(subprocess.check_output(command, cwd=folder, env=os.environ | paths))


@contextlib.contextmanager
def scripted_cluster():
    cluster = Cluster()
    cluster.has(n1="A100,A100,A100")
    with mock.patch("fleetbench.jobs.job.ClusterExecutor", return_value=cluster):
        yield cluster


def main(store):
    """Runs in the copy."""
    sensors = summarise(Telemetry(), [Telemetry(fan_pct=70), Telemetry(fan_pct=40)], Telemetry())
    measured = Outcome(Status.OK, rates=Rates(100.0), telemetry=sensors)
    with scripted_cluster() as cluster:
        cluster.outcomes = {f"GPU-n1-{index}": measured for index in range(3)}
        cluster.submit(store=store, resume="c: resumed")
        cluster.dies_after = 1
        cluster.submit(store=store, resume="d: resumed, cut off again")
        cluster.submit(store=store, tag="e: new")
    rows, device = fleetbench.query(BY_TAG, store), fleetbench.device("GPU-n1-1", store)
    return {
        "query": [list(row.values()) for row in rows],
        "script": duckdb.connect().execute(fleetbench.views(store)).execute(BY_TAG).fetchall(),
        "last_column": fleetbench.query("FROM results", store).columns[-1],
        "damaged": [*map(str, rows.damaged), *map(str, device.damaged)],
        "history": [row["fan_pct"] for row in sorted(device.history, key=lambda row: row["tag"])],
        "compared": len(fleetbench.compare("a: old", "e: new", store, all_pairs=True).pairs),
    }


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1])))
