"""The data of a link test, which kernels/portable/link_data.cu writes and checks."""

from typing import NamedTuple

from fleetbench.kernels.kernel import Program
from fleetbench.kernels.launch import Launch, separate_arguments
from fleetbench.schemas.ops.links import GRAIN_BYTES

FLOAT_SHIFT = 14  # 64 numbers of the 18 bits that are left have a sum that fits in fp32's 24
_THREADS = GRAIN_BYTES // 16


class LinkData(NamedTuple):
    """Word i of share s is the sum, for each a under `addends`, of word(first + i, key + s + a)."""

    key: int
    share_bytes: int
    shares: int = 1
    first: int = 0
    addends: int = 1
    is_float: bool = False


def link_data_program(arch: str) -> Program:
    return Program("link_data", arch, (("FLOAT_SHIFT", FLOAT_SHIFT), ("THREADS", _THREADS)))


def link_data_launch(buffer: int, data: LinkData, log: int | None) -> Launch:
    """With a log it checks the buffer, and without one it writes it."""
    blocks = data.share_bytes // GRAIN_BYTES
    values = data.key % 2**32, data.first, blocks, data.addends, data.is_float
    arguments = separate_arguments("PPIIIII", buffer, log or 0, *values)
    return Launch(data.shares * blocks, _THREADS, 0, arguments)
