"""Sets each kernel beside its peer on this machine's first GPU, and prints a Markdown table.

    python benchmarks/peers.py [--only REGEX] [--json FILE]

Needs a CUDA extra, PyTorch and Triton. Contenders share one set of buffers and so the same data.
They take turns under unbroken load, forwards and then backwards, so that drift as the card warms
falls on all alike. Every GEMM's timed output is verified, the peer's too.
"""

import argparse
import contextlib
import dataclasses
import json
import re
import statistics
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import torch_peers

from fleetbench.agent import backends
from fleetbench.agent.backends.base import Enqueue, Implementation, Recorder
from fleetbench.agent.backends.cuda.cublaslt import CublasLt
from fleetbench.agent.backends.gpu import GpuSession
from fleetbench.agent.backends.library import fastest_first
from fleetbench.agent.measure.reference import Problem
from fleetbench.agent.measure.telemetry import Sampler
from fleetbench.agent.measure.timing import Stopwatch, rates_of
from fleetbench.agent.measure.workspace import Workspace
from fleetbench.agent.ops import procedure_of
from fleetbench.agent.ops.arithmetic import copies_for
from fleetbench.kernels.kernel import Tuning, choose
from fleetbench.schemas.case import Case
from fleetbench.schemas.device import Device
from fleetbench.schemas.ops.adam import Adam
from fleetbench.schemas.suite import cases

SIZES = ("4096x4096x4096", "8192x8192x8192")
SETTLE_S = 0.3  # after a change of contender; the card is under load already
PERIOD_S = 1.1  # of the clock's swing


@dataclasses.dataclass(frozen=True)
class Figure:
    rate: float
    clock_mhz: float | None
    power_w: float | None


class Contender(NamedTuple):
    launches: list[Enqueue]
    record: Recorder = lambda _: None
    implementation: Implementation | None = None
    """Of ours, whose own checks are read at the end."""


@dataclasses.dataclass(frozen=True)
class Bench:
    session: GpuSession
    device: Device
    case: Case
    workspace: Workspace
    problem: Problem
    cleanup: contextlib.ExitStack

    def bind(self, bind_one: Callable[[Mapping[str, int]], Enqueue]) -> Contender:
        launches = [bind_one(self.workspace.addresses(i)) for i in range(self.workspace.copies)]
        return Contender(launches, lambda some: self.session.record(some, self.cleanup))

    def ours(self, kernel_arch: str | None = None, tuning: Tuning | None = None) -> Contender:
        case = dataclasses.replace(self.case, kernel_arch=kernel_arch)
        implementation = self.session.implement(case, tuning or {})
        self.cleanup.callback(implementation.close)
        bound = self.bind(lambda at: implementation.bind(at, self.problem.scalars))
        return Contender(bound.launches, implementation.record, implementation)

    def shortlist(self, peers: list[Contender]) -> list[Contender]:
        """The three fastest in short turns through the copies, fastest first."""
        order = fastest_first(self.session, [peer.launches for peer in peers])
        return [peers[index] for index in order[:3]]

    def library(self) -> list[Contender]:
        """Each algorithm of cuBLASLt's heuristic."""
        library = CublasLt(self.session, self.case, self.device.arch or "")
        self.cleanup.callback(library.close)
        return [
            self.bind(lambda at, one=one: library.bind_to(one, at, self.problem.scalars))
            for one in library.candidates
        ]

    def triton(self) -> list[Contender]:
        """Each configuration of Triton's kernel."""
        return [
            self.bind(
                lambda at, one=one: torch_peers.triton_mma_sync(self.session, self.case, one, at)
            )
            for one in torch_peers.tilings_for(self.case)
        ]

    def time(self, contender: Contender, warm_s: float, timed_s: float) -> Figure:
        sampler = Sampler(self.session.monitor)
        stopwatch = Stopwatch(self.session, contender.launches, contender.record)
        timing = stopwatch.time(warm_s, timed_s, None, sampler.start)
        rates, sensors = rates_of(self.case, timing), sampler.summary()
        return Figure(rates.sustained or 0, sensors.clock_mhz, sensors.power_w)

    def verify(self, contender: Contender) -> None:
        self.workspace.poison()
        contender.launches[0]()
        self.workspace.check(self.problem, [0], is_uniform=False)
        if contender.implementation and (found := contender.implementation.mismatches()).launches:
            raise SystemExit(f"{self.case.id}: {found}")


def first_gpu() -> Device:
    usable = (d for d in backends.load("cuda").discover() if d.ordinal == 0 and not d.fault)
    if device := next(usable, None):
        return device
    raise SystemExit("no usable NVIDIA GPU; `fleetbench doctor` says why")


@contextlib.contextmanager
def bench_for(session: GpuSession, device: Device, case: Case) -> Iterator[Bench]:
    problem = procedure_of(case).timed_problem(case)
    with contextlib.ExitStack() as cleanup:
        workspace = Workspace(session, case, copies_for(session, device, case))
        cleanup.enter_context(workspace).load(problem)
        yield Bench(session, device, case, workspace, problem, cleanup)


def best_of(bench: Bench, peers: list[Contender]) -> Contender:
    """The best in short turns each get a sustained trial too, since under a power limit the one
    that takes the fewest cycles need not be the fastest."""
    finalists = bench.shortlist(peers)
    bench.time(finalists[0], 0.5, 0.1)
    return max(finalists, key=lambda peer: bench.time(peer, 0.05, PERIOD_S).rate)


def versus_cublaslt(bench: Bench) -> dict[str, Contender]:
    return {"cuBLASLt": best_of(bench, bench.library()), bench.case.types: bench.ours()}


def versus_triton(bench: Bench) -> dict[str, Contender]:
    ours = {f"fp16:fp32, {arch} source": bench.ours(arch) for arch in ("sm_80", "sm_89")}
    return {"Triton `mma.sync`": best_of(bench, bench.triton()), **ours}


def versus_fused_adam(bench: Bench) -> dict[str, Contender]:
    peer = torch_peers.fused_adam(bench.case, bench.workspace.addresses(0), bench.problem.scalars)
    kernel = choose(bench.case, bench.device.arch or "")
    contenders = {"PyTorch fused Adam": Contender([peer])}
    for unroll in (1, 2, 4, 8):
        config = dataclasses.replace(kernel.config, unroll=unroll)
        name = f"Adam, unroll {unroll}" + (" (default)" if config == kernel.config else "")
        contenders[name] = bench.ours(tuning={kernel.tuning_key: config})
    return contenders


def contests() -> Iterator[tuple[Case, Callable[[Bench], dict[str, Contender]]]]:
    matrix = ["bf16", "fp16", "fp16:fp32", "fp8_e4m3", "tf32", "int8", "fp64"]
    for case in cases(dtype=matrix, pipe="matrix", shape=SIZES):
        yield case, versus_cublaslt
    for case in cases(dtype="fp32", pipe="vector", shape=SIZES):
        yield case, versus_cublaslt
    for case in cases(dtype="fp16:fp32", pipe="matrix", shape=SIZES):
        yield case, versus_triton
    yield cases(op="adam", pipe="vector", elements=2**27)[0], versus_fused_adam


def hold(bench: Bench, contenders: dict[str, Contender]) -> dict[str, Figure]:
    """Each contender's mean over its two turns. The first contender is the peer."""
    windows = bench.session.windows
    is_adam = bench.case.op == Adam.op
    timed_s = PERIOD_S if is_adam else windows.timed_s  # Adam stays far below the power limit
    turns: dict[str, list[Figure]] = {name: [] for name in contenders}
    for turn, name in enumerate([*contenders, *reversed(contenders)]):
        turns[name].append(bench.time(contenders[name], SETTLE_S if turn else 1.0, timed_s))
    # PyTorch's Adam works in place, with bias corrections, so our reference is not its own.
    for contender in list(contenders.values())[is_adam:]:
        bench.verify(contender)
    return {
        name: Figure(*map(statistics.fmean, zip(*map(dataclasses.astuple, figures), strict=True)))
        for name, figures in turns.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", metavar="REGEX", help="of a case id and its contest")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also save the figures here")
    arguments = parser.parse_args()
    chosen = [(c, f) for c, f in contests() if re.search(arguments.only, f"{c.id} {f.__name__}")]
    device = first_gpu()
    print(f"{device.name}, driver {device.driver_version}; {torch_peers.versions()}\n")
    print("| Kernel | Size | Rate | Peer | Peer's rate | Ratio | MHz, ours and peer's |")
    print("|---|---|--:|---|--:|--:|---|")
    saved = []
    with contextlib.closing(backends.load("cuda").open(device)) as session:
        session.precompile([case for case, _ in chosen], {})
        for case, contenders_of in chosen:
            with bench_for(session, device, case) as bench:
                figures = hold(bench, contenders_of(bench))
            (peer_name, peer), *ours = figures.items()
            size = f"{case.elements:,}" if isinstance(case, Adam) else f"{case.size.m}³"
            for name, own in ours:
                print(
                    f"| {name} | {size} | {own.rate:,.1f} | {peer_name} | {peer.rate:,.1f} "
                    f"| {own.rate / peer.rate:.3f} | {own.clock_mhz:.0f}, {peer.clock_mhz:.0f} |",
                    flush=True,
                )
            saved.append({"case_id": case.id} | {n: vars(f) for n, f in figures.items()})
            if arguments.json:
                arguments.json.write_text(json.dumps(saved, indent=1))


if __name__ == "__main__":
    main()
