"""The errors that reach a user, and help with wording them."""

import difflib
from collections.abc import Iterable
from enum import StrEnum
from typing import Any, TypeVar

Choice = TypeVar("Choice", bound=StrEnum)


class FleetbenchError(Exception):
    """An error whose message is one line, written for the user."""

    exit_code = 3


class InputError(FleetbenchError, ValueError):
    """Bad usage or input."""

    exit_code = 2


class RunError(FleetbenchError):
    """The work could not be done at all."""


class UnsupportedError(FleetbenchError):
    """An architecture lacks a case. This is not a fault."""

    exit_code = 2


def unknown(what: str, given: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one if any is near."""
    names = list(known)
    nearest = difflib.get_close_matches(str(given).lower(), names, n=1)
    hint = f"did you mean {nearest[0]!r}? Known" if nearest else "known"
    return InputError(f"unknown {what} {given!r}; {hint}: {', '.join(names)}")


def parse_choice(choices: type[Choice], given: object, what: str) -> Choice:
    """The member of `choices` that `given` spells, in any letter case."""
    try:
        return choices(str(given).strip().lower())
    except ValueError:
        raise unknown(what, given, (member.value for member in choices)) from None


def checked(library: Any, function: str, *arguments: Any) -> Any:
    """Calls a vendor's binding, which gives a status and results. Returns the first result."""
    status, *results = getattr(library, function)(*arguments)
    check_status(function, status)
    return results[0] if results else None


def check_status(function: str, status: Any) -> None:
    if status:
        raise RunError(f"{function} failed with {status.name}")


def describe(error: BaseException) -> str:
    """Any exception as one line."""
    text = " ".join(str(error).split())
    if isinstance(error, FleetbenchError):
        return text
    return f"{type(error).__name__}: {text}" if text else type(error).__name__
