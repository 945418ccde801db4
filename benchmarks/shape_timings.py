"""Times the kernels that drawn shapes may get, on this machine's first GPU, for fit_shape_rule.py.

    python benchmarks/shape_timings.py FILE [--kind fp32-vector ...] [--seed N] [--seconds S]

Each shape's likeliest configurations, and the vendor's library, run in short bursts from graphs.
Every kernel is verified the first time that it runs. FILE gains a line of JSON for each shape.
"""

import argparse
import contextlib
import dataclasses
import itertools
import json
import multiprocessing
import random
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from fleetbench.agent import backends
from fleetbench.agent.backends.base import Enqueue, Recorder
from fleetbench.agent.backends.gpu import GpuSession
from fleetbench.agent.measure.workspace import Workspace
from fleetbench.agent.ops import procedure_of
from fleetbench.agent.ops.arithmetic import copies_for
from fleetbench.kernels.compile.compilers import compiler_for
from fleetbench.kernels.kernel import Kernel, Program, choose
from fleetbench.plumbing.errors import RunError, UnsupportedError
from fleetbench.schemas.case import Impl
from fleetbench.schemas.device import Device
from fleetbench.schemas.ops.gemm import Gemm, Layout
from fleetbench.schemas.suite import cases

KINDS = ["bf16-matrix", "tf32-matrix", "fp64-matrix", "fp32-vector", "fp64-vector"]
BURST_S = 3e-4
FOOTPRINTS = 5e5, 3e8  # bytes: less needs too many copies, and more takes too long to prepare
MOST_OPERATIONS = {"bf16-matrix": 4e11, "tf32-matrix": 2e11}  # in a launch; 4e10 for the others
MOST_LAG = 2.5  # a configuration is not timed if its estimate is so many times the best
TRIED = {"gemm_wgmma": 16}  # for each shape; 60 for the families whose shapes share their binaries


def drawn(kind: str, rng: random.Random) -> Gemm:
    """Half are a model's layers. The others are of any proportions, and some are batches."""
    dtype, pipe = kind.split("-")
    layouts = list(Layout) if pipe == "vector" or dtype in ("bf16", "fp16") else [Layout.TN]
    while True:
        if rng.random() < 0.5:
            m, k = (64 * round(2 ** rng.uniform(3, 9)) for _ in range(2))
            n, batch = round(2 ** rng.uniform(0, 13)), 1
        else:
            m, n, k = (round(2 ** rng.uniform(*span)) for span in ((2, 14), (2, 14), (4, 17)))
            batch = round(2 ** rng.uniform(1, 10)) if rng.random() < 0.25 else 1
        layout = rng.choice([Layout.TN, *layouts])
        (case,) = cases(dtype=dtype, pipe=pipe, shape=f"{m}x{n}x{k}", layout=layout, batch=batch)
        is_quick = case.flops <= MOST_OPERATIONS.get(kind, 4e10)
        if is_quick and FOOTPRINTS[0] <= case.footprint <= FOOTPRINTS[1]:
            return case


def likeliest(case: Gemm, arch: str, units: int) -> list[Kernel]:
    """The rule's choice, those that it ranks next, and a sample of the rest."""
    default = choose(case, arch)
    estimates = default.config.estimates(case, default.card(units))
    ranked = sorted(estimates, key=estimates.__getitem__)
    ranked = [each for each in ranked if estimates[each] <= MOST_LAG * estimates[ranked[0]]]
    half = TRIED.get(default.config.family, 60) // 2
    rest = ranked[half : 10 * half]
    sample = random.Random(case.id).sample(rest, min(half, len(rest)))
    configs = dict.fromkeys([choose(case, arch, units=units).config, *ranked[:half], *sample])
    return [dataclasses.replace(default, config=config) for config in configs]


def compiled(case: Gemm, arch: str, units: int) -> list[Kernel]:
    kernels = likeliest(case, arch, units)
    # Shuffled, so that processes seldom compile the same kernel at once.
    for kernel in random.sample(kernels, len(kernels)):
        compiler_for(arch).build(kernel.program)
    return kernels


class Timer:
    def __init__(self, session: GpuSession, device: Device) -> None:
        self._session, self._device = session, device
        self._verified: set[Program] = set()

    def time(self, case: Gemm, kernels: Iterable[Kernel]) -> dict[str, Any]:
        session, problem = self._session, procedure_of(case).timed_problem(case)
        timings = []
        with Workspace(session, case, copies_for(session, self._device, case)) as workspace:
            workspace.load(problem)
            copies = [workspace.addresses(copy) for copy in range(workspace.copies)]
            for kernel in kernels:
                ours = session.implement(case, {kernel.shape_key: kernel.config})
                with contextlib.closing(ours):
                    workspace.poison()
                    launches = [ours.bind(at, problem.scalars) for at in copies]
                    seconds = self._seconds(launches, ours.record)
                    if ours.mismatches().launches:
                        raise SystemExit(f"{case.id}: {kernel.config} gave differing sums")
                    if kernel.program not in self._verified:
                        workspace.check(problem, [0], ours.is_uniform)
                        self._verified.add(kernel.program)
                timings.append({"seconds": seconds, **dataclasses.asdict(kernel.config)})
            library = self._library_seconds(case, copies, problem.scalars)
        shape = {"shape": str(case.size), "layout": case.layout, "batch": case.batch}
        return {
            "arch": self._device.arch,
            "units": session.units,
            "case": {"dtype": case.types, "pipe": case.pipe, **shape},
            "library_seconds": library,
            "timings": timings,
        }

    def _library_seconds(self, case: Gemm, copies: Any, scalars: Any) -> float | None:
        try:
            library: Any = self._session.implement(dataclasses.replace(case, impl=Impl.VENDOR), {})
        except (RunError, UnsupportedError):
            return None
        with contextlib.closing(library):
            return min(
                self._seconds([library.bind_to(one, at, scalars) for at in copies], library.record)
                for one in library.candidates
            )

    def _seconds(self, launches: Sequence[Enqueue], record: Recorder) -> float:
        """Of one launch, in the faster of two bursts."""
        session = self._session
        launches[0]()  # loads its code, which cannot be done while a graph is recorded
        start = session.mark()
        launches[-1]()
        turn_s = len(launches) * session.seconds_between(start, session.mark())
        turns = max(1, round(BURST_S / turn_s))
        replay = record([*launches] * turns)
        replay()
        marks = [session.mark()]
        for _ in range(2):
            replay()
            marks.append(session.mark())
        burst_s = min(itertools.starmap(session.seconds_between, itertools.pairwise(marks)))
        return burst_s / turns / len(launches)


@contextlib.contextmanager
def first_gpu() -> Iterator[tuple[GpuSession, Device]]:
    for backend in map(backends.load, ("cuda", "hip")):
        for device in backend.discover():
            if device.ordinal is not None and not device.fault:
                with contextlib.closing(backend.open(device)) as session:
                    yield session, device
                return
    raise SystemExit("no usable GPU; `fleetbench doctor` says why")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", type=Path)
    parser.add_argument("--kind", action="append", help="TYPE-PIPE. Default: all that the card has")
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--shapes", type=int, default=60, help="of each kind")
    parser.add_argument("--seconds", type=float, default=1800, help="after which it stops early")
    given = parser.parse_args()
    deadline, rng = time.monotonic() + given.seconds, random.Random(given.seed)
    pool = ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn"))
    with first_gpu() as (session, device), given.file.open("a") as out:
        kinds = given.kind or [k for k in KINDS if tuple(k.split("-")) in device.abilities]
        chosen = [drawn(kind, rng) for _ in range(given.shapes) for kind in kinds]
        futures = [pool.submit(compiled, case, device.arch, session.units) for case in chosen]
        timer = Timer(session, device)
        for case, kernels in zip(chosen, futures, strict=True):
            if time.monotonic() > deadline:
                break
            print(json.dumps(timer.time(case, kernels.result())), file=out, flush=True)
    pool.shutdown(cancel_futures=True)


if __name__ == "__main__":
    main()
