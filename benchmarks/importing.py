"""How long importing and judging a large SuperBench file takes, beside a plain json.loads pass.

    python benchmarks/importing.py [--nodes 10000] [--other-metrics 380] [--repeats 5]

The file is seeded: 8 GPUs a node and 9 GEMM metrics, with one GPU in 1,000 made 20% slow. Metrics
that are not GEMMs bring each line to the size of those in SuperBench's own sample: 460 keys, 21 KB.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

GPUS = 8
GFLOPS = {
    "fp64_flops": 9_030,
    "fp32_flops": 18_360,
    "fp16_flops": 33_800,
    "fp64_tc_flops": 18_950,
    "tf32_tc_flops": 128_000,
    "bf16_tc_flops": 264_000,
    "fp16_tc_flops": 279_000,
    "int8_tc_iops": 475_000,
    "int4_tc_iops": 970_000,
}
FLEETBENCH = (sys.executable, "-m", "fleetbench.cli")
PEER = "import json, sys; print(sum(len(json.loads(line)) for line in open(sys.argv[1])))"


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float
    output: str


def write_file(path: Path, nodes: int, other_metrics: int) -> set[str]:
    """Returns the slow devices."""
    random = np.random.default_rng(1)
    is_slow = random.random((nodes, GPUS)) < 0.001
    keys = [f"gemm-flops/{metric}:{gpu}" for metric in GFLOPS for gpu in range(GPUS)]
    keys += [f"nccl-bw/reduce_{size}:0" for size in range(other_metrics)]
    codes = {f"gemm-flops/return_code:{gpu}": 0 for gpu in range(GPUS)}
    with path.open("w") as file:
        for node in range(nodes):
            rates = np.outer(list(GFLOPS.values()), np.where(is_slow[node], 0.8, 1)).ravel()
            values = np.append(rates, np.full(other_metrics, 200)) * random.normal(
                1, 0.003, len(keys)
            )
            figures = dict(zip(keys, values.tolist(), strict=True))
            print(json.dumps({"node": f"node-{node:05}"} | codes | figures), file=file)
    return {f"node-{node:05}/index:{gpu}" for node, gpu in np.argwhere(is_slow)}


def measure(*command: object) -> Cost:
    start = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        output = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1):
        sys.exit(f"failed: {command}")
    cpu_s = usage.ru_utime + usage.ru_stime
    return Cost(time.perf_counter() - start, cpu_s, usage.ru_maxrss / 1024, output)


def one_round(path: Path) -> dict[str, Cost]:
    with tempfile.TemporaryDirectory() as folder:
        store = f"--store={folder}/store"
        lacking = ("--sku=A100-SXM4-80GB", "--measured-at=2025-01-01")
        load = (*FLEETBENCH, "import", path, *lacking, store)
        return {
            "json.loads": measure(sys.executable, "-c", PEER, path),
            "import": measure(*load),
            "judge": measure(*FLEETBENCH, "report", "regressions", store, "--format=json"),
            "import again": measure(*load),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=10_000)
    parser.add_argument("--other-metrics", type=int, default=380)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "results-summary.jsonl")
        slow = write_file(path, arguments.nodes, arguments.other_metrics)
        rounds = [one_round(path) for _ in range(arguments.repeats)]
        size_mb = path.stat().st_size / 1e6
    print(f"{arguments.nodes:,} nodes, {size_mb:.0f} MB; medians of {arguments.repeats}")
    print(f"{'':20}{'wall s':>8}{'CPU s':>8}{'peak MB':>9}{'x json.loads':>14}")
    for name in rounds[0]:
        figures = [(*c[name][:3], c[name].wall_s / c["json.loads"].wall_s) for c in rounds]
        wall_s, cpu_s, peak_mb, ratio = map(statistics.median, zip(*figures, strict=True))
        print(f"{name:20}{wall_s:8.2f}{cpu_s:8.2f}{peak_mb:9.0f}{ratio:14.1f}")
    totals = sorted(costs["import"].wall_s + costs["judge"].wall_s for costs in rounds)
    print("import and judge, each round:", ", ".join(f"{total:.1f} s" for total in totals))
    found = {row["device_id"] for row in json.loads(rounds[0]["judge"].output)}
    print(f"found {len(found & slow)} of {len(slow)} slow GPUs, and {len(found - slow)} others")


if __name__ == "__main__":
    main()
