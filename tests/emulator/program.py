"""Gives every instruction of a function its meaning, before any runs, or refuses the function."""

import contextlib
import functools
import re
from collections.abc import Callable
from dataclasses import dataclass

from tests.emulator import control, scalar, transfer, vector, wmma
from tests.emulator.code_object import Function, Line
from tests.emulator.decoding import V0, Register, decode
from tests.emulator.faults import BoundsError, EmulatorError, UnknownError

OPCODES = control.OPCODES | scalar.OPCODES | transfer.OPCODES | vector.OPCODES | wmma.OPCODES
# These bear only on timing, caches and the order of global stores, none of which is modelled.
_WITHOUT_EFFECT = re.compile(
    r"(s_clause|s_delay_alu|s_nop|s_wait_alu|s_wait_storecnt|global_wb) .*"
    r"|v_nop|s_sendmsg sendmsg\(MSG_DEALLOC_VGPRS\)"
)


@dataclass(frozen=True)
class Step:
    line: Line
    run: Callable
    """Takes the waves, and gives None unless it changes where they go next."""


@functools.cache
def steps_of(function: Function) -> dict[int, Step]:
    """By address."""
    steps = {}
    for line in function.lines:
        with blaming(line):
            steps[line.address] = Step(line, _bind(line.text, function.vgprs))
    return steps


@contextlib.contextmanager
def blaming(line: Line):
    try:
        yield
    except EmulatorError as error:
        raise type(error)(f"{error}, at {line.address:#x}: {line.text}") from None


@functools.cache
def _bind(text: str, vgprs: int) -> Callable:
    if _WITHOUT_EFFECT.fullmatch(text):
        return lambda waves: None
    halves = [decode(half.replace("v_dual_", "v_")) for half in text.split(" :: ")]
    for half in halves:
        if half.opcode not in OPCODES or (len(halves) > 1 and not vector.can_be_dual(half)):
            raise UnknownError(f"unknown opcode {half.opcode}")
        if unknown := half.modifiers.keys() - OPCODES[half.opcode].modifiers:
            raise UnknownError(f"unknown modifier {min(unknown)}")
        registers = [operand for operand in half.operands if isinstance(operand, Register)]
        if any(register.numbers.stop > V0 + vgprs for register in registers):
            raise BoundsError(f"the kernel has only {vgprs} vector registers")
    if len(halves) > 1:
        return lambda waves: vector.run_dual(waves, *halves)
    run, operands, modifiers = OPCODES[half.opcode].run, half.operands, half.modifiers
    return lambda waves: run(waves, *operands, **modifiers)
