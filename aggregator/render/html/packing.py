"""Data as JSON that can stand in a page, and cut to a size."""

import json
import math
from collections.abc import Iterable, Mapping
from typing import Any

from fleetbench.aggregator.render.text import printable

_LONGEST_TEXT = 300


def tidy(value: Any) -> Any:
    """With text made printable and short, and numbers no longer than a reader needs."""
    match value:
        case str():
            text = printable(value[: _LONGEST_TEXT + 1])
            return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…"
        case float():
            return float(f"{value:.6g}") if math.isfinite(value) else None
        case list() | tuple():
            return [tidy(item) for item in value]
        case dict():
            return {name: tidy(item) for name, item in value.items()}
    return value


def dump(value: Any) -> str:
    """With no `<`, so that stored text cannot end the script element that holds it."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


def pack(rows: Iterable[Mapping[str, Any]], room_bytes: int) -> dict[str, list[Any]]:
    """As many of the first rows as fit, with the column names said once."""
    columns: list[str] = []
    kept = []
    for row in rows:
        columns, cells = columns or list(row), tidy(list(row.values()))
        if (room_bytes := room_bytes - len(dump(cells).encode()) - 1) < 0:
            break
        kept.append(cells)
    return {"columns": columns, "rows": kept}
