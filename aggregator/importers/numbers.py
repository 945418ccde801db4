"""Numbers as spreadsheets write them in different countries."""

import math
import re
from enum import StrEnum


class Decimal(StrEnum):
    POINT = "point"
    COMMA = "comma"


_SPACES = "'\u2019 \u00a0\u202f\u2009"
_EXPONENT = r"(?:[eE][-+]?[0-9]{1,3})?"
# Thousands may be grouped, but only in threes.
_PATTERNS = {
    mark: re.compile(
        rf"[-+]?(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group}{_SPACES}][0-9]{{3}})+|(?=[{sign}][0-9]))"
        rf"(?:[{sign}][0-9]*)?{_EXPONENT}"
    )
    for mark, sign, group in ((Decimal.POINT, ".", ","), (Decimal.COMMA, ",", "."))
}
_TRANSLATIONS = {
    Decimal.POINT: str.maketrans("", "", f",{_SPACES}"),
    Decimal.COMMA: str.maketrans(",", ".", f".{_SPACES}"),
}


def read_as(text: str, mark: Decimal) -> float | None:
    if not _PATTERNS[mark].fullmatch(text):
        return None
    value = float(text.translate(_TRANSLATIONS[mark]))
    return value if math.isfinite(value) else None


def decimal_shown_by(text: str) -> Decimal | None:
    """The one decimal mark with which `text` is a number. `1,234` and `12` show none."""
    fitting = [mark for mark in Decimal if _PATTERNS[mark].fullmatch(text)]
    return fitting[0] if len(fitting) == 1 else None


def parse_number(text: str, mark: Decimal | None) -> float:
    """`mark` is None if nothing has shown which the file uses. Raises ValueError."""
    readings = {read_as(text, each) for each in ([mark] if mark else Decimal)} - {None}
    if len(readings) > 1:
        low, high = sorted(value for value in readings if value is not None)
        raise ValueError(f"{text!r} may be {low:g} or {high:g}; give --decimal point or comma")
    if (value := next(iter(readings), None)) is not None:
        return value
    if mark and decimal_shown_by(text):
        raise ValueError(f"{text!r} is not a number with a decimal {mark}, as the others are")
    raise ValueError(f"{text!r} is not a number")
