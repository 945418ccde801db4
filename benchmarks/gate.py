"""How long `gate --store` takes beside a large store, against an empty one, on a stand-in card.

python benchmarks/gate.py FOLDER [--nodes 1900] [--runs 30] [--repeats 5]

The large store is written under FOLDER, once; the default has 4 million rows.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import seeded_fleet

import fleetbench
from tests import standin

MAX_RATIO = 1.3


def gate_s(store: Path, faults: str, cache: str) -> float:
    variables = os.environ | standin.environment("L4", "gated", faults)
    variables |= {"FLEETBENCH_CACHE": cache, "FLEETBENCH_NODE": "gated"}
    command = [sys.executable, "-m", "fleetbench.cli", "gate", "--store", store]
    start = time.monotonic()
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    if done.returncode != bool(faults) or "Cannot use" in done.stderr:
        sys.exit(done.stdout + done.stderr)
    return time.monotonic() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--nodes", type=int, default=1900)
    parser.add_argument("--runs", type=int, default=30)
    parser.add_argument("--repeats", type=int, default=5)
    given = parser.parse_args()
    large = given.folder.resolve() / f"gate-{given.nodes}-nodes-{given.runs}-runs"
    if not large.exists():
        seeded_fleet.write(str(large), given.nodes, given.runs)
    print(f"{fleetbench.query('SELECT count(*) AS n FROM results', large)[0]['n']:,} rows")
    ratios = []
    for verdict, faults in (("passes", ""), ("fails", "0:fp16:fp32=wrong")):
        with tempfile.TemporaryDirectory() as empty, tempfile.TemporaryDirectory() as cache:
            pairs = [
                [gate_s(store, faults, cache) for store in (Path(empty), large)]
                for _ in range(given.repeats)
            ]
        ratios.append(statistics.median(beside / alone for alone, beside in pairs))
        print(f"a gate that {verdict}: {ratios[-1]:.2f} times as long as beside an empty store")
    return int(max(ratios) > MAX_RATIO)


if __name__ == "__main__":
    sys.exit(main())
