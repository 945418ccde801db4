"""A query's answer as plain Python values."""

from datetime import timedelta
from typing import Any

import pyarrow as pa

from fleetbench.aggregator.store.snapshot import Damage

_TIME = pa.timestamp("us", "UTC")


class Rows(list[dict[str, Any]]):
    """A list of dicts that knows its columns even when empty, and which files had to be skipped."""

    columns: tuple[str, ...] = ()
    damaged: tuple[Damage, ...] = ()


def rows_of(table: pa.Table, damaged: tuple[Damage, ...]) -> Rows:
    """Answers come through Arrow, because DuckDB needs pytz to convert a timestamp itself."""
    columns = [_values(column) for column in table.columns]
    names = tuple(table.column_names)
    rows = Rows(dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True))
    rows.columns, rows.damaged = names, damaged
    return rows


def _values(column: pa.ChunkedArray) -> list[Any]:
    if column.type == _TIME:  # PyArrow takes eight times as long
        epoch, counts = pa.scalar(0, _TIME).as_py(), column.cast(pa.int64()).to_pylist()
        return [None if us is None else epoch + timedelta(microseconds=us) for us in counts]
    values: list[Any] = column.to_pylist()
    if pa.types.is_map(column.type):
        return [None if pairs is None else dict(pairs) for pairs in values]
    if pa.types.is_decimal(column.type):  # DuckDB gives the sum of integers as a decimal
        convert = float if column.type.scale else int
        return [None if value is None else convert(value) for value in values]
    return values
