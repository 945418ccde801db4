"""A launch, described so that a back end has only to encode it."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass

TENSOR_MAP_BYTES, _TENSOR_MAP_ALIGNMENT = 128, 64
# Parameters begin at this address in sm_90's constant bank, and it is the address that is aligned.
# So a tensor map that comes first lies at offset 48. A test holds this against the compiled code.
_HOPPER_PARAMETERS_AT = 0x210


@dataclass(frozen=True)
class TensorMap:
    """A three-dimensional TMA descriptor, innermost first.

    It is swizzled if a row of the box has 32, 64 or 128 bytes.
    """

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


LAUNCH_NUMBER = Struct("I", (0,))
"""A last argument that stands for the launch's number, which changes from launch to launch."""


@dataclass(frozen=True)
class Launch:
    blocks: int
    threads: int
    shared_bytes: int
    arguments: tuple[TensorMap | Struct, ...]
    starts_early: bool = False
    """Whether it may start before the launch ahead has ended, as it awaits that by itself.
    Cards before Hopper start it as any other."""

    @property
    def is_numbered(self) -> bool:
        return any(argument is LAUNCH_NUMBER for argument in self.arguments[-1:])


def offsets(arguments: Sequence[TensorMap | Struct]) -> list[int]:
    """Where each argument lies in a launch's parameter buffer."""
    found, end = [], 0
    for argument in arguments:
        if isinstance(argument, TensorMap):
            end += -(_HOPPER_PARAMETERS_AT + end) % _TENSOR_MAP_ALIGNMENT
            size = TENSOR_MAP_BYTES
        else:
            codes = filter(str.isalpha, argument.layout)
            end += -end % max(struct.calcsize(code) for code in codes)
            size = struct.calcsize(argument.layout)
        found.append(end)
        end += size
    return found


def pack(
    arguments: Sequence[TensorMap | Struct], encode: Callable[[TensorMap], bytes] | None = None
) -> bytes:
    """The parameter buffer. Only NVIDIA's driver can `encode` a tensor map."""
    buffer = b""
    for offset, argument in zip(offsets(arguments), arguments, strict=True):
        buffer = buffer.ljust(offset, b"\0")
        if isinstance(argument, Struct):
            buffer += struct.pack(argument.layout, *argument.values)
        elif encode:
            buffer += encode(argument)
        else:
            raise TypeError(f"{argument} cannot be packed without a driver")
    return buffer


def separate_arguments(layouts: str, *values: int | float) -> tuple[Struct, ...]:
    """An argument for each value, with its letter of `layouts`."""
    return tuple(Struct(layout, (value,)) for layout, value in zip(layouts, values, strict=True))
