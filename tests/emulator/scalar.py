"""The scalar ALU: one value a wave, and the condition code SCC."""

import operator
from dataclasses import replace

import numpy as np

from tests.emulator import arithmetic as do
from tests.emulator.decoding import EXEC, HW_ID1, Constant, Meaning, Register
from tests.emulator.faults import UnknownError
from tests.emulator.waves import F32, I32, I64, U32, U64, UNITS_IN_AN_ENGINE

OPCODES: dict[str, Meaning] = {}
_SCC = object()  # among an instruction's source types: the condition code
_TYPES = {"b32": U32, "u32": U32, "i32": I32, "f32": F32, "b64": U64, "u64": U64}


def _define(opcode, function, *types, tests_zero=False, accumulates=False):
    """`function` gives the result, or the result and SCC. Else SCC may say that it is not zero."""

    def run(waves, target, *sources):
        sources += (target,) * accumulates
        values = [waves.read(source, dtype) for source, dtype in zip(sources, types, strict=False)]
        result = function(*values, *[waves.scc] * (_SCC in types))
        if isinstance(result, tuple):
            result, scc = result
            waves.set_scc(scc)
        elif tests_zero:
            waves.set_scc(result != 0)
        waves.write(target, result)

    OPCODES[opcode] = Meaning(run)


def _define_comparison(opcode, relation, dtype):
    def run(waves, a, b):
        waves.set_scc(relation(waves.read(a, dtype), waves.read(b, dtype)))

    OPCODES[opcode] = Meaning(run)


def _define_save_exec(opcode, function):
    """The old EXEC goes to the target, and EXEC becomes `function(source, EXEC)`."""

    def run(waves, target, source):
        old = waves.read(Register(EXEC), U32).copy()
        new = function(waves.read(source, U32), old)
        waves.write(target, old)
        waves.write(Register(EXEC), new)
        waves.set_scc(new != 0)

    OPCODES[opcode] = Meaning(run)


def _define_short(opcode, long_opcode, accumulates=True):
    """The form whose last source is a signed constant of 16 bits."""
    long = OPCODES[long_opcode]

    def run(waves, target, constant):
        extended = Constant(str((constant.number % 2**16 ^ 0x8000) - 0x8000))
        long.run(waves, target, *[target] * accumulates, extended)

    OPCODES[opcode] = replace(long, run=run)


def _with_overflow(function):
    def checked(a, b):
        exact = function(a.astype(I64), b)
        return exact.astype(I32), exact != exact.astype(I32)

    return checked


def _trailing_zeros(value):
    return np.where(value == 0, ~value, do.count_bits(~value & value - 1))


def _read_place(waves, target, register):
    """The WGP is in bits 10 to 13, above the SIMD and the wave's slot."""
    if register.number != HW_ID1:
        raise UnknownError("a hardware register other than HW_ID1")
    wgp = waves.unit % UNITS_IN_AN_ENGINE
    waves.write(target, (wgp << 10 | waves.rank % 4 << 8 | waves.rank // 4).astype(U32))


OPCODES["s_getreg_b32"] = Meaning(_read_place)
_LOGIC = {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "and_not1": lambda a, b: a & ~b,
    "or_not1": lambda a, b: a | ~b,
}
for _bits, _type in ("b32", U32), ("b64", U64):
    _define(f"s_mov_{_bits}", lambda a: a, _type)
    _define(f"s_cselect_{_bits}", lambda a, b, scc: np.where(scc, a, b), _type, _type, _SCC)
    _define(f"s_not_{_bits}", operator.invert, _type, tests_zero=True)
    _define(f"s_lshl_{_bits}", do.shift_left, _type, U32, tests_zero=True)
    _define(f"s_lshr_{_bits}", do.shift_right, _type, U32, tests_zero=True)
    for _name, _function in _LOGIC.items():
        _define(f"s_{_name}_{_bits}", _function, _type, _type, tests_zero=True)
for _name, _function in _LOGIC.items():
    _define_save_exec(f"s_{_name}_saveexec_b32", _function)
_define("s_ashr_i32", do.shift_right, I32, U32, tests_zero=True)
_define("s_ashr_i64", do.shift_right, I64, U32, tests_zero=True)
_define("s_ctz_i32_b32", _trailing_zeros, U32)
_define("s_bcnt1_i32_b32", do.count_bits, U32, tests_zero=True)

_define("s_add_co_i32", _with_overflow(operator.add), I32, I32)
_define("s_sub_co_i32", _with_overflow(operator.sub), I32, I32)
_define("s_add_co_u32", do.add_with_carry, U32, U32)
_define("s_sub_co_u32", do.subtract_with_borrow, U32, U32)
_define("s_add_co_ci_u32", do.add_with_carry, U32, U32, _SCC)
_define("s_sub_co_ci_u32", do.subtract_with_borrow, U32, U32, _SCC)
_define("s_add_nc_u64", operator.add, U64, U64)
_define("s_sub_nc_u64", operator.sub, U64, U64)
_define("s_mul_i32", operator.mul, I32, I32)
_define("s_mul_u64", operator.mul, U64, U64)
_define("s_abs_i32", abs, I32, tests_zero=True)
for _kind in "i32", "u32":
    _type = _TYPES[_kind]
    _define(f"s_mul_hi_{_kind}", do.high_product, _type, _type)
    _define(f"s_min_{_kind}", lambda a, b: (np.minimum(a, b), a < b), _type, _type)
    _define(f"s_max_{_kind}", lambda a, b: (np.maximum(a, b), a >= b), _type, _type)
    _define(f"s_bfe_{_kind}", lambda a, b: do.bit_field(a, b, b >> 16), _type, U32, tests_zero=True)
    _define(f"s_cvt_f32_{_kind}", lambda a: a.astype(F32), _type)
    _define(f"s_cvt_{_kind}_f32", lambda a, dtype=_type: do.truncate(a, dtype), F32)
    for _name, _relation in {**do.RELATIONS, "lg": operator.ne}.items():
        _define_comparison(f"s_cmp_{_name}_{_kind}", _relation, _type)
_define_comparison("s_cmp_eq_u64", operator.eq, U64)
_define_comparison("s_cmp_lg_u64", operator.ne, U64)
_define_comparison("s_bitcmp0_b32", lambda a, bit: do.shift_right(a, bit) & 1 == 0, U32)
_define_comparison("s_bitcmp1_b32", lambda a, bit: do.shift_right(a, bit) & 1 == 1, U32)

_define_short("s_movk_i32", "s_mov_b32", accumulates=False)
_define_short("s_addk_co_i32", "s_add_co_i32")
_define_short("s_mulk_i32", "s_mul_i32")

_define("s_add_f32", operator.add, F32, F32)
_define("s_sub_f32", operator.sub, F32, F32)
_define("s_mul_f32", operator.mul, F32, F32)
_define("s_fmac_f32", do.fma, F32, F32, F32, accumulates=True)
for _name, _relation in do.FLOAT_RELATIONS.items():
    _define_comparison(f"s_cmp_{_name}_f32", _relation, F32)
