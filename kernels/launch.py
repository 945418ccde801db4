"""A launch, described so that a back end has only to encode it."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class TensorMap:
    """A three-dimensional TMA descriptor with the 128-byte swizzle, innermost dimension first."""

    address: int
    element_bytes: int
    sizes: tuple[int, int, int]
    strides: tuple[int, int]
    box: tuple[int, int, int]


@dataclass(frozen=True)
class Struct:
    """A C struct passed by value. `layout` is in the notation of Python's `struct` module."""

    layout: str
    values: tuple[int | float, ...]

    @property
    def alignment(self) -> int:
        return max(struct.calcsize(code) for code in self.layout if code.isalpha())


@dataclass(frozen=True)
class Launch:
    blocks: int
    threads: int
    shared_bytes: int
    arguments: tuple[TensorMap | Struct, ...]


def pack(arguments: Sequence[TensorMap | Struct]) -> bytes:
    """The arguments as a C compiler lays them out. Tensor maps need NVIDIA's driver instead."""
    buffer = b""
    for argument in arguments:
        if not isinstance(argument, Struct):
            raise TypeError(f"{argument} cannot be packed without a driver")
        buffer += bytes(-len(buffer) % argument.alignment)
        buffer += struct.pack(argument.layout, *argument.values)
    return buffer
