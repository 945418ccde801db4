"""Data as text that can stand in a page."""

import base64
import json
import math
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

from fleetbench.aggregator.render.text import printable

_LONGEST_TEXT = 300


def tidy(value: Any) -> Any:
    """With text made printable and short, and with no number that JSON lacks."""
    match value:
        case str():
            text = printable(value[: _LONGEST_TEXT + 1])
            return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…"
        case float() if not math.isfinite(value):
            return None
        case list() | tuple():
            return [tidy(item) for item in value]
        case dict():
            return {name: tidy(item) for name, item in value.items()}
    return value


def dump(value: Any) -> str:
    """With no `<`, so that stored text cannot end the script element that holds it."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


def compress(value: Any) -> str:
    """One line, which a browser's DecompressionStream reads."""
    return base64.b64encode(zlib.compress(dump(value).encode())).decode()


class Packer:
    """Packs tables so that each text or list stands once, in `values`.

    A cell that holds one is its place there, in hexadecimal.
    """

    def __init__(self) -> None:
        self.values: list[Any] = []
        self._places: dict[str, str] = {}

    def pack(self, rows: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
        columns: list[str] = []
        packed = []
        for row in rows:
            columns = columns or list(row)
            packed.append([self._cell(row[name]) for name in columns])
        return {"columns": columns, "rows": packed}

    def _cell(self, value: Any) -> Any:
        if not isinstance(value, str | list):
            return tidy(value)
        if (key := repr(value)) not in self._places:
            self._places[key] = f"{len(self.values):x}"
            self.values.append(tidy(value))
        return self._places[key]
