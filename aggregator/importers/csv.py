"""The importer for CSV files whose columns have the names of `results`, or everyday ones."""

import dataclasses
import difflib
import itertools
import operator
import re
from collections.abc import Iterator
from itertools import compress
from typing import Any

import pyarrow as pa

from fleetbench.aggregator.importers.base import Contents, Measurement, Options
from fleetbench.aggregator.importers.cells import CellParser
from fleetbench.plumbing.sheet import Sheet, parse_sheet
from fleetbench.plumbing.text import abridge, plural
from fleetbench.schemas.arrow import SCHEMA
from fleetbench.schemas.result import RATE_COLUMNS

# The first four are listed as examples when a file has no header.
_TYPES = dict.fromkeys(("measured_at", "device_id", "dtype", "tflops"))
_TYPES |= {field.name: field.type for field in SCHEMA} | {"time_ms": pa.float64()}

_OTHER_NAMES = {
    **dict.fromkeys(("uuid", "gpu_uuid", "gpu_id", "gpu_index", "gpu", "device"), "device_id"),
    **dict.fromkeys(("host", "hostname", "node_name", "server", "machine"), "node"),
    **dict.fromkeys(("gpu_name", "gpu_model", "gpu_type"), "sku"),
    **dict.fromkeys(("timestamp", "datetime", "date"), "measured_at"),
    **dict.fromkeys(("precision", "data_type"), "dtype"),
    "tflop_s": "tflops",
}
_ROWS_SAMPLED = 1000


def matches(text: str) -> bool:
    """CSV has no signature, so this importer comes last and takes whatever is left."""
    return True


def read(text: str, path: str, options: Options) -> Contents:
    sheet = _renamed(parse_sheet(text, path, [*_TYPES, *_OTHER_NAMES]), options)
    others = [name for name in sheet.columns if name and name not in _TYPES]
    _check_header(sheet, others, options)
    notes = [f"left out the columns that `results` lacks: {abridge(others, 8)}"] if others else []
    return Contents(_measurements(sheet, options), notes, sheet.columns)


def _renamed(sheet: Sheet, options: Options) -> Sheet:
    """An everyday heading stands for a column that the file does not have under its own name."""
    columns = list(sheet.columns)
    for heading, name in _OTHER_NAMES.items():
        if heading in columns and name == "device_id":
            name = _meaning_of(heading, sheet, options)
        if heading in columns and name not in columns:
            columns[columns.index(heading)] = name
    return dataclasses.replace(sheet, columns=tuple(columns))


def _meaning_of(heading: str, sheet: Sheet, options: Options) -> str:
    """Under "GPU" people put a card's index, or its model."""
    values = {row.cells[heading] for row in itertools.islice(sheet, _ROWS_SAMPLED)}
    words = {word for sku in options.catalogue.names() for word in _model_words(sku)}
    return "sku" if any(words & _model_words(value) for value in values) else "device_id"


def _model_words(name: str) -> set[str]:
    """Such as `a100` and `rtx`. A UUID's groups may look alike, and are none."""
    words = [] if name.startswith(("GPU-", "MIG-")) else re.findall(r"[a-z0-9]+", name.lower())
    return {word for word in words if re.fullmatch(r"[a-z]{1,2}[0-9]+[a-z]?|rtx|rx|[0-9]{4}", word)}


def _check_header(sheet: Sheet, others: list[str], options: Options) -> None:
    def require(name: str, *substitutes: str, advice: str = "") -> None:
        if not {name, *substitutes} & set(sheet.columns):
            if nearest := difflib.get_close_matches(name, others, n=1):
                advice = f"; is it {nearest[0]!r}? Rename that"
            raise sheet.error(sheet.header_line, None, f"there is no column {name}{advice}")

    if not options.device:
        require("device_id", "pci_bus_id", advice="; add it, or give --device")
    require("dtype", "case_id")
    require(*RATE_COLUMNS, "time_ms", "status", advice=", nor time_ms")
    if not options.sku:
        require("sku", advice="; add it, or give --sku")
    if not options.measured_at:
        require("measured_at", advice="; add it, or give --measured-at")


def _measurements(sheet: Sheet, options: Options) -> Iterator[Measurement]:
    parser = CellParser(sheet, _TYPES, options)
    is_known = [name in _TYPES for name in sheet.columns]
    names = list(compress(sheet.columns, is_known))
    parsers, last = list(map(parser.for_column, names)), sheet.columns.index(names[-1])
    line = None
    for line, cells in sheet.records():
        if len(cells) <= last:  # a lost cell may have shifted the others to the left
            count = f"{plural(len(cells), 'cell')} under {len(sheet.columns)} headings"
            raise sheet.error(line, sheet.columns[len(cells)], f"the row ends early: {count}")
        values = map(operator.call, parsers, compress(cells, is_known))
        row: dict[str, Any] = {}
        try:
            row.update(zip(names, values, strict=True))
        except ValueError as error:
            raise sheet.error(line, names[len(row)], str(error)) from None
        row["source"] = row.get("source") or "csv"
        if ":" in (row.get("dtype") or ""):  # as in `--dtype fp16:fp32`
            row["dtype"], output = row["dtype"].split(":")
            row["out_dtype"] = row.get("out_dtype") or output
        yield Measurement(line, {row.pop("device_id", None) or options.device: None}, row)
    if line is None:
        raise sheet.error(sheet.header_line, None, "there are no rows under the header")
