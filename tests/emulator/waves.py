"""The registers of many waves, which execute each instruction together.

A vector value is an array of waves x 32 lanes, and a scalar one of waves x 1, so that they
broadcast. Only the `active` waves are at the instruction in hand; the others are left untouched.
"""

import functools

import numpy as np

from tests.emulator.counters import Counters
from tests.emulator.decoding import EXEC, NULL, TTMP0, V0, Constant, Operand, Register
from tests.emulator.faults import UnknownError
from tests.emulator.memory import GlobalMemory, Lds

UNITS = 4
"""Block b runs on WGP b % UNITS."""
UNITS_IN_AN_ENGINE = 3
"""So the last WGP has the number of the first, in another shader engine."""
LANES = 32
LANE = np.arange(LANES, dtype=np.uint32)
U16, I16, F16 = map(np.dtype, (np.uint16, np.int16, np.float16))
U32, I32, F32 = map(np.dtype, (np.uint32, np.int32, np.float32))
U64, I64, F64 = map(np.dtype, (np.uint64, np.int64, np.float64))
_UNSET = 0x7FF8_7FF8  # in registers that nothing wrote: a NaN in every type, and a wild address
_WORKGROUP_ID = TTMP0 + 9  # gfx12 moved it here from the SGPRs


class Waves:
    def __init__(
        self, blocks: range, threads: int, vgprs: int, lds_bytes: int, memory: GlobalMemory
    ) -> None:
        per_block = -(-threads // LANES)
        count = len(blocks) * per_block
        self.block, self.rank = np.divmod(np.arange(count)[:, None], per_block)
        self.unit = (blocks.start + self.block) % UNITS
        self.memory, self.lds = memory, Lds(len(blocks), lds_bytes)
        self.counters = Counters(count)
        self.scc = np.zeros((count, 1), bool)
        self.signalled, self.waited = np.zeros((2, count, 1), np.int32)
        """How many barriers each wave has come to, and how many it has passed."""
        self._scalars = np.full((EXEC + 1, count, 1), _UNSET, U32)
        self._vectors = np.full((vgprs, count, LANES), _UNSET, U32)
        self._vectors[0] = thread = self.rank * LANES + LANE
        self._scalars[EXEC] = bits_of(thread < threads)
        self._scalars[_WORKGROUP_ID] = blocks.start + self.block
        self._scalars[NULL] = 0
        self.activate(np.ones((count, 1), bool))

    def activate(self, active: np.ndarray) -> None:
        self.active = active
        self.lanes = active & lanes_of(self._scalars[EXEC])
        """The lanes that a vector instruction acts on."""

    def words(self, register: Register) -> np.ndarray:
        """Its 32-bit registers, along the first axis."""
        self.counters.check(register, self.active)
        return self._view(register)

    def read(self, operand: Operand, dtype: np.dtype) -> np.ndarray:
        if isinstance(operand, Constant):
            return _constant(operand, dtype)
        words = self.words(operand)
        _check_width(operand, dtype)
        if dtype.itemsize == 8:
            value = (words[0] | words[-1].astype(U64) << 32).view(dtype)
        elif dtype.itemsize == 2:
            value = (words[0] >> 16 * operand.high_half).astype(U16).view(dtype)
        else:
            value = words[0].view(dtype)
        if operand.negate or operand.absolute:
            if dtype.kind != "f":
                raise UnknownError("a sign modifier on an integer")
            value = abs(value) if operand.absolute else value
            value = -value if operand.negate else value
        return value

    def write(self, register: Register, value: np.ndarray) -> None:
        """As many bits as the value's type has. Sixteen leave the register's other half alone."""
        old = self.words(register)
        _check_width(register, value.dtype)
        if value.itemsize == 8:
            bits = value.view(U64)
            self.put(register, [bits.astype(U32), (bits >> 32).astype(U32)])
        elif value.itemsize == 2:
            shift = 16 * register.high_half
            self.put(
                register, [old[0] & 0xFFFF << 16 - shift | value.view(U16).astype(U32) << shift]
            )
        else:
            self.put(register, [value.view(U32)])

    def put(self, register: Register, words) -> None:
        """Writes without a look at the wait counters, as a load does."""
        if register.first == NULL:
            return
        where = self.lanes if register.is_vector else self.active
        for target, word in zip(self._view(register), words, strict=True):
            np.copyto(target, word, where=where)
        if register.first == EXEC:
            self.activate(self.active)

    def set_scc(self, value: np.ndarray) -> None:
        np.copyto(self.scc, value, where=self.active)

    def _view(self, register: Register) -> np.ndarray:
        file, first = (self._vectors, register.first - V0)
        if not register.is_vector:
            file, first = self._scalars, register.first
        return file[first : first + register.count]


def lanes_of(bits: np.ndarray) -> np.ndarray:
    return (bits >> LANE & 1).astype(bool)


def bits_of(lanes: np.ndarray) -> np.ndarray:
    return np.packbits(lanes, axis=1, bitorder="little").view(U32)


def _check_width(register: Register, dtype: np.dtype) -> None:
    fits = register.count == -(-dtype.itemsize // 4) or register.first == NULL
    if not fits or (register.high_half and dtype.itemsize != 2):
        raise UnknownError(f"an operand that is not of {8 * dtype.itemsize} bits")


@functools.cache
def _constant(constant: Constant, dtype: np.dtype) -> np.ndarray:
    number, size = constant.number, dtype.itemsize
    if isinstance(number, float):
        return np.full((1, 1), number, f"f{size}").view(dtype)
    # A literal has 32 bits: the high half of a double, or the low half of an integer.
    if constant.is_literal and dtype == F64 and number < 2**32:
        number <<= 32
    elif constant.is_literal and dtype == I64 and 2**31 <= number < 2**32:
        number -= 2**32
    return np.full((1, 1), number % 2 ** (8 * size), f"u{size}").view(dtype)
