"""Parses numbers with a decimal point or a decimal comma, and any usual thousands separator."""

import math
import re
from enum import StrEnum


class Decimal(StrEnum):
    POINT = "point"
    COMMA = "comma"


_SEPARATORS = "'\u2019 \u00a0\u202f\u2009"  # apostrophes and spaces, which go with either mark
# Digits may be grouped, but only in threes.
_PATTERNS = {
    mark: re.compile(
        rf"[-+]?(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group}{_SEPARATORS}][0-9]{{3}})+|(?=[{sign}][0-9]))"
        rf"(?:[{sign}][0-9]*)?(?:[eE][-+]?[0-9]{{1,3}})?"
    )
    for mark, sign, group in ((Decimal.POINT, ".", ","), (Decimal.COMMA, ",", "."))
}
_PLAIN = re.compile(r"[0-9]{1,15}(?:\.[0-9]+)?")
_TO_PYTHON = {
    Decimal.POINT: str.maketrans("", "", f",{_SEPARATORS}"),
    Decimal.COMMA: str.maketrans(",", ".", f".{_SEPARATORS}"),
}


def possible_values(text: str, mark: Decimal | None = None) -> set[float]:
    """Empty if `text` is not a number. With no `mark`, `1,234` gives both 1.234 and 1234."""
    marks = [mark] if mark else Decimal
    values = [float(text.translate(_TO_PYTHON[m])) for m in marks if _PATTERNS[m].fullmatch(text)]
    return set(filter(math.isfinite, values))


def decimal_shown_by(text: str) -> Decimal | None:
    """The only decimal mark that makes `text` a number. None for `1,234` and `12`."""
    marks = [mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(text)]
    return marks[0] if len(marks) == 1 else None


def parse_number(text: str, mark: Decimal | None) -> float:
    """`mark` is None if the file's decimal mark is unknown. Raises ValueError."""
    if mark is Decimal.POINT and _PLAIN.fullmatch(text):  # most numbers, several times faster
        return float(text)
    values = possible_values(text, mark)
    if len(values) == 1:
        return values.pop()
    if values:
        low, high = sorted(values)
        raise ValueError(f"{text!r} may be {low:g} or {high:g}; give --decimal point or comma")
    if mark and decimal_shown_by(text) not in (None, mark):
        raise ValueError(f"{text!r} is not a number with a decimal {mark}, as the others are")
    raise ValueError(f"{text!r} is not a number")
