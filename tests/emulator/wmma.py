"""The matrix instructions of gfx12, for waves of 32: D = A B + C, where D is 16 x 16.

The layouts are those of AMD's Matrix Instruction Calculator, and owe nothing to our kernels. With
`h = lane // 16`, element `e` of a lane's operand is at:

    A, B of 16 bits     row of A or column of B `lane % 16`; k = 8 * (e // 4) + 4 * h + e % 4
    A, B of 8 bits      the same; k = 8 * h + e
    A, B of 4 bits      the same; k = 16 * h + e
    C, D                column `lane % 16`; row `8 * h + e`

The line for 4 bits is the one for 8, extended. Any other order of k that A and B share gives the
same sums.
"""

from functools import partial

import ml_dtypes
import numpy as np

from tests.emulator.decoding import Constant, Meaning
from tests.emulator.faults import EmulatorError, UnknownError
from tests.emulator.waves import F32, F64, I32, I64, LANES

_H, _LINE = np.divmod(np.arange(LANES)[:, None], 16)
_E = np.arange(8)
_K = {16: 8 * (_E // 4) + 4 * _H + _E % 4, 8: 8 * _H + _E, 4: 16 * _H + np.arange(16)}
_ROW = 8 * _H + _E
_FLOATS = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "fp8_fp8": ml_dtypes.float8_e4m3fn,  # the OCP encodings, where gfx942 has FNUZ
    "bf8_bf8": ml_dtypes.float8_e5m2,
}


def _multiply_floats(dtype, waves, d, a, b, c):
    bits = 8 * np.dtype(dtype).itemsize
    a, b = _bytes(waves, a).view(dtype), _bytes(waves, b).view(dtype)
    _accumulate(waves, d, _matrix(a, bits), _matrix(b, bits), c, F32)


def _multiply_integers(bits, waves, d, a, b, c, neg_lo=(0, 0, 0)):
    """Here `neg_lo` says which of A and B are signed."""
    if neg_lo[2]:
        raise UnknownError("neg_lo on the sums")
    matrices = []
    for operand, is_signed in zip((a, b), neg_lo, strict=False):
        values = _bytes(waves, operand).astype(I32)
        if bits == 4:
            values = np.stack([values & 15, values >> 4], axis=-1).reshape(len(values), LANES, -1)
        sign = is_signed << bits - 1
        matrices.append(_matrix((values ^ sign) - sign, bits))
    _accumulate(waves, d, *matrices, c, I32)


def _bytes(waves, register):
    """Waves x lanes x the bytes that a lane holds."""
    if register.negate or register.absolute:
        raise UnknownError("a sign modifier on a matrix")
    return np.ascontiguousarray(waves.words(register).transpose(1, 2, 0)).view(np.uint8)


def _matrix(elements, bits):
    """Waves x 16 x K: A, or B transposed."""
    matrix = np.empty((len(elements), 16, _K[bits].size // 16), F64)
    matrix[:, _LINE, _K[bits]] = elements.astype(F32)
    return matrix


def _accumulate(waves, d, a, b, c, dtype):
    if (waves.active & ~waves.lanes).any():
        raise EmulatorError("WMMA needs every lane of its wave enabled")
    old = waves.read(c, dtype) if isinstance(c, Constant) else _bytes(waves, c).view(dtype)
    sums = (a @ b.transpose(0, 2, 1))[:, _ROW, _LINE] + old
    sums = sums.astype(I64).astype(I32) if dtype == I32 else sums.astype(F32)  # integers wrap
    waves.words(d)  # which checks that no load is on its way there
    waves.put(d, sums.view(np.uint32).transpose(2, 0, 1))


_SIGNS = frozenset({"neg_lo"})
OPCODES = {
    "v_wmma_i32_16x16x16_iu8": Meaning(partial(_multiply_integers, 8), _SIGNS),
    "v_wmma_i32_16x16x32_iu4": Meaning(partial(_multiply_integers, 4), _SIGNS),
}
for _name, _type in _FLOATS.items():
    OPCODES[f"v_wmma_f32_16x16x16_{_name}"] = Meaning(partial(_multiply_floats, _type))
