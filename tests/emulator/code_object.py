"""Reads a kernel out of an ELF code object, through comgr."""

import ctypes
import functools
import struct
from dataclasses import dataclass

from tests.emulator.faults import UnknownError

# The fields of the kernel descriptor that decide a wave's first state, as LLVM's "User Guide for
# AMDGPU Backend" lays them out: LDS, scratch and argument bytes, RSRC1, and the code properties.
_DESCRIPTOR = struct.Struct("<III36xI4xH6x")
_KERNARG_POINTER_ONLY, _WAVE32 = 1 << 3, 1 << 10
_KEEPS_DENORMALS_AND_ROUNDS_TO_EVEN = 0xF0  # bits 12 to 19 of RSRC1

_READ = ctypes.CFUNCTYPE(*[ctypes.c_uint64] * 2, ctypes.c_void_p, ctypes.c_uint64, ctypes.c_void_p)
_PRINT = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_void_p)
_ANNOTATE = ctypes.CFUNCTYPE(None, ctypes.c_uint64, ctypes.c_void_p)


@dataclass(frozen=True)
class Line:
    address: int
    size: int
    text: str


@dataclass(frozen=True, eq=False)
class Function:
    lines: tuple[Line, ...]
    vgprs: int = 256
    lds_bytes: int = 0
    most_threads: int = 1024
    argument_bytes: int = 0


def target_of(code: bytes) -> str:
    return _metadata(code)["amdhsa.target"].rpartition("--")[2]


def names_in(code: bytes) -> list[str]:
    return [kernel[".name"] for kernel in _metadata(code)["amdhsa.kernels"]]


@functools.cache
def function_in(code: bytes, name: str) -> Function:
    from rocm.comgr import comgr

    metadata, symbols = _metadata(code), comgr.parse_code_symbols(code, len(code))
    (kernel,) = (kernel for kernel in metadata["amdhsa.kernels"] if kernel[".name"] == name)
    descriptor = symbols[kernel[".symbol"]]["code_object_offset"]
    lds, scratch, argument_bytes, rsrc1, properties = _DESCRIPTOR.unpack_from(code, descriptor)
    if properties != _KERNARG_POINTER_ONLY | _WAVE32 or scratch:
        raise UnknownError(f"{name} needs scratch, waves of 64, or more than its arguments")
    if rsrc1 >> 12 & 0xFF != _KEEPS_DENORMALS_AND_ROUNDS_TO_EVEN:
        raise UnknownError(f"{name} flushes denormals or rounds otherwise than to even")
    if hidden := [a[".value_kind"] for a in kernel[".args"] if "hidden" in a[".value_kind"]]:
        raise UnknownError(f"{name} reads {hidden[0]}")
    start, size = symbols[name]["code_object_offset"], symbols[name]["size"]
    return Function(
        lines=disassemble(code[start : start + size], metadata["amdhsa.target"]),
        vgprs=8 * ((rsrc1 & 0x3F) + 1),
        lds_bytes=lds,
        most_threads=int(kernel[".max_flat_workgroup_size"]),
        argument_bytes=argument_bytes,
    )


def disassemble(text: bytes, isa: str) -> tuple[Line, ...]:
    """One instruction at a time, since branches count bytes and a listing does not give them."""
    from rocm.bindings import amd_comgr
    from rocm.comgr.comgr import comgr_check

    printed = []

    def read(start, target, most, _):
        part = text[start : start + most]
        ctypes.memmove(target, part, len(part))
        return len(part)

    callbacks = _READ(read), _PRINT(lambda line, _: printed.append(line)), _ANNOTATE(lambda *_: 0)
    pointers = [ctypes.cast(callback, ctypes.c_void_p) for callback in callbacks]
    info = comgr_check(amd_comgr.amd_comgr_create_disassembly_info(isa.encode(), *pointers))
    lines, address, size = [], 0, ctypes.c_uint64()
    try:
        while address < len(text):
            step = amd_comgr.amd_comgr_disassemble_instruction
            if int(step(info, address, None, ctypes.addressof(size))[0]):
                raise UnknownError(f"the bytes at {address:#x} are no instruction")
            lines.append(Line(address, size.value, printed.pop().decode().strip()))
            address += size.value
    finally:
        amd_comgr.amd_comgr_destroy_disassembly_info(info)
    return tuple(lines)


@functools.cache
def _metadata(code: bytes) -> dict:
    from rocm.comgr import comgr

    return comgr.parse_code_obj_metadata(code, len(code))
