"""How a GEMM's rate varies with its data, on the first NVIDIA GPU: over five seeds, and in a burn.

    python benchmarks/fresh_data.py [--dtype TYPES]

The two burns lie among the plain runs, so that the card's warming falls on both alike.
"""

import argparse
import contextlib
import dataclasses
import statistics

from fleetbench.agent import backends
from fleetbench.agent.measure.runner import run_cases
from fleetbench.schemas.suite import cases

BURN_S, BURNS, RUNS = 4.4, (2, 5), 7


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--dtype", default="fp16:fp32", metavar="TYPES")
    (case,) = cases(dtype=parser.parse_args().dtype, shape="8192x8192x8192", pipe="matrix")
    runs = [
        dataclasses.replace(case, seed=1 + turn, burn_s=BURN_S if turn in BURNS else None)
        for turn in range(RUNS)
    ]
    backend = backends.load("cuda")
    device = backend.discover()[0]
    plain, burns = [], []
    with contextlib.closing(backend.open(device)) as session:
        for run, outcome in zip(runs, run_cases(session, device, runs, {}), strict=True):
            if not outcome.sustained:
                raise SystemExit(f"{run.id}: {outcome.reason}")
            (burns if run.burn_s else plain).append(round(outcome.sustained, 1))
    mean = statistics.fmean(plain)
    print(f"{device.name}, {case.id}")
    print(f"Five seeds: {plain}, a deviation of {statistics.stdev(plain) / mean:.2%}")
    print(f"Burns: {burns}, {statistics.fmean(burns) / mean:.3f} of the plain rate")


if __name__ == "__main__":
    main()
