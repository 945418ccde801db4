"""Our kernels beside their peers on the shapes of models, on this machine's first NVIDIA GPU.

    python benchmarks/model_shapes.py listed|ragged|drawn|wide|narrow|triton|graph ... [--seed N]

All run as in peers.py, and short launches from graphs. The peer's finalists take their turns with
our kernel, and the best of them counts.
"""

import argparse
import contextlib
import dataclasses
import random
import statistics
from collections.abc import Callable, Iterator

import peers
import torch_peers

from fleetbench.agent import backends
from fleetbench.agent.backends.gpu import GpuSession
from fleetbench.agent.measure.runner import run_case
from fleetbench.agent.measure.timing import Stopwatch
from fleetbench.schemas.case import Impl
from fleetbench.schemas.device import Device
from fleetbench.schemas.ops.gemm import Gemm, Layout
from fleetbench.schemas.suite import cases

MOST_FINALIST_LAG = 0.95  # of the best peer's rate, in a short trial
STEADY_WINDOW_S = 0.2  # is enough below the power limit, where the clock does not swing
FEWEST_LIMITED_OPERATIONS = 30  # for each byte; a product with fewer stays below that limit


def gemm(shape: str, dtype: str = "bf16", pipe: str = "matrix", **options: object) -> Gemm:
    return cases(dtype=dtype, shape=shape, pipe=pipe, **options)[0]


LISTED = [
    *map(gemm, ["4096x1x4096", "10240x16x8192", "16x8192x8192", "8192x64x28672"]),
    *map(gemm, ["57344x128x8192", "8192x256x8192", "1024x1024x1024", "2048x2048x2048"]),
    gemm("2048x2048x128", batch=64),
    *map(gemm, ["8192x1024x28672", "10240x4096x8192"]),
    gemm("8192x8192x8192", layout="nt", beta=1),
    gemm("8192x32x8192", "fp8_e4m3"),
    gemm("7168x4096x2048", "fp8_e4m3"),
]
RAGGED = [gemm("4097x4097x4097"), gemm("50257x2048x768")]
NARROW = [
    gemm("4096x256x4096", "tf32"),
    gemm("2048x128x4096", "fp32", "vector"),
    gemm("1472x475x8832"),
]
WIDE_KINDS = [("tf32", "matrix"), ("fp32", "vector"), ("fp64", "matrix")]
WIDE_KINDS += [("fp32", "vector"), ("fp64", "vector")]


def drawn(seed: int) -> Iterator[Gemm]:
    """Sizes are uniform in their logarithm, and aligned wherever the library would need that."""
    rng = random.Random(seed)
    for _ in range(20):
        width, k = (64 * round(2 ** rng.uniform(3, 9)) for _ in range(2))
        tokens, layout = round(2 ** rng.uniform(0, 13)), rng.choice(["tn", "nt"])
        tokens += -tokens % 8 * (layout == "nt")
        yield gemm(f"{width}x{tokens}x{k}", layout=layout)


def drawn_wide(seed: int) -> Iterator[Gemm]:
    """As `drawn` but half as large, for the types of 32 and 64 bits in each layout they take."""
    rng = random.Random(seed)
    for dtype, pipe in 4 * WIDE_KINDS:
        width, k = (64 * round(2 ** rng.uniform(3, 8)) for _ in range(2))
        tokens = round(2 ** rng.uniform(0, 12))
        layout = rng.choice(list(Layout)) if pipe == "vector" else Layout.TN
        yield gemm(f"{width}x{tokens}x{k}", dtype, pipe, layout=layout)


def contest(
    bench: peers.Bench, rivals: list[peers.Contender], ours: list[peers.Contender]
) -> tuple[float, list[float]]:
    """The best rival's rate, and each of ours."""
    case = bench.case
    is_limited = case.flops >= FEWEST_LIMITED_OPERATIONS * case.footprint
    timed_s = peers.PERIOD_S if is_limited else STEADY_WINDOW_S
    shortlist = bench.shortlist(rivals)
    trials = [bench.time(rival, 0, 0.02).rate for rival in shortlist]
    least = min(trials[0], MOST_FINALIST_LAG * max(trials))
    finalists = [rival for rival, rate in zip(shortlist, trials, strict=True) if rate >= least][:2]
    contenders = [*finalists, *ours]
    order = [*range(len(contenders)), *reversed(range(len(contenders)))]
    rates = [0.0] * len(contenders)
    for turn, index in enumerate(order):
        warm_s = 1.0 if is_limited and not turn else 0.1
        rates[index] += bench.time(contenders[index], warm_s, timed_s).rate / 2
    best = max(range(len(finalists)), key=rates.__getitem__)
    for contender in finalists[best], *ours:
        bench.verify(contender)
    return rates[best], rates[len(finalists) :]


def table(
    session: GpuSession,
    device: Device,
    chosen: list[Gemm],
    rivals_of: Callable[[peers.Bench], list[peers.Contender]] = peers.Bench.library,
    sources: tuple[str | None, ...] = (None,),
) -> None:
    for source in sources:
        session.precompile([dataclasses.replace(case, kernel_arch=source) for case in chosen], {})
    names = " | ".join(f"{source or 'Ours'} | Ratio" for source in sources)
    print(f"\n| Case | Peer | {names} |\n|---|--:|{'--:|--:|' * len(sources)}")
    ratios = []
    for case in chosen:
        with peers.bench_for(session, device, case) as bench:
            peer, ours = contest(bench, rivals_of(bench), [bench.ours(arch) for arch in sources])
        ratios.append([rate / peer for rate in ours])
        cells = " | ".join(f"{rate:.4g} | {rate / peer:.3f}" for rate in ours)
        print(f"| {case.id.removeprefix('gemm-')} | {peer:.4g} | {cells} |", flush=True)
    for column in zip(*ratios, strict=True):
        print(f"Geometric mean {statistics.geometric_mean(column):.3f}, lowest {min(column):.3f}")


def beside_pytorch(session: GpuSession, device: Device) -> None:
    """What a run reports for the library on a small product, against PyTorch's own graph."""
    case, turns = gemm("1024x1024x1024"), 50
    reported = run_case(session, device, dataclasses.replace(case, impl=Impl.VENDOR), {}).sustained
    with peers.bench_for(session, device, case) as bench:
        copies = [bench.workspace.addresses(copy) for copy in range(bench.workspace.copies)]
        replay = torch_peers.graph_of_products(case, copies, turns)
        timing = Stopwatch(session, [replay]).time(1.0, 2 * peers.PERIOD_S)
    rate = case.work * len(copies) * turns * timing.sustained.per_second
    print(f"\n{case.id}: cuBLASLt as reported {reported:.1f}, from PyTorch's graph {rate:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parts = ["listed", "ragged", "drawn", "wide", "narrow", "triton", "graph"]
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--seed", type=int, default=5, help="of the drawn shapes")
    given = parser.parse_args()
    device = peers.first_gpu()
    print(f"{device.name}, driver {device.driver_version}; {torch_peers.versions()}")
    shapes = {"listed": LISTED, "ragged": RAGGED, "drawn": list(drawn(given.seed))}
    shapes |= {"wide": list(drawn_wide(given.seed)), "narrow": NARROW}
    with contextlib.closing(backends.load("cuda").open(device)) as session:
        for part in given.parts:
            if part == "graph":
                beside_pytorch(session, device)
            elif part == "triton":
                sixteen_bit = [case for case in LISTED if case.dtype.bits == 16]
                table(session, device, sixteen_bit, peers.Bench.triton, ("sm_80", "sm_89"))
            else:
                table(session, device, shapes[part])


if __name__ == "__main__":
    main()
