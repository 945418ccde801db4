"""Time and memory of each report on large made-up stores, beside one grouped scan by plain DuckDB.

python benchmarks/reports.py FOLDER [--nodes 10000] [--runs 30] [--small-runs 5000]
    [--beside CHECKOUT]

The stores are written under FOLDER, once; the default sizes take 6 GB and a few minutes.
`--beside` also times the reports of another checkout, such as the last release, on the same stores.
"""

import argparse
import os
import subprocess
import sys
import time
from datetime import timedelta
from pathlib import Path

import fleetbench

HERE = Path(__file__).resolve().parents[1]
MAX_RATIO, MAX_GB = 2, 2.5
SMALL_FLEET = 25  # nodes, of 8 GPUs each
FACTS = "SELECT count(*) AS rows, min(run_id) AS run, min(device_id) AS device FROM results"
SCAN = """import duckdb, sys
duckdb.sql(f'''CREATE TABLE t AS SELECT hash(device_id, case_id), avg(tflops), max(measured_at)
    FROM '{sys.argv[1]}/results/**/*.parquet' GROUP BY ALL''')"""


def measure(checkout: Path, *arguments: object) -> tuple[float, float]:
    """Seconds and peak GB of a whole process."""
    start, quiet = time.monotonic(), subprocess.DEVNULL
    command = [sys.executable, *map(str, arguments)]
    # Python imports from the working folder before it tries an installed fleetbench.
    child = subprocess.Popen(command, cwd=checkout, stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(child.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1):
        sys.exit(f"failed: {arguments}")
    return time.monotonic() - start, usage.ru_maxrss * 1024 / 1e9


def report_on(store: Path, only: list[str], beside: Path | None) -> bool:
    """Whether every report is within the limits."""
    (row,) = fleetbench.query(FACTS, store)
    commands = {
        "coverage": "report coverage",
        "findings": "report findings",
        "regressions": "report regressions",
        "nodes": "report nodes",
        "device": f"report device {row['device']}",
        "html": f"report html --out {store}.html",
        "prometheus": "report regressions --format prometheus",
        "compare": f"compare {row['run']} latest",
        "runs": "runs",
    }
    scan_s, scan_gb = measure(HERE, "-c", SCAN, store)
    print(f"{store.name}: {row['rows']:,} rows; one scan takes {scan_s:.1f} s, {scan_gb:.2f} GB")
    is_within = True
    for name in only or commands:
        arguments = ("-m", "fleetbench.cli", *commands[name].split(), "--store", store)
        seconds, gb = measure(HERE, *arguments)
        line = f"  {name:12}{seconds:5.1f} s {seconds / scan_s:5.1f} scans {gb:5.2f} GB"
        is_within &= gb <= MAX_GB
        if beside:
            their_s, their_gb = measure(beside, *arguments)
            line += (
                f"; beside it {their_s:5.1f} s {their_gb:5.2f} GB; ratio {seconds / their_s:.2f}"
            )
            is_within &= seconds <= MAX_RATIO * their_s
        print(line, flush=True)
    return is_within


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--nodes", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=30)
    parser.add_argument("--small-runs", type=int, default=5000)
    parser.add_argument("--only", action="append", default=[], metavar="REPORT")
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT")
    given = parser.parse_args()
    is_within = True
    for nodes, runs, apart in (
        (given.nodes, given.runs, timedelta(days=1)),
        (SMALL_FLEET, given.runs, timedelta(days=1)),
        (1, given.small_runs, timedelta(hours=1)),
    ):
        store = given.folder.resolve() / f"{nodes}-nodes-{runs}-runs"
        if runs and not store.exists():
            # In a process of its own, or its memory would count towards each child's peak.
            arguments = f"{str(store)!r}, {nodes}, {runs}, {apart!r}"
            code = f"import datetime, seeded_fleet; seeded_fleet.write({arguments})"
            path = os.environ | {"PYTHONPATH": f"{HERE}{os.pathsep}{HERE / 'benchmarks'}"}
            subprocess.run([sys.executable, "-c", code], env=path, check=True)
        if runs:
            is_within &= report_on(store, given.only, given.beside)
    return int(not is_within)


if __name__ == "__main__":
    sys.exit(main())
