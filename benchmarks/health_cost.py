"""What `--op health` costs a job that keeps the GPU at full load. It needs PyTorch for that job.

python benchmarks/health_cost.py [--periods 6] [--seconds 10]

Quiet periods alternate with periods in which whole `fleetbench run --op health` commands follow
each other with no pause, so that the card's warming counts against both alike.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np

import fleetbench

MAX_COST_PCT = 1.0
WARM_S = 10
SIDE, LAUNCHES = 8192, 50
# It prints the time after each batch, and always has the next batch queued.
JOB = f"""import time, torch
a, b = (torch.randn({SIDE}, {SIDE}, device="cuda", dtype=torch.bfloat16) for _ in "ab")
before = torch.cuda.Event()
while True:
    for _ in range({LAUNCHES}):
        torch.mm(a, b.T)
    (after := torch.cuda.Event()).record()
    before.synchronize()
    print(time.monotonic(), flush=True)
    before = after"""


def read_for(seconds: float, store: str) -> int:
    """How many readings there were."""
    command = [sys.executable, "-m", "fleetbench.cli", "run", "--op", "health", "--store", store]
    readings, end = 0, time.monotonic() + seconds
    while time.monotonic() < end:
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode > 1:  # 1 is a finding
            sys.exit(done.stdout + done.stderr)
        readings += 1
    return readings


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--periods", type=int, default=6)
    parser.add_argument("--seconds", type=float, default=10)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as store, tempfile.TemporaryFile("a+") as log:
        job = subprocess.Popen([sys.executable, "-c", JOB], stdout=log)
        try:
            while not log.seek(0, 2):
                if job.poll() is not None:
                    sys.exit("the job did not start")
                time.sleep(0.1)
            time.sleep(WARM_S)
            edges, readings = [time.monotonic()], 0
            for period in range(2 * given.periods + 1):
                if period % 2:
                    readings += read_for(given.seconds, store)
                else:
                    time.sleep(given.seconds / 2)
                edges.append(time.monotonic())
            time.sleep(0.5)
        finally:
            job.kill()
            job.wait()
        log.seek(0)
        ends = np.array(log.read().split(), float)
        rows = fleetbench.query("SELECT * FROM results ORDER BY measured_at", store)
    batches = np.diff(np.interp(edges, ends, np.arange(len(ends))))
    rates = batches * LAUNCHES * 2 * SIDE**3 / np.diff(edges) / 1e12
    quiet, read = rates[::2], rates[1::2]
    costs = 100 * (1 - read / ((quiet[:-1] + quiet[1:]) / 2))
    for name, row in (("first", rows[0]), ("last", rows[-1])):
        print(f"{name} reading:", {key: value for key, value in row.items() if value is not None})
    print(f"quiet: {quiet.round(1)} TFLOP/s\nread:  {read.round(1)} TFLOP/s")
    error = statistics.stdev(costs) / len(costs) ** 0.5
    print(
        f"{readings} readings in {np.diff(edges)[1::2].sum():.0f} s cost the job "
        f"{costs.mean():.2f}%, with a standard error of {error:.2f}%"
    )
    return int(costs.mean() >= MAX_COST_PCT or any(row["status"] != "ok" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
