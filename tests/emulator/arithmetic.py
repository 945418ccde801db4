"""Arithmetic that the scalar and vector units share, on arrays."""

import operator

import numpy as np

from tests.emulator.waves import F32, F64, I32, I64, U32, U64

RELATIONS = {
    "eq": operator.eq,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}
# These are false for a NaN, and each has an opposite that is true for one.
_ORDERED = {
    **RELATIONS,
    "lg": lambda a, b: (a < b) | (a > b),
    "o": lambda a, b: ~np.isnan(a) & ~np.isnan(b),
}
FLOAT_RELATIONS = _ORDERED | {
    "u" if name == "o" else f"n{name}": lambda a, b, relation=relation: ~relation(a, b)
    for name, relation in _ORDERED.items()
}


def shift_left(value, by):
    return value << (by % (8 * value.itemsize)).astype(value.dtype)


def shift_right(value, by):
    """Arithmetic for a signed value, and logical for an unsigned one."""
    return value >> (by % (8 * value.itemsize)).astype(value.dtype)


def low_bits(width):
    return shift_left(np.ones_like(width), width) - 1


def bit_field(value, offset, width):
    """Sign-extended if the value is signed."""
    field = shift_right(value, offset).view(U32) & low_bits(width)
    sign = (low_bits(width) + 1) >> 1 if value.dtype == I32 else np.uint32(0)
    return (field ^ sign) - sign


def high_product(a, b):
    wide = I64 if a.dtype == I32 else U64
    return (a.astype(wide) * b >> 32).astype(a.dtype)


def add_with_carry(a, b, carry=False):
    total = a.astype(I64) + b + carry
    return total.astype(U32), total >= 2**32


def subtract_with_borrow(a, b, borrow=False):
    total = a.astype(I64) - b - borrow
    return total.astype(U32), total < 0


def count_bits(value):
    return np.unpackbits(value[..., None].copy().view(np.uint8), axis=-1).sum(axis=-1, dtype=U32)


def fma(a, b, c):
    """Through a wider type. That holds a product of floats exactly, and most of one of doubles."""
    wide = F64 if a.dtype == F32 else np.longdouble
    return (a.astype(wide) * b + c).astype(a.dtype)


def truncate(value, dtype):
    """A float as an integer: toward zero, saturating, and 0 for a NaN."""
    limits = np.iinfo(dtype)
    return np.clip(np.nan_to_num(value.astype(F64)), limits.min, limits.max).astype(dtype)
