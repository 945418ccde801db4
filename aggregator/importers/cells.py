"""Converts the cells of a CSV file to the types of their columns."""

import functools
import json
import re
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from typing import Any

import pyarrow as pa

from fleetbench.aggregator.importers.base import Options
from fleetbench.aggregator.importers.dates import DateOrder, order_shown_by, parse_time
from fleetbench.aggregator.importers.links.nccl_tests import COLLECTIVES
from fleetbench.plumbing.errors import parse_choice
from fleetbench.plumbing.numbers import Decimal, decimal_shown_by, parse_number
from fleetbench.plumbing.sheet import Sheet
from fleetbench.schemas import ops
from fleetbench.schemas.dtypes import DType, Pipe
from fleetbench.schemas.ops.gemm import Layout
from fleetbench.schemas.result import SCHEMA_VERSION, Status

# Spellings of NULL. Text columns have fewer, because a node may be called "na" or "none".
_NULL_TEXTS = {"", "NULL", "null", "N/A", "n/a", "#N/A", "NaN", "\\N"}
_NULL_VALUES = {"", "-", "na", "n/a", "[n/a]", "#n/a", "nan", "null", "none", "\\n"}
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
# The unit that may follow a number, as in nvidia-smi's output, by the end of the column's name.
_UNITS = {"ms": "ms", "mhz": "mhz", "w": "w", "c": "°?c", "pct": "%", "tflops": "tflop/?s"}
_UNIT_PATTERNS = {end: re.compile(rf"(?i)(?<=[0-9])\s*{unit}$") for end, unit in _UNITS.items()}
_CHOICES: dict[str, Any] = {"out_dtype": DType, "pipe": Pipe, "layout": Layout, "status": Status}


class CellParser:
    def __init__(self, sheet: Sheet, types: Mapping[str, pa.DataType], options: Options) -> None:
        self._sheet, self._types, self._options = sheet, types, options
        self._decimal = options.decimal or self._find_decimal()

    def for_column(self, name: str) -> Callable[[str], Any]:
        """Returns the column's parser. It gives None for an empty cell, and raises ValueError."""
        is_text, convert = pa.types.is_string(self._types[name]), self._converter(self._types[name])

        @functools.lru_cache(maxsize=10_000)  # most columns repeat a few values
        def parse(text: str) -> Any:
            if is_text:
                return _text(name, text)
            if text.lower() in _NULL_VALUES:
                return None
            value = convert(text if text[-1].isdigit() else _without_unit(name, text))
            if name == "schema_version" and value > SCHEMA_VERSION:
                raise ValueError(f"format {text!r} is newer than this fleetbench; upgrade it")
            return value

        return parse

    def _converter(self, type: pa.DataType) -> Callable[[str], Any]:
        if pa.types.is_timestamp(type):
            return self._time
        if pa.types.is_boolean(type):
            return _boolean
        if pa.types.is_nested(type):
            return functools.partial(_json, type)
        if pa.types.is_integer(type):
            return functools.partial(self._integer, type.bit_width)
        return functools.partial(parse_number, mark=self._decimal)

    def _time(self, text: str) -> datetime:
        # With the year first, any order gives the same time, and the file need not be searched.
        return parse_time(text, DateOrder.DMY if text[:4].isdigit() else self._date_order)

    def _integer(self, bits: int, text: str) -> int:
        value: float
        if re.fullmatch(r"-?[0-9]{1,19}", text):
            value = int(text)  # a float would round it
        elif not self._decimal and re.fullmatch(r"[1-9][0-9]{0,2}[.,](?!000)[0-9]{3}", text):
            value = int(text[:-4] + text[-3:])  # in a column of integers, 8,192 is not 8.192
        else:
            value = parse_number(text, self._decimal)
        if value != int(value) or abs(value) >= 2 ** (bits - 1):
            raise ValueError(f"{text!r} is not a whole number of a usual size")
        return int(value)

    @functools.cached_property
    def _date_order(self) -> DateOrder | None:
        """One date such as 25/12/2024 decides how 01/02/2024 is read in the whole file."""
        orders = map(order_shown_by, self._distinct_cells(pa.types.is_timestamp))
        return self._options.date_order or next(filter(None, orders), None)

    def _find_decimal(self) -> Decimal | None:
        """One number such as 12,5 decides how 1,234 is read in the whole file."""
        is_plain_csv = self._sheet.delimiter == ","
        if is_plain_csv and '"' not in self._sheet.text:
            return Decimal.POINT
        for text in self._distinct_cells(pa.types.is_floating, pa.types.is_integer):
            if mark := decimal_shown_by(text):
                return mark
            is_plain_csv &= "," not in text
        # Commas between the cells, and in no number, mean the usual CSV with decimal points.
        return Decimal.POINT if is_plain_csv else None

    def _distinct_cells(self, *type_tests: Callable[[pa.DataType], bool]) -> Iterator[str]:
        """The cells of the columns whose type passes one of the tests."""
        names = {name for name, type in self._types.items() if any(t(type) for t in type_tests)}
        seen = set()
        for _, cells in self._sheet.records():
            for name, text in zip(self._sheet.columns, cells, strict=False):
                if name in names and text not in seen:
                    seen.add(text)
                    yield _without_unit(name, text)


def _without_unit(name: str, text: str) -> str:
    pattern = _UNIT_PATTERNS.get(name.rpartition("_")[2])
    return pattern.sub("", text) if pattern else text


def _text(name: str, text: str) -> str | None:
    if text in _NULL_TEXTS:
        return None
    text = re.sub(r"^'(?=\s*[-=+@])", "", text)  # our exports quote what looks like a formula
    if name in ("node", "device_id", "sku") and re.search(r"[\0-\x1f\x7f-\x9f]", text):
        raise ValueError(f"{text!r} holds a control character")  # it would start a second history
    if name == "dtype":  # may name the output type too, as in fp16:fp32
        return ":".join(parse_choice(DType, part, name) for part in text.split(":", 1))
    if name == "op":
        return text if text in COLLECTIVES.values() else str(ops.named(text).op)
    if name in _CHOICES:
        return str(parse_choice(_CHOICES[name], text, name))
    return text.lower() if name in ("source", "impl") else text


def _boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise ValueError(f"{text!r} is neither true nor false")
    return _BOOLEANS[text.lower()]


def _json(type: pa.DataType, text: str) -> Any:
    is_map = pa.types.is_map(type)
    try:
        value = json.loads(text)
        if isinstance(value, dict if is_map else list):
            value = sorted(value.items()) if isinstance(value, dict) else value
            pa.scalar(value, type)  # checks the types of the elements
            return value
    except (ValueError, TypeError, OverflowError, RecursionError, pa.ArrowException):
        pass
    example = {"string": '["hw_slowdown"]'}.get(str(type.field(0).type), "[1, 2]")
    example = '{"rack": "r1"}' if is_map else example
    raise ValueError(f"{text[:40]!r} is not JSON such as {example}")
