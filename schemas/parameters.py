"""Parameters of an operation. Each is a key of suite files, a flag and a Python keyword."""

import dataclasses
from collections.abc import Callable
from enum import StrEnum
from typing import Any, NamedTuple

from fleetbench.plumbing.errors import InputError, parse_choice

Parser = Callable[[Any, str], Any]
"""Takes what the user gave and the parameter's name. Raises InputError for a bad value."""


class Parameter(NamedTuple):
    metavar: str | None
    """The command line reads N as an int, X as a float, and all else as text. None is a switch."""
    help: str
    parse: Parser
    repeatable: bool = False
    """Whether its flag may be given several times, for a case with each value."""


def parameter(
    default: Any,
    metavar: str | None,
    help: str,
    parse: Parser,
    *,
    repeatable: bool = False,
    key: str | None = None,
) -> Any:
    """A field of a case that users may set. They call it `key`, or else by the field's name."""
    declared = Parameter(metavar, help, parse, repeatable)
    return dataclasses.field(default=default, metadata={"parameter": declared, "key": key})


def whole(value: object, key: str) -> int:
    if isinstance(value, bool) or not isinstance(value, int):
        raise InputError(f"{key} must be a whole number, not {value!r}")
    if abs(value) >= 2**63:
        raise InputError(f"{key} is too large")
    return value


def real(value: object, key: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise InputError(f"{key} must be a number, not {value!r}")
    return value if isinstance(value, float) else float(whole(value, key))


def switch(value: object, key: str) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{key} must be true or false, not {value!r}")
    return value


def word(value: object, key: str) -> str:
    return str(value).strip().lower()


def one_of(choices: type[StrEnum]) -> Parser:
    return lambda value, key: parse_choice(choices, value, key)
