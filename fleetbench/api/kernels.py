"""Listing, building and tuning kernels."""

import contextlib
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from fleetbench.agent import backends, tuner
from fleetbench.agent.inventory import this_machine
from fleetbench.agent.planning import plan
from fleetbench.agent.selection import Selection
from fleetbench.kernels import architectures
from fleetbench.kernels.architectures import Gap
from fleetbench.kernels.compile import hiprtc
from fleetbench.kernels.compile.binary import Binary
from fleetbench.kernels.compile.compilers import compiler_for
from fleetbench.kernels.kernel import Kernel, TuningKey, choose, shipped
from fleetbench.kernels.tuning import format_tuning, read_tuning
from fleetbench.notify.report_files import write_whole
from fleetbench.plumbing.errors import InputError, RunError, UnsupportedError
from fleetbench.plumbing.names import Location, Names, as_names
from fleetbench.plumbing.text import parse_duration
from fleetbench.schemas.case import Case, Impl
from fleetbench.schemas.dtypes import Pipe
from fleetbench.schemas.plan import Target
from fleetbench.schemas.skus import Catalogue
from fleetbench.schemas.suite import cases

Say = Callable[[str], object]


def list_kernels(arch: Names = None, *, say: Say = lambda line: None) -> list[dict[str, Any]]:
    """The kernels of the given architectures, or of all. Needs no GPU and no compiler.

    `say` is told which types the given architectures leave to the vendor's library.
    """
    names = _architectures(arch)
    for name in names:
        if gaps := ", ".join(_matrix_gaps(name)):
            say(f"{name} has no matrix kernel of ours for {gaps}; try --impl vendor")
    return [
        _describe(kernel) | {"config": str(kernel.config)}
        for name in names or architectures.architectures()
        for kernel in shipped(name)
    ]


def build_kernels(
    arch: Names = None, *, out: Location | None = None, say: Say = lambda line: None
) -> list[dict[str, Any]]:
    """Compiles those kernels into the cache, and copies the binaries to `out`. Needs no GPU.

    With no `arch`, it builds every architecture that an installed compiler can target, and `say`
    is told of the others.
    """
    names = _architectures(arch)
    for name in names:
        compiler_for(name).check_target(name)
    if out:
        _make_folder(Path(out))
    kernels = [kernel for name in names or _buildable(say) for kernel in shipped(name)]

    def build(kernel: Kernel) -> dict[str, Any]:
        binary = compiler_for(kernel.card_arch).build(kernel.program)
        if out:
            _export(kernel, binary, Path(out))
        report = {"registers": binary.registers, "spilled_bytes": binary.spilled_bytes}
        return _describe(kernel) | report

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(build, kernels))


def tune_kernels(
    out: Location,
    *,
    suite: Location | None = None,
    arch: str | None = None,
    gpu: str | None = None,
    budget: str | float = "2m",
    say: Say = lambda line: None,
    **options: object,
) -> list[dict[str, Any]]:
    """Tunes each case's kernel on one GPU of this machine, for about `budget` each.

    `options` choose the cases, as in `cases`. With `arch`, that architecture's kernels are tuned on
    this card. The file `out` is saved after each case, and keeps its entries for other kernels.
    """
    path, budget_s = Path(out), parse_duration(budget, "budget")
    chosen = cases(suite, kernel_arch=arch, **options)
    wanted = [case for case in chosen if case.impl is Impl.FLEETBENCH and case.unit]
    if any(case.burn_s for case in wanted):
        raise InputError("a burn cannot be tuned; choose its type with dtype")
    tuning = dict(read_tuning(path)) if path.exists() else {}
    _make_folder(path.parent)
    target = _first_gpu(wanted, gpu)
    kernels = _kernels_of(target, say)
    rows = []
    general: set[TuningKey] = set()
    with contextlib.closing(backends.load(target.device.backend).open(target.device)) as session:
        for default in kernels:
            kernel = choose(default.case, default.card_arch, units=session.units)
            say(f"Tuning {kernel.case.id} on {target.device.name}")
            found = tuner.tune(session, target.device, kernel, budget_s, lambda t: say(_line(t)))
            tuning.pop(kernel.shape_key, None)
            # Only a type's first case speaks for its other shapes, and only if it ran the default.
            is_general = kernel == default and kernel.tuning_key not in general
            general |= {kernel.tuning_key} if is_general else set()
            tuning[kernel.tuning_key if is_general else kernel.shape_key] = found.kernel.config
            write_whole(path, format_tuning(tuning).encode())
            rows.append(
                {
                    "case_id": kernel.case.id,
                    "tried": found.tried,
                    "default": round(found.default_rate, 1),
                    "tuned": round(found.rate, 1),
                    "unit": kernel.case.unit and kernel.case.unit.name,
                    "changes": found.kernel.config.changes_from(kernel.config) or "none",
                }
            )
    return rows


def _architectures(given: Names) -> list[str]:
    return list(dict.fromkeys(map(architectures.canonical, as_names(given))))


def _matrix_gaps(arch: str) -> list[str]:
    gaps = architectures.for_card(arch).gaps.items()
    return [a.dtype for a, gap in gaps if a.pipe is Pipe.MATRIX and gap is not Gap.FNUZ]


def _buildable(say: Say) -> list[str]:
    names: list[str] = []
    skipped: dict[str, list[str]] = {}
    for name in architectures.architectures():
        try:
            compiler_for(name).check_target(name)
            names.append(name)
        except RunError as error:
            skipped.setdefault(str(error), []).append(name)
    if not names:
        raise RunError(f"no kernel can be built. {'. '.join(skipped)}")
    for reason, others in skipped.items():
        say(f"Skipping {', '.join(others)}: {reason}")
    return names


def _export(kernel: Kernel, binary: Binary, folder: Path) -> None:
    arch, case = kernel.card_arch, kernel.case
    stem = f"{arch}-{case.op}-{case.types.replace(':', '-')}-{case.pipe}"
    write_whole(folder / f"{stem}{compiler_for(arch).SUFFIX}", binary.code)
    if architectures.is_amd(arch):  # NVIDIA's disassembler does not come with its compiler
        write_whole(folder / f"{stem}.s", hiprtc.disassemble(kernel.program).encode())


def _describe(kernel: Kernel) -> dict[str, Any]:
    case = kernel.case
    return {
        "arch": kernel.card_arch,
        "op": str(case.op),
        "dtype": case.types,
        "pipe": str(case.pipe),
        "kernel_id": kernel.id,
        "native": kernel.is_native,
        "shared_kib": round(kernel.config.shared_bytes(case.dtype) / 1024),
    }


def _first_gpu(wanted: Sequence[Case], gpu: str | None) -> Target:
    selection = Selection(gpus=(gpu,)) if gpu else Selection(all_nodes=True)
    targets = plan([this_machine(None)], wanted, Catalogue(), selection)
    target = min(targets, key=lambda target: bool(target.device.fault), default=None)
    if target is None or target.device.is_cpu:
        raise RunError("tuning needs a GPU, and this machine has none")
    if target.device.fault:
        raise RunError(f"{target.device_id}: {target.device.fault}")
    return target


def _kernels_of(target: Target, say: Say) -> list[Kernel]:
    kernels: dict[object, Kernel] = {}
    for case in target.cases:
        try:
            kernel = choose(case, target.device.arch or "")
        except UnsupportedError as error:
            say(f"Skipping {case.id}: {error}")
            continue
        if kernels.setdefault(kernel.shape_key, kernel) is not kernel:
            say(f"Skipping {case.id}: a type has one configuration for a shape")
    if not kernels:
        raise InputError(f"{target.device.name} has no kernel of ours for the chosen cases")
    return list(kernels.values())


def _line(trial: tuner.Trial) -> str:
    if trial.rate is None:
        return f"  rejected  {trial.config}: {trial.reason}"
    return f"{trial.rate:10,.1f}  {trial.config}"


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from None
    if not os.access(folder, os.W_OK):
        raise InputError(f"cannot write in {folder}")
