"""Compiles HIP sources to code objects with hipRTC, which needs ROCm's libraries but no GPU.

LLVM ends its process on some errors, so the compiler runs in a child, and this process loads none
of ROCm.
"""

import functools
import os
import re
import tempfile
from collections.abc import Callable
from typing import TypeVar

from fleetbench.kernels.architectures import canonical
from fleetbench.kernels.compile import cache, hiprtc_child
from fleetbench.kernels.compile.binary import Binary, cached, compile_error
from fleetbench.kernels.kernel import Program
from fleetbench.plumbing.child import Child, CrashError, SilenceError, without_secrets
from fleetbench.plumbing.errors import RunError, describe

SUFFIX = ".hsaco"
_DEADLINE_S = 300

_Reply = TypeVar("_Reply")


def build(program: Program) -> Binary:
    """The program's binary, from the cache if it is there."""
    flags = [
        # Without its suffixes, a target loads whatever the card's ECC and XNACK settings are.
        f"--offload-arch={canonical(program.target)}",
        "-std=c++17",
        "-O3",
        "-ffp-contract=off",  # the sources say where to fuse
    ]
    return cached(program, version(), flags, functools.partial(_compile, program))


def disassemble(program: Program) -> str:
    """The kernel's instructions, one a line. A branch ends on the offset of its target."""
    code, target = build(program).code, canonical(program.target)

    def make() -> bytes:
        job = f"disassembling {program.name}"
        return _in_child(job, hiprtc_child.disassemble, code, target, program.name).encode()

    return cache.fetch("disassembly", code.hex(), make).decode()


def version() -> str:
    return f"hiprtc {_about(os.environ.get('ROCM_PATH'))[0]}"


def check_target(target: str) -> None:
    """Raises an error of the form "cause; cure", unless this machine can compile for `target`."""
    if canonical(target) not in _about(os.environ.get("ROCM_PATH"))[1]:
        raise RunError(f"{version()} does not know {canonical(target)}; it needs a newer ROCm")


@functools.cache
def _about(rocm_path: str | None) -> tuple[str, list[str]]:
    try:
        return _in_child("loading hipRTC", hiprtc_child.about)
    except RunError as error:
        if isinstance(error.__cause__, ImportError):
            raise RunError("ROCm's bindings are not installed; install fleetbench[rocm]") from None
        cause = describe(error.__cause__ or error)
        if loader := re.search(r"dlopen .*: b'(.*)'", cause):  # the bindings wrap it in reprs
            cause = loader[1]
        cause = cause.replace("; ", ", ")[:160]
        raise RunError(
            f"hipRTC cannot be loaded from {rocm_path or '/opt/rocm'} ({cause}); "
            "install ROCm, or set ROCM_PATH to where it is"
        ) from None


def _compile(program: Program, options: list[str]) -> Binary:
    check_target(program.target)
    job = f"compiling {program.name} for {program.target}"
    log, code, kernel = _in_child(job, hiprtc_child.compile_program, dict(program.sources), options)
    if code is None:
        raise compile_error(program, re.sub(r"\S*/comgr-[^/]+/\w+/", "", log), log.strip()[:160])
    return Binary(
        code,
        log,
        registers=int(kernel[".vgpr_count"]),
        # All of scratch memory, which also holds any array that could not stay in registers.
        spilled_bytes=int(kernel[".private_segment_fixed_size"]),
        shared_bytes=int(kernel[".group_segment_fixed_size"]),
    )


def _in_child(job: str, function: Callable[..., _Reply], *arguments: object) -> _Reply:
    # A compiler that dies leaves its files behind, so it is given a folder that is removed.
    with tempfile.TemporaryDirectory(prefix="fleetbench-hiprtc-") as folder:
        serve, environment = (
            f"{hiprtc_child.__name__}:serve",
            without_secrets() | {"TMPDIR": folder},
        )
        try:
            with Child(serve, function, arguments, environment=environment) as child:
                reply: _Reply | Exception = child.receive(_DEADLINE_S)
        except SilenceError:
            raise RunError(f"{job} took over {_DEADLINE_S} s") from None
        except CrashError as error:
            raise RunError(f"{job} ended the compiler's process (it {error})") from None
    if isinstance(reply, Exception):
        raise RunError(f"{job} failed: {describe(reply)}") from reply
    return reply
