"""Feeds the submitter the rows of a large fleet, and measures its time and memory.

    python benchmarks/submitter.py [--nodes 10000] [--trickle] [--beside CHECKOUT]

`fleetbench submit` runs as it is, in a process of its own. Only Ray's driver is replaced, by one
that replays made-up answers, pickled as the real one sends them. So the figures cover planning,
unpickling, tracking results, progress, the store and the final report, but not Ray or a GPU.

The peer is the least that any submitter must do: unpickle the same answers, and give their fields
to PyArrow's `from_pylist` and `write_table`, with no plan, device columns, parts or report.
With `--beside`, the peer is the submitter of another checkout, such as the last release.

A real fleet answers over hours, and the store gets a part each second. `--trickle` does that with
no pauses: each node's answers make a part. What counts then is the time after the last answer.
"""

import argparse
import json
import os
import pickle
import random
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path
from typing import NamedTuple

from fleetbench.agent.executor import Executor
from fleetbench.agent.result_tracker import CaseResult, track_results
from fleetbench.schemas.device import Device, Node
from fleetbench.schemas.dtypes import DType, Pipe
from fleetbench.schemas.result import Code, Evidence, Outcome, Rates, Status, Telemetry

GPUS = 8
SEEDS = range(1, 11)  # ten cases
MAX_RATIO, MAX_BYTES = 1.5, 2e9
HERE = Path(__file__).resolve().parents[1]
BATCH_ROWS = 2_000
LAST_ANSWER = "last-answer"


class Cost(NamedTuple):
    wall_s: float
    closing_s: float
    cpu_s: float
    peak_bytes: int


def fleet(count):
    draw = random.Random(1)
    abilities = frozenset({(DType.BF16, Pipe.MATRIX)})

    def gpu(index):
        return Device(
            "cuda",
            index,
            "NVIDIA H100 80GB HBM3",
            f"GPU-{uuid.UUID(int=draw.getrandbits(128))}",
            "nvidia",
            "sm_90",
            80 * 2**30,
            f"0000:{index + 1:02x}:00.0",
            str(draw.randrange(10**12, 10**13)),
            "96.00.99.00.01",
            "580.65.06",
            index,
            abilities,
            vendor_impl="cublaslt",
        )

    for number in range(count):
        labels = {"rack": f"r{number // 4}"}
        yield Node(f"node-{number:05}", tuple(map(gpu, range(GPUS))), labels, str(number))


def outcome(draw, case):
    rate = 600 + 4 * draw.random()
    trace = tuple(round(rate + draw.gauss(0, 20), 1) for _ in range(22))  # four digits
    return Outcome(
        Status.OK,
        code=Code(f"wgmma-{case:016x}", "sm_90a", True, None, "nvrtc 13.0"),
        rates=Rates(rate, rate + 100, None, draw.random(), 1200, 2 + draw.random(), trace),
        evidence=Evidence(1e-3 * case, f"{case:032x}", f"{case + 99:032x}"),
        telemetry=Telemetry(
            *(1400 + draw.random(), 2619.0, 690 + draw.random(), 700.0, 61.0, 70.0),
            *(("power",), 5, 16, True, 0, 0, 0, ()),
        ),
    )


def prepare(folder, nodes, batch_rows):
    draw, rows = random.Random(2), nodes * GPUS * len(SEEDS)
    with (folder / "answers").open("wb") as file:
        for first in range(0, rows, batch_rows):
            places = (
                divmod(row, len(SEEDS)) for row in range(first, min(rows, first + batch_rows))
            )
            batch = [CaseResult(at, case, outcome(draw, case)) for at, case in places]
            # Each came from a node by itself, and so shares no object with another.
            pickle.dump([pickle.loads(pickle.dumps(answer)) for answer in batch], file)
    (folder / "nodes").write_bytes(pickle.dumps(list(fleet(nodes))))
    (folder / "suite.toml").write_text(f'[[case]]\ndtype = "bf16"\nseed = {list(SEEDS)}\n')


def replay(folder):
    with (folder / "answers").open("rb") as file:
        while file.peek(1):
            yield pickle.load(file)
    (folder / LAST_ANSWER).write_text(str(time.monotonic()))


def trickling(folder):
    from fleetbench.aggregator.store import writer

    writer._FLUSH_S = 0
    return submitter(folder)


def submitter(folder):
    from fleetbench.cli import main
    from fleetbench.jobs import job

    class Replaying(Executor):
        description, is_joined = "a replayed cluster", True

        def inventory(self, backend=None):
            return pickle.loads((folder / "nodes").read_bytes())

        def execute(self, plan, options):
            def measure(work):
                pickle.dumps(work)  # on its way to the driver
                return replay(folder)

            return track_results(plan, measure)

    job.ClusterExecutor = lambda *_: Replaying()
    where = ["--store", str(folder / "store"), "--suite", str(folder / "suite.toml")]
    return main(["submit", "--all-nodes", *where, "--format", "json"])


def peer(folder):
    import pyarrow as pa
    import pyarrow.parquet as pq

    def row(at, case, result):
        groups = (result.code, result.rates, result.evidence, result.telemetry)
        fields = {name: value for group in groups for name, value in vars(group).items()}
        return {"at": at, "case": case, "measured_at": result.measured_at, **fields}

    tables = [pa.Table.from_pylist([row(*answer) for answer in batch]) for batch in replay(folder)]
    pq.write_table(pa.concat_tables(tables), folder / "peer.parquet", compression="zstd")


def measure(checkout, part, nodes, batch_rows):
    """Runs one part of the checkout's own copy of this script, in a fresh process."""
    script, rows = checkout / "benchmarks" / "submitter.py", nodes * GPUS * len(SEEDS)
    where = {"cwd": script.parent, "env": os.environ | {"PYTHONPATH": str(checkout)}}
    with tempfile.TemporaryDirectory(prefix="fleetbench-") as folder:
        code = f"from submitter import *; prepare(Path({folder!r}), {nodes}, {batch_rows})"
        subprocess.run([sys.executable, "-c", code], check=True, **where)
        began = time.monotonic()
        command = [sys.executable, script, "--part", part, "--folder", folder]
        with subprocess.Popen(command, stdout=subprocess.PIPE, **where) as process:
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"the {part} of {checkout} failed")
        ended, answered = time.monotonic(), float(Path(folder, LAST_ANSWER).read_text())
    if part != "peer" and (verified := sum(row["verified"] for row in json.loads(output))) != rows:
        sys.exit(f"the report counts {verified:,} verified rows of {rows:,}")
    cpu_s = usage.ru_utime + usage.ru_stime
    return Cost(ended - began, ended - answered, cpu_s, usage.ru_maxrss * 1024)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--nodes", type=int, default=10_000)
    parser.add_argument("--trickle", action="store_true", help="write a part for each node")
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT", help="time this one as the peer")
    parts = {part.__name__: part for part in (submitter, trickling, peer)}
    parser.add_argument("--part", choices=parts, help=argparse.SUPPRESS)
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.part:
        return parts[arguments.part](arguments.folder)
    nodes, beside = arguments.nodes, arguments.beside
    part = "trickling" if arguments.trickle else "submitter"
    size = nodes, GPUS * len(SEEDS) if arguments.trickle else BATCH_ROWS
    ours = measure(HERE, part, *size)
    theirs = measure(beside.resolve(), part, *size) if beside else measure(HERE, "peer", *size)
    print(f"{nodes:,} nodes x {GPUS} GPUs x {len(SEEDS)} cases")
    for label, cost in (("submitter", ours), ("peer", theirs)):
        print(
            f"{label:10} {cost.wall_s:6.1f} s  {cost.cpu_s:6.1f} s of CPU  "
            f"{cost.peak_bytes / 1e9:5.2f} GB  {cost.closing_s:5.1f} s after the last answer"
        )
    ratios = Cost(*(mine / other for mine, other in zip(ours, theirs, strict=True)))
    print(
        f"ratio      {ratios.wall_s:6.2f}    {ratios.cpu_s:6.2f}           "
        f"{ratios.peak_bytes:5.2f}     {ratios.closing_s:5.2f}"
    )
    return int(ours.peak_bytes > MAX_BYTES or (bool(beside) and ratios.wall_s > MAX_RATIO))


if __name__ == "__main__":
    sys.exit(main())
