"""A launch, described so that a back end has only to encode it."""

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


@dataclass(frozen=True)
class Launch:
    blocks: int
    threads: int
    shared_bytes: int
    arguments: tuple[TensorMap | Struct, ...]
