"""What the check of every launch costs each GEMM of `standard`, on this machine's first NVIDIA GPU.

    python benchmarks/check_cost.py CHECKOUT [--only REGEX]

CHECKOUT holds commit 2267475, whose kernels have no check. They take turns with today's on the same
buffers, as in peers.py.
"""

import argparse
import contextlib
import dataclasses
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import peers

from fleetbench.agent import backends
from fleetbench.agent.backends.base import Enqueue
from fleetbench.kernels.kernel import Program, choose
from fleetbench.kernels.launch import Struct, TensorMap
from fleetbench.schemas.case import Impl
from fleetbench.schemas.ops.gemm import Gemm
from fleetbench.schemas.suite import cases

MOST_COST = 0.01


@dataclasses.dataclass(frozen=True)
class Unchecked(Program):
    checkout: Path = Path()

    @property
    def sources(self) -> Mapping[str, str]:
        folder = self.checkout / "kernels" / "cuda"
        files = (folder / f"{self.name}.cu", *sorted(folder.glob("*.cuh")))
        return {file.name: file.read_text() for file in files}


def unchecked(bench: peers.Bench, checkout: Path) -> peers.Contender:
    kernel = choose(bench.case, bench.device.arch or "")
    program = Unchecked(**vars(kernel.program), checkout=checkout)

    def bind(at: Mapping[str, int]) -> Enqueue:
        scalars, units = bench.problem.scalars, bench.session.units
        launch = kernel.config.launch(bench.case, defaultdict(int, at), scalars, units)
        # Less the check's two buffers, and the arguments that follow them.
        maps = [argument for argument in launch.arguments if isinstance(argument, TensorMap)]
        gemm = launch.arguments[len(maps)]
        gemm = Struct(gemm.layout.replace("6Q", "4Q"), gemm.values[:4] + gemm.values[6:])
        launch = dataclasses.replace(launch, arguments=(*maps, gemm), starts_early=False)
        return bench.session.bind(program, launch)

    return bench.bind(bind)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--only", default="", metavar="REGEX", help="of a case id")
    given = parser.parse_args()
    device = peers.first_gpu()
    sized = (next(case.sizes(device)) for case in cases() if case.impl is Impl.FLEETBENCH)
    chosen = [
        case
        for case in sized
        if case.op == Gemm.op and not case.is_lacked_by(device) and re.search(given.only, case.id)
    ]
    print(f"{device.name}\n\n| Case | Checked | Unchecked | Ratio |\n|---|--:|--:|--:|")
    ratios = []
    with contextlib.closing(backends.load("cuda").open(device)) as session:
        session.precompile(chosen, {})
        for case in chosen:
            with peers.bench_for(session, device, case) as bench:
                contenders = {"unchecked": unchecked(bench, given.checkout), "ours": bench.ours()}
                before, now = (figure.rate for figure in peers.hold(bench, contenders).values())
            ratios.append(now / before)
            print(f"| {case.id} | {now:,.1f} | {before:,.1f} | {ratios[-1]:.4f} |", flush=True)
    return int(min(ratios) < 1 - MOST_COST)


if __name__ == "__main__":
    raise SystemExit(main())
