"""The process in which ROCm's compiler runs. It answers one request; see hiprtc.py."""

import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fleetbench.plumbing.errors import checked

_TRIPLE = "amdgcn-amd-amdhsa--"


def about() -> tuple[str, list[str]]:
    """hipRTC's version, and the architectures that it knows."""
    from rocm.bindings import hiprtc
    from rocm.comgr import comgr

    _, major, minor = hiprtc.hiprtcVersion()
    targets = [name.removeprefix(_TRIPLE) for name in comgr.get_isa_names()]
    # That call answers 9.0 in every release. The name of the library's file tells them apart.
    loaded = re.search(r"/libhiprtc\.so\.(\S+)", Path("/proc/self/maps").read_text())
    return (loaded[1] if loaded else f"{major}.{minor}"), targets


def compile_program(
    sources: dict[str, str], options: list[str]
) -> tuple[str, bytes | None, dict[str, Any]]:
    """The log, and unless it holds errors, the code object and its kernel's metadata."""
    from rocm.bindings import hiprtc
    from rocm.comgr import comgr

    call = functools.partial(checked, hiprtc)

    def read(getter: str) -> bytes:
        buffer = bytearray(call(f"{getter}Size", handle))
        if buffer:
            call(getter, handle, buffer)
        return bytes(buffer)

    (name, source), *headers = ((n.encode(), text.encode()) for n, text in sources.items())
    names, texts = [name for name, _ in headers], [text for _, text in headers]
    handle = call("hiprtcCreateProgram", source, name, len(headers), texts, names)
    (status,) = hiprtc.hiprtcCompileProgram(handle, len(options), [o.encode() for o in options])
    log = read("hiprtcGetProgramLog").rstrip(b"\0").decode(errors="replace")
    if status:
        return log or status.name, None, {}
    code = read("hiprtcGetCode")
    (metadata,) = comgr.parse_code_obj_metadata(code, len(code))["amdhsa.kernels"]
    return log, code, metadata


def disassemble(code: bytes, target: str, name: str) -> str:
    from rocm.comgr import comgr

    return str(comgr.disassemble_code_obj_function(code, _TRIPLE + target, name, True))


def serve(link: Any, function: Callable[..., object], arguments: tuple[object, ...]) -> None:
    try:
        link.send(function(*arguments))
    except Exception as error:
        link.send(error)
