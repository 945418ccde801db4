"""Turns any importer's measurements into checked rows of `results`."""

import difflib
import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fleetbench.aggregator.importers import cases
from fleetbench.aggregator.importers.base import (
    MAX_RATE,
    Contents,
    Measurement,
    Options,
    check_count,
)
from fleetbench.plumbing.errors import InputError
from fleetbench.plumbing.sheet import error_at
from fleetbench.plumbing.text import plural
from fleetbench.schemas.arrow import SCHEMA
from fleetbench.schemas.result import RATE_COLUMNS, SCHEMA_VERSION, Status
from fleetbench.schemas.skus import MOST_OF_PEAK, Catalogue

_CHUNK_ROWS = 1000  # a value takes about ten times more memory in Python than in Arrow
# The columns of `results`, and those that are needed only to fill them in.
_TYPES = {field.name: field.type for field in SCHEMA}
_TYPES |= dict.fromkeys(("time_ms", "flops", "peak"), pa.float64())
_TYPES |= dict.fromkeys(("variant", "rate_column"), pa.string())
_RESULT = pa.schema({"measurement": pa.int64(), "device": pa.string(), "rate": pa.float64()})
_ONLY_IF_OK = ("rate", "time_ms", "burst_tflops", "pct_of_peak", "rate_trace")
# Boost clocks take a card a little past its quoted peak, but seldom this far.
_DOUBTFUL_PCT_OF_PEAK = 130
_INDEX = r"(?:gpu|cuda|device|card)?[ :#_-]*0?([0-9]{1,2})(?:[.,]0*)?"
_UNIQUE_ID = "[0-9a-fA-F]{8}|/(index:|pci:|cpu$)"  # a UUID, a serial, or one of our own


@dataclass(frozen=True)
class FileRows:
    path: str
    rows: pa.Table
    """In the store's schema. Where `run_id` is NULL, `dedupe` derives one."""
    lines: pa.Array
    """Each row's line in the file."""
    notes: tuple[str, ...]
    has_unique_keys: bool


class _Columns(dict[str, pa.Array]):
    """A file's columns, while they are being filled in."""

    def __init__(self, table: pa.Table, path: str, headings: Sequence[str]) -> None:
        # Most columns of an import are empty. Those of one type share an array, to save memory.
        nulls = functools.cache(functools.partial(pa.nulls, len(table)))
        self.update({name: nulls(type) for name, type in _TYPES.items()})
        self.update({name: table[name] for name in table.column_names})
        self.size, self.given, self._place = len(table), table.column_names, (path, headings)

    def error(self, row: int, name: str | None, message: str) -> InputError:
        return error_at(*self._place, self["line"][row].as_py(), name, message)

    def fill(self, name: str, values: Any) -> None:
        """Sets the cells of a column that are still NULL."""
        self[name] = pc.coalesce(self[name], values)

    def refuse(self, is_bad: pa.Array, name: str, message: str) -> None:
        """Raises an error for the first bad row, with its value in place of the message's `{}`."""
        if (row := pc.index(is_bad, True).as_py()) >= 0:
            raise self.error(row, name, message.format(self[name][row].as_py()))


def to_rows(contents: Contents, path: str, options: Options) -> FileRows:
    shared, results = _tabulate(iter(contents.measurements), path)
    columns = _Columns(shared, path, contents.headings)
    _add_cases(columns, options)
    defaults = {"schema_version": SCHEMA_VERSION, "impl": "unknown", "status": Status.OK}
    for name, value in (
        defaults | {"measured_at": options.measured_at, "tag": options.tag, "node": options.node}
    ).items():
        columns.fill(name, pa.scalar(value, _TYPES[name]))
    columns.refuse(columns["measured_at"].is_null(), "measured_at", "the time is missing")
    filled = {name: each for name, each in columns.items() if each.null_count < len(each)}
    shared = pa.table(filled).take(results["measurement"])
    columns = _Columns(shared, path, contents.headings)
    columns.update({name: results[name] for name in ("device", "rate")})
    _add_device_ids(columns)
    _add_rates(columns, "time_ms" if "time_ms" in contents.headings else "tflops")
    notes = (*contents.notes, *_sku_notes(columns, options.catalogue))
    _fail_impossible_rates(columns)
    rows = pa.table([columns[name] for name in SCHEMA.names], SCHEMA)
    return FileRows(path, rows, columns["line"], notes, contents.has_unique_keys)


def _tabulate(measurements: Iterator[Measurement], path: str) -> tuple[pa.Table, pa.Table]:
    """A row for each measurement, and a row for each of their devices."""
    tables, results, first, count = [], [], 0, 0
    while chunk := list(itertools.islice(measurements, _CHUNK_ROWS)):
        lines, rates, shared = zip(*chunk, strict=True)
        tables.append(_to_table(shared).append_column("line", [lines]))
        places = np.repeat(np.arange(first, first := first + len(chunk)), list(map(len, rates)))
        devices = [device for each in rates for device in each]
        values = [rate for each in rates for rate in each.values()]
        results.append(pa.table([places, devices, values], _RESULT))
        check_count(count := count + len(places), path)
    if not tables:
        raise InputError(f"{path} holds no results")
    return pa.concat_tables(tables, promote_options="default"), pa.concat_tables(results)


def _add_cases(columns: _Columns, options: Options) -> None:
    """Fills in what follows from each distinct SKU and case."""
    keys = [
        name for name in ("sku", "status", "link_round", *cases.COLUMNS) if name in columns.given
    ]
    table = pa.table({name: columns[name] for name in keys} | {"row": np.arange(columns.size)})
    distinct = table.group_by(keys).aggregate([("row", "min"), ("row", "list")]).sort_by("row_min")
    described, numbers = [], np.empty(columns.size, int)
    for number, each in enumerate(distinct.drop_columns("row_list").to_pylist()):
        numbers[distinct["row_list"][number].values] = number
        try:
            described.append(cases.describe(options, each))
        except InputError as error:
            column = error.column if isinstance(error, cases.MissingColumnError) else None
            raise columns.error(each["row_min"], column, str(error)) from None
    columns["sku"] = pa.nulls(columns.size, pa.string())  # the catalogue's name replaces it
    derived = _to_table(described).take(numbers)
    for name in derived.column_names:
        columns.fill(name, derived[name])


def _to_table(rows: Sequence[Mapping[str, Any]]) -> pa.Table:
    type = pa.struct((name, _TYPES[name]) for name in set().union(*rows))
    return pa.Table.from_struct_array(pa.array(rows, type))


def _add_device_ids(columns: _Columns) -> None:
    """Every node has a GPU 0, so an index or a PCI address is prefixed with the node's name."""
    node, device = columns["node"], columns["device"]
    is_spelt_out = pc.match_substring_regex(device, f"^{_INDEX}$", ignore_case=True)
    number = pc.replace_substring_regex(pc.utf8_lower(device), f"^{_INDEX}$", r"\1")
    is_index = pc.match_substring_regex(device, r"^[0-9]{1,2}([.,]0*)?$")
    if _has_shared_ids(columns):
        is_index = pc.invert(pc.match_substring_regex(device, _UNIQUE_ID))
    index = pc.if_else(is_spelt_out, number, device)
    by_index = pc.if_else(is_index, pc.binary_join_element_wise(node, index, "/index:"), None)
    by_address = pc.binary_join_element_wise(node, columns["pci_bus_id"], "/pci:")
    columns["device_id"] = pc.coalesce(by_index, device, by_address)
    columns.refuse(columns["device_id"].is_null(), "device_id", "the device_id is missing")


def _has_shared_ids(columns: _Columns) -> bool:
    """Whether an id stands on several nodes on one day, as only an index can."""
    day = pc.cast(columns["measured_at"], pa.date32())
    names = {name: pc.utf8_lower(columns[name]) for name in ("device", "node")}
    rows = pa.table(names | {"day": day})
    rows = rows.filter(pc.invert(pc.match_substring_regex(rows["device"], _UNIQUE_ID)))
    nodes = rows.group_by(["device", "day"]).aggregate([("node", "count_distinct")])
    return bool((pc.max(nodes["node_count_distinct"]).as_py() or 0) > 1)


def _add_rates(columns: _Columns, tflops_source: str) -> None:
    """Puts each rate in the column for its unit. Only a row that is `ok` keeps a rate."""
    is_ok = pc.equal(columns["status"], Status.OK.value)
    if not pc.all(is_ok).as_py():
        columns.update({name: pc.if_else(is_ok, columns[name], None) for name in _ONLY_IF_OK})
    columns.refuse(pc.less_equal(columns["time_ms"], 0), "time_ms", "'{:g}' is not above 0")
    columns.fill("tflops", pc.divide(pc.divide(columns["flops"], columns["time_ms"]), 1e9))
    for name in RATE_COLUMNS:
        has_unit = pc.and_(is_ok, pc.equal(columns["rate_column"], name))
        rate = pc.if_else(has_unit, pc.coalesce(columns["rate"], columns[name]), None)
        columns[name], source = rate, tflops_source if name == "tflops" else name
        no_rate = pc.and_(has_unit, rate.is_null())
        columns.refuse(no_rate, source, "no rate; give one, or a status such as error")
        columns.refuse(pc.less_equal(rate, 0), name, "'{:g}' is not above 0")
        columns.fill("pct_of_peak", pc.divide(pc.multiply(rate, 100), columns["peak"]))
        if name != "other_rate":  # whose unit may be of any size
            too_fast = "no device is that fast; tflops counts 10^12 operations a second"
            columns.refuse(pc.greater(rate, MAX_RATE), source, too_fast)
    columns.refuse(pc.and_(is_ok, columns["sku"].is_null()), "sku", "no SKU; give one, or --sku")


def _fail_impossible_rates(columns: _Columns) -> None:
    """As a run does with what it measures."""
    is_impossible = pc.fill_null(pc.greater(columns["pct_of_peak"], 100 * MOST_OF_PEAK), False)
    if pc.any(is_impossible).as_py():
        pct = pc.cast(pc.round(columns["pct_of_peak"]), pa.string())
        reason = pc.binary_join_element_wise(pct, "% of the SKU's peak cannot be right", "")
        changes = {"status": Status.ERROR.value, "reason": reason}
        for name in (*changes, *RATE_COLUMNS, *_ONLY_IF_OK):
            columns[name] = pc.if_else(is_impossible, changes.get(name), columns[name])


def _sku_notes(rows: _Columns, catalogue: Catalogue) -> Iterator[str]:
    known = catalogue.names()
    unknown = [name for name in rows["sku"].unique().to_pylist() if name and name not in known]
    for name in unknown[:3]:
        nearest = difflib.get_close_matches(name.upper(), known, n=1)
        hint = f" (the nearest is {nearest[0]})" if nearest else ""
        yield f"{name!r} is not in the SKU catalogue{hint}, so it has no peak rates"
    if count := pc.sum(pc.greater(rows["pct_of_peak"], _DOUBTFUL_PCT_OF_PEAK)).as_py():
        yield f"{plural(count, 'rate')} far above the SKU's peak; check SKU, shape and unit"
