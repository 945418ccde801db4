"""Turns a line of disassembly into an opcode, operands and modifiers."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tests.emulator.faults import UnknownError

# Scalar registers have the numbers that instructions encode them by. Vector registers follow them.
VCC, TTMP0, NULL, M0, EXEC, V0 = 106, 108, 124, 125, 126, 256
HW_ID1, GET_ENGINE = 23, 0x87
_NAMED = {"vcc_lo": VCC, "vcc_hi": VCC + 1, "null": NULL, "m0": M0, "exec_lo": EXEC}
_FILES = {"s": 0, "ttmp": TTMP0, "v": V0}
_REGISTER = re.compile(r"(-?)(\|?)(s|ttmp|v)(?:(\d+)|\[(\d+):(\d+)\])(\.[lh])?\2")
_MODIFIER = re.compile(r" ([a-z]\w*):(\[[\d,]+\]|[-\w]+)| (clamp)$")


@dataclass(frozen=True)
class Register:
    first: int
    count: int = 1
    negate: bool = False
    absolute: bool = False
    high_half: bool = False

    @property
    def is_vector(self) -> bool:
        return self.first >= V0

    @property
    def numbers(self) -> range:
        return range(self.first, self.first + self.count)


@dataclass(frozen=True)
class Constant:
    """Its bits depend on the type that it is read as."""

    text: str

    @property
    def is_literal(self) -> bool:
        """Whether it follows the instruction, rather than being one of the inline constants."""
        return self.text.startswith("0x")

    @property
    def number(self) -> int | float:
        return float(self.text) if "." in self.text else int(self.text, 0)


Operand = Register | Constant | None
"""None is `off`."""


@dataclass(frozen=True)
class Instruction:
    opcode: str
    operands: tuple[Operand, ...]
    modifiers: Mapping[str, Any]


@dataclass(frozen=True)
class Meaning:
    """What an opcode does: `run(waves, *operands, **modifiers)`, with only these modifiers."""

    run: Callable[..., Any]
    modifiers: frozenset[str] = field(default_factory=frozenset)


def decode(text: str) -> Instruction:
    modifiers = {
        name or flag: _setting(value) if name else True
        for name, value, flag in _MODIFIER.findall(text)
    }
    text = text.replace("hwreg(HW_REG_HW_ID1)", str(HW_ID1))
    text = re.sub(r"sendmsg\((135, 0, 0|MSG_RTN_GET_SE_AID_ID)\)", str(GET_ENGINE), text)
    opcode, _, rest = _MODIFIER.sub("", text).partition(" ")
    operands = tuple(_operand(part) for part in rest.split(", ")) if rest else ()
    return Instruction(re.sub(r"_e(32|64)$", "", opcode), operands, modifiers)


def name_of(number: int) -> str:
    return f"v{number - V0}" if number >= V0 else f"s{number}"


def _operand(text: str) -> Operand:
    if match := _REGISTER.fullmatch(text):
        minus, bar, file, only, first, last, half = match.groups()
        first, last = int(only or first), int(only or last)
        return Register(
            _FILES[file] + first, last - first + 1, minus == "-", bar == "|", half == ".h"
        )
    if text in _NAMED:
        return Register(_NAMED[text])
    if re.fullmatch(r"-?(0x[0-9a-f]+|\d+(\.\d+)?)", text):
        return Constant(text)
    if text == "off":
        return None
    raise UnknownError(f"unknown operand {text}")


def _setting(text: str) -> int | tuple[int, ...] | str:
    if text.startswith("["):
        return tuple(map(int, text[1:-1].split(",")))
    return int(text, 0) if re.match(r"-?\d", text) else text
