"""Loads and stores: scalar, global and LDS."""

from functools import partial

import numpy as np

from tests.emulator.counters import GLOBAL_LOADS, LDS, SCALAR_LOADS
from tests.emulator.decoding import GET_ENGINE, Meaning
from tests.emulator.faults import UnknownError
from tests.emulator.waves import I64, U16, U32, U64, UNITS_IN_AN_ENGINE

OPCODES: dict[str, Meaning] = {}
_OFFSET = frozenset({"offset"})
_GLOBAL = _OFFSET | {"scope"}  # which caches an access goes through; there are none here
_PAIR = frozenset({"offset0", "offset1"})


def _scalar_load(waves, target, base, offset):
    addresses = waves.read(base, U64) + np.uint64(offset.number % 2**64)
    span, index = waves.memory.locate(addresses[waves.active], U32, target.count)
    _deliver(waves, SCALAR_LOADS, target, span[index], waves.active)


def _ask_for_engine(waves, target, message):
    if message.number != GET_ENGINE:
        raise UnknownError("a message other than RTN_GET_SE_HW_ID")
    engines = np.broadcast_to(waves.unit // UNITS_IN_AN_ENGINE, waves.active.shape)
    _deliver(waves, SCALAR_LOADS, target, engines[waves.active], waves.active)


def _global_load(unit, waves, target, address, base, offset=0, scope=None):
    span, index = _locate(waves, address, base, offset, unit, target.count)
    _deliver(waves, GLOBAL_LOADS, target, span[index], waves.lanes)


def _global_store(unit, shift, waves, address, source, base, offset=0, scope=None):
    span, index = _locate(waves, address, base, offset, unit, source.count)
    span[index] = (waves.words(source)[:, waves.lanes] >> shift).astype(unit)


def _global_atomic(unit, combine, waves, *operands, offset=0, scope=None, th=None):
    """With `th`, the first operand receives what memory held. Lanes take turns."""
    if th not in (None, "TH_ATOMIC_RETURN"):
        raise UnknownError(f"unknown modifier th:{th}")
    address, source, base = operands[-3:]
    span, (index,) = _locate(waves, address, base, offset, unit, 1)
    values = np.broadcast_to(waves.read(source, unit), waves.lanes.shape)[waves.lanes]
    old, is_contended = np.empty_like(values), len(np.unique(index)) < len(index)
    for turn in range(len(index)) if is_contended else [slice(None)]:
        old[turn] = span[index[turn]]
        span[index[turn]] = combine(old[turn], values[turn])
    if th:
        _deliver(waves, GLOBAL_LOADS, operands[0], old[:, None].view(U32).T, waves.lanes)


def _locate(waves, address, base, offset, unit, count):
    """An address is a pair of VGPRs, or a pair of SGPRs and one VGPR, plus a signed offset."""
    start = waves.read(base, U64) + waves.read(address, U32) if base else waves.read(address, U64)
    if not waves.lanes.any():
        return np.empty(0, unit), np.empty((count, 0), np.intp)
    return waves.memory.locate(start.view(I64)[waves.lanes] + offset, unit, count)


def _lds_load(waves, target, address, offset=0):
    values = waves.lds.load(waves, waves.read(address, U32) + offset, target.count)
    _deliver(waves, LDS, target, values, waves.lanes)


def _lds_store(waves, address, source, offset=0):
    waves.lds.store(waves, waves.read(address, U32) + offset, waves.words(source)[:, waves.lanes])
    waves.counters.issue(LDS, waves.active)


def _lds_atomic(combine, waves, address, source, offset=0):
    values = waves.words(source)[:, waves.lanes]
    waves.lds.update(waves, waves.read(address, U32) + offset, values, combine)
    waves.counters.issue(LDS, waves.active)


def _permute(waves, target, address, source):
    """Each lane reads the one that its address names. A lane that is off gives 0."""
    offered = np.where(waves.lanes, waves.read(source, U32), 0)
    taken = np.take_along_axis(offered, waves.read(address, U32).astype(np.intp) // 4 % 32, axis=1)
    _deliver(waves, LDS, target, taken[waves.lanes], waves.lanes)


def _lds_load_pair(stride, waves, target, address, offset0=0, offset1=0):
    """Two accesses, at offsets that count in elements, or in 64s of them."""
    count, start = target.count // 2, waves.read(address, U32)
    parts = [
        waves.lds.load(waves, start + 4 * count * stride * at, count) for at in (offset0, offset1)
    ]
    _deliver(waves, LDS, target, np.concatenate(parts), waves.lanes)


def _lds_store_pair(stride, waves, address, first, second, offset0=0, offset1=0):
    for source, at in (first, offset0), (second, offset1):
        start = waves.read(address, U32) + 4 * source.count * stride * at
        waves.lds.store(waves, start, waves.words(source)[:, waves.lanes])
    waves.counters.issue(LDS, waves.active)


def _deliver(waves, counter, target, values, where):
    words = np.zeros((target.count, *where.shape), U32)
    words[:, where] = values
    waves.put(target, words)
    waves.counters.issue(counter, waves.active, target)


def _invalidate(waves, scope):
    waves.counters.issue(GLOBAL_LOADS, waves.active)  # the hardware counts it as a load


def _wait(counter, shift, waves, left):
    waves.counters.wait(counter, waves.active, left.number >> shift & 0x3F)


def _wait_for_loads_and_lds(waves, left):
    _wait(GLOBAL_LOADS, 8, waves, left)
    _wait(LDS, 0, waves, left)


for _bits in 32, 64, 96, 128, 256, 512:
    OPCODES[f"s_load_b{_bits}"] = Meaning(_scalar_load)
for _bits in 32, 64, 96, 128:
    OPCODES[f"global_load_b{_bits}"] = Meaning(partial(_global_load, U32), _GLOBAL)
    OPCODES[f"global_store_b{_bits}"] = Meaning(partial(_global_store, U32, 0), _GLOBAL)
    OPCODES[f"ds_load_b{_bits}"] = Meaning(_lds_load, _OFFSET)
    OPCODES[f"ds_store_b{_bits}"] = Meaning(_lds_store, _OFFSET)
for _bits in 32, 64:
    for _form, _stride in ("2addr", 1), ("2addr_stride64", 64):
        OPCODES[f"ds_load_{_form}_b{_bits}"] = Meaning(partial(_lds_load_pair, _stride), _PAIR)
        OPCODES[f"ds_store_{_form}_b{_bits}"] = Meaning(partial(_lds_store_pair, _stride), _PAIR)
OPCODES["s_sendmsg_rtn_b32"] = Meaning(_ask_for_engine)
for _counter in GLOBAL_LOADS, LDS, SCALAR_LOADS:
    OPCODES[f"s_wait_{_counter}"] = Meaning(partial(_wait, _counter, 0))
for _name, _unit, _combine in (
    ("add_u32", U32, np.add),
    ("add_u64", U64, np.add),
    ("or_b32", U32, np.bitwise_or),
    ("or_b64", U64, np.bitwise_or),
    ("swap_b32", U32, lambda old, new: new),
):
    _run = partial(_global_atomic, _unit, _combine)
    OPCODES[f"global_atomic_{_name}"] = Meaning(_run, _GLOBAL | {"th"})
OPCODES |= {
    "global_load_u16": Meaning(partial(_global_load, U16), _GLOBAL),
    "global_store_b16": Meaning(partial(_global_store, U16, 0), _GLOBAL),
    "global_store_d16_hi_b16": Meaning(partial(_global_store, U16, 16), _GLOBAL),
    "ds_add_u32": Meaning(partial(_lds_atomic, np.add), _OFFSET),
    "ds_max_u32": Meaning(partial(_lds_atomic, np.maximum), _OFFSET),
    "ds_xor_b32": Meaning(partial(_lds_atomic, np.bitwise_xor), _OFFSET),
    "ds_bpermute_b32": Meaning(_permute),
    "global_inv": Meaning(_invalidate, frozenset({"scope"})),
    "s_wait_loadcnt_dscnt": Meaning(_wait_for_loads_and_lds),
    "s_wait_storecnt_dscnt": Meaning(partial(_wait, LDS, 0)),
}
