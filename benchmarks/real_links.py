"""Whether the link rules leave real, sound links alone, find a planted loss, and see a split.

python benchmarks/real_links.py FOLDER

The folder holds cloud-gpus/peer-copies.csv and link-logs/nccl-all-pairs.csv (see
docs/performance.md). Their figures are written out as the tools print them, and imported. The exit
code is 1 if a sound instance fails, a planted loss is missed, or a node is blamed for the split.
"""

import argparse
import csv
import json
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import fleetbench

LOSS, FEWEST_GPUS = 0.20, 4
Row = dict[str, str]


def nvbandwidth_log(node: str, rows: list[Row], slow_gpu: int | None = None) -> str:
    gpus, tests = range(gpu_count(rows)), []
    for test in ("read_ce", "write_ce"):
        matrix = [["N/A"] * len(gpus) for _ in gpus]
        for row in (row for row in rows if row["test"] == test):
            ends = int(row["source_index"]), int(row["destination_index"])
            worker, other = ends[::-1] if test == "read_ce" else ends
            matrix[worker][other] = f"{float(row['gb_s']) * (1 - LOSS * (slow_gpu in ends)):f}"
        tests.append({"name": f"device_to_device_memcpy_{test}", "bandwidth_matrix": matrix})
    devices = [f"{gpu}: {rows[0]['name']} (00000000:{gpu + 1:02x}:00): ({node})" for gpu in gpus]
    return json.dumps({"nvbandwidth": {"GPU Device list": devices, "testcases": tests}})


def gpu_count(rows: list[Row]) -> int:
    return 1 + max(int(row["source_index"]) for row in rows)


def nccl_log(row: Row) -> str:
    gpus = range(int(row["gpus_per_node"]))
    ranks = [(row[node], gpu) for node in ("node_a", "node_b") for gpu in gpus]
    lines = ["# Collective test starting: alltoall_perf"]
    lines.append(f"# nThread 1 nGpus 1 minBytes {2**28} maxBytes {2**34} step: 64(factor)")
    lines += (
        f"#  Rank {rank} Pid 1 on {node} device {gpu} [0000:{gpu + 1:02x}:00] NVIDIA H100 80GB HBM3"
        for rank, (node, gpu) in enumerate(ranks)
    )
    lines.append("# size count type redop root time algbw busbw #wrong")
    for size, column in ((2**28, "busbw_256mib"), (2**34, "busbw_16gib")):
        if rate := row[column]:
            lines.append(f"{size} {size // 8} double none -1 1 {rate} {rate} 0")
    ends = {"complete": "# Out of bounds values : 0 OK", "error": "Test NCCL failure"}
    return "\n".join([*lines, ends.get(row["status"], "")])


def judge(logs: Iterable[str]) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        path, store = Path(folder, "all.log"), Path(folder, "store")
        path.write_text("\n".join(logs))
        fleetbench.import_results(path, store, measured_at=datetime.now(UTC))
        return fleetbench.links(store).findings


def check_copies(path: Path) -> bool:
    instances = defaultdict(list)
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            if row["test"] in ("read_ce", "write_ce"):
                instances[f"{row['cloud']}-{row['instance']}"].append(row)
    sound = [nvbandwidth_log(node, rows) for node, rows in instances.items()]
    flagged = {row["node"] for row in judge(sound)}
    print(f"Sound instances with a finding: {len(flagged)} of {len(instances)}", *sorted(flagged))
    # Each planted copy is a SKU of its own, so that only its own other paths can show the loss.
    planted = {
        f"{node}-{gpu}": (gpu, [row | {"name": f"{row['name']} {node} {gpu}"} for row in rows])
        for node, rows in instances.items()
        for gpu in range(gpu_count(rows))
        if gpu_count(rows) >= FEWEST_GPUS
    }
    named = defaultdict(dict)
    for row in judge(nvbandwidth_log(node, rows, gpu) for node, (gpu, rows) in planted.items()):
        if row["severity"] == "fail":
            named[row["node"]][int(row["pci_bus_id"][5:7], 16) - 1] = row["cause_code"]
    outcomes = Counter(_outcome(gpu, named[node]) for node, (gpu, _) in planted.items())
    print(f"Planted losses of {LOSS:.0%}: {len(planted)}")
    for outcome, count in outcomes.most_common():
        print(f"  {outcome}: {count}")
    return not (flagged or outcomes["missed"] or outcomes["blamed others"])


def _outcome(gpu: int, named: dict[int, str]) -> str:
    if gpu not in named:
        return "missed"
    if named == {gpu: "gpu"}:
        return "named the GPU alone"
    return "named its only link" if [*named.values()] == ["link"] * 2 else "blamed others"


def check_pairs(path: Path) -> bool:
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    holds = True
    for gpus in sorted({row["gpus_per_node"] for row in rows}):
        findings = judge(nccl_log(row) for row in rows if row["gpus_per_node"] == gpus)
        kinds = {(r["node"], r["severity"], r["cause_code"], r["action"]) for r in findings}
        print(f"All pairs, with {gpus} of each node's GPUs:")
        for (severity, code, action), nodes in sorted(Counter(each[1:] for each in kinds).items()):
            print(f"  {severity} {code}, {action}: {nodes} nodes")
        holds &= {row["cause_code"] for row in findings} <= {"network", "route"}
    return holds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    copies = check_copies(folder / "cloud-gpus" / "peer-copies.csv")
    pairs = check_pairs(folder / "link-logs" / "nccl-all-pairs.csv")
    sys.exit(not (copies and pairs))


if __name__ == "__main__":
    main()
