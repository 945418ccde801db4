"""Texts that differ only in their figures, as one text with a range for each figure."""

import re
from collections.abc import Sequence

_FIGURE = re.compile(
    r"(?<![\w.,:/-])"  # no part of a name, a version or an address
    r"(?<!Xid )(?<!GPU )(?<!SM )(?<!CU )(?<!code )(?<!signal )"  # these numbers are names too
    r"([0-9]+(?:,[0-9]{3})*(?:\.[0-9]+)?)(?![\w/-]|[.,:][0-9])"
)


def wording(text: str) -> tuple[str, ...]:
    """Equal for texts that differ only in their figures."""
    return tuple(_FIGURE.split(text)[::2])


def with_ranges(texts: Sequence[str]) -> str:
    """The texts must have one `wording`."""
    columns = zip(*map(_FIGURE.split, texts), strict=True)
    return "".join(_range(parts) if at % 2 else parts[0] for at, parts in enumerate(columns))


def _range(figures: Sequence[str]) -> str:
    low, high = (
        pick(figures, key=lambda text: float(text.replace(",", ""))) for pick in (min, max)
    )
    return low if low == high else f"{low} to {high}"
