"""Runs `fleetbench submit --all-nodes` five times, and prints how the rates repeat beside cuBLASLt.

python benchmarks/repeatability.py STORE [--runs N]

With `--runs 0` it only reads the store, and needs no GPU.
"""

import argparse
import subprocess
import sys

WORK = "--dtype bf16 --dtype fp16:fp32 --shape 8192x8192x8192 --impl both"
TAG = "repeatability"
SUMMARY = f"""
    WITH measured AS (SELECT * FROM results WHERE tag = '{TAG}' AND status = 'ok')
    SELECT
        own.case_id,
        own.impl,
        count(*) AS runs,
        round(avg(own.tflops), 1) AS tflops,
        round(100 * stddev_samp(own.tflops) / avg(own.tflops), 2) AS sd_pct,
        round(avg(own.tflops / library.tflops), 3) AS vs_cublaslt
    FROM measured AS own
    JOIN measured AS library USING (run_id, device_id, case_id)
    WHERE library.impl = 'cublaslt'
    GROUP BY own.device_id, own.case_id, own.impl
    ORDER BY own.case_id, own.impl DESC
"""


def fleetbench(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "fleetbench.cli", *map(str, arguments)], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("store")
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    for _ in range(arguments.runs):
        fleetbench("submit", "--all-nodes", *WORK.split(), "--tag", TAG, "--store", arguments.store)
    fleetbench("query", SUMMARY, "--store", arguments.store, "--format", "markdown")


if __name__ == "__main__":
    main()
