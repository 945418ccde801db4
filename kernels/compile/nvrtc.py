"""Compiles CUDA sources to cubins with NVRTC, which needs no GPU, toolkit or host compiler."""

import functools
import re
from importlib import metadata
from typing import Any

from fleetbench.kernels.architectures import number_of
from fleetbench.kernels.compile.binary import Binary, cached, compile_error
from fleetbench.kernels.kernel import Program
from fleetbench.plumbing.errors import RunError, checked, describe

SUFFIX = ".cubin"


def build(program: Program) -> Binary:
    """The program's binary, from the cache if it is there."""
    flags = [
        f"--gpu-architecture={program.target}",
        "--std=c++17",
        "--device-as-default-execution-space",
        "--ptxas-options=--verbose",
    ]
    if release() >= (12, 9):
        flags.append("--no-cache")  # the driver's cache would return a binary without its report
    return cached(program, version(), flags, functools.partial(_compile, program))


def release() -> tuple[int, int]:
    _, major, minor = _library().nvrtcVersion()
    return major, minor


@functools.cache
def version() -> str:
    """With the patch level where NVRTC comes from a wheel: the library reports only two parts."""
    major, minor = release()
    for wheel in ("nvidia-cuda-nvrtc", f"nvidia-cuda-nvrtc-cu{major}"):
        for found in metadata.distributions(name=wheel):
            if found.version.startswith(f"{major}.{minor}."):
                return f"nvrtc {found.version}"
    return f"nvrtc {major}.{minor}"


def check_target(target: str) -> None:
    """Raises an error that names the version needed, if this NVRTC cannot compile for `target`."""
    supported = _call("nvrtcGetSupportedArchs")
    number = number_of(target)
    if number < min(supported):
        raise RunError(f"{version()} no longer compiles for {target}; it needs fleetbench[cuda12]")
    if number not in supported:
        raise RunError(f"{version()} does not know {target}; it needs a newer nvidia-cuda-nvrtc")


def _compile(program: Program, options: list[str]) -> Binary:
    check_target(program.target)
    (name, source), *headers = ((n.encode(), text.encode()) for n, text in program.sources.items())
    names, texts = [name for name, _ in headers], [text for _, text in headers]
    handle = _call("nvrtcCreateProgram", source, name, len(headers), texts, names)
    try:
        encoded = [option.encode() for option in options]
        (status,) = _library().nvrtcCompileProgram(handle, len(encoded), encoded)
        log = _read(handle, "nvrtcGetProgramLog").rstrip(b"\0").decode()
        if status:
            raise compile_error(program, log, status.name)
        return Binary(
            _read(handle, "nvrtcGetCUBIN"),
            log,
            registers=_reported(r"Used (\d+) registers", log),
            spilled_bytes=_reported(r"(\d+) bytes spill stores", log),
            shared_bytes=sum(map(int, re.findall(r"(\d+) bytes smem", log))),
        )
    finally:
        _call("nvrtcDestroyProgram", handle)


def _reported(pattern: str, log: str) -> int:
    if not (match := re.search(pattern, log)):
        raise RunError(f"NVRTC's report lacks {pattern!r}")
    return int(match[1])


def _read(handle: Any, getter: str) -> bytes:
    buffer = bytearray(_call(f"{getter}Size", handle))
    _call(getter, handle, buffer)
    return bytes(buffer)


def _call(function: str, *arguments: Any) -> Any:
    return checked(_library(), function, *arguments)


@functools.cache
def _library() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError, OSError) as error:
        raise RunError(
            f"NVRTC cannot be loaded ({describe(error)[:120]}); "
            "install the extra nvrtc, cuda13 or cuda12"
        ) from None
    return nvrtc
