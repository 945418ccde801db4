"""Converts results to rows of the Arrow schema."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from fleetbench.aggregator.store.parquet import ROW_GROUP_ROWS
from fleetbench.schemas.arrow import SCHEMA
from fleetbench.schemas.case import Case
from fleetbench.schemas.plan import Plan, Target
from fleetbench.schemas.result import FLAT, METHOD_VERSION, RATE_COLUMNS, SCHEMA_VERSION, Outcome

Item = TypeVar("Item")

_DEVICE_FIELDS = (
    *("vendor", "arch", "pci_bus_id", "serial", "part_number", "machine_serial"),
    *("vbios", "driver_version", "memory_bytes"),
)
_FLAT = pa.struct(map(SCHEMA.field, FLAT))


def to_table(
    results: Iterable[tuple[Target, Case, Outcome]], run_id: str, tag: str | None
) -> pa.Table:
    """There must be at least one result."""
    targets, cases, outcomes = zip(*results, strict=True)
    columns = {
        **_convert(targets, _device_columns),
        **_convert(cases, _case_columns),
        **_convert(outcomes, _outcome_columns),
        "impl": pa.array(map(Target.impl_of, targets, cases), pa.string()),
    }
    rate = pc.coalesce(*(columns[name] for name in RATE_COLUMNS))
    if rate.null_count < len(rate):
        peaks = pa.array(map(Target.peak, targets, cases), pa.float64())
        columns["pct_of_peak"] = pc.divide(pc.multiply(rate, 100.0), peaks)
    run = {
        "schema_version": SCHEMA_VERSION,
        "method_version": METHOD_VERSION,
        "run_id": run_id,
        "tag": tag,
        "source": "fleetbench",
    }
    for field in SCHEMA:
        if field.name not in columns:
            columns[field.name] = pa.repeat(pa.scalar(run.get(field.name), field.type), len(cases))
    return pa.table(columns, SCHEMA)


def plan_tables(plan: Plan, outcome: Outcome, run_id: str, tag: str | None) -> Iterator[pa.Table]:
    """A row with this outcome for each target and case, one row group at a time."""
    results = ((target, case, outcome) for target in plan for case in target.cases)
    while batch := list(itertools.islice(results, ROW_GROUP_ROWS)):
        yield to_table(batch, run_id, tag)


def _convert(items: Sequence[Item], convert: Callable[[list[Item]], pa.Table]) -> dict[str, Any]:
    """Converts each distinct object once, as a fleet has far fewer devices and cases than rows."""
    ids = list(map(id, items))
    distinct = dict(zip(ids, items, strict=True))
    table = convert([*distinct.values()]).take(pc.index_in(pa.array(ids), pa.array([*distinct])))
    return dict(zip(table.column_names, table.columns, strict=True))


def _from_dicts(rows: list[dict[str, Any]]) -> pa.Table:
    return pa.Table.from_pylist(rows, pa.schema(map(SCHEMA.field, set().union(*rows))))


def _device_columns(targets: list[Target]) -> pa.Table:
    return _from_dicts(
        [
            {
                "node": target.node.name,
                "labels": sorted(target.node.labels.items()),
                "node_is_whole": target.node.is_whole or None,
                "device_id": target.device_id,
                "sku": target.sku.name if target.sku else None,
                **{name: getattr(target.device, name) for name in _DEVICE_FIELDS},
            }
            for target in targets
        ]
    )


def _case_columns(cases: list[Case]) -> pa.Table:
    return _from_dicts([case.columns() for case in cases])


def _outcome_columns(outcomes: list[Outcome]) -> pa.Table:
    try:
        rows = pa.array(list(map(Outcome.flat, outcomes)), _FLAT)
    except UnicodeEncodeError:  # a reason may quote a path or a program's output
        rows = pa.array([tuple(map(_as_utf8, outcome.flat())) for outcome in outcomes], _FLAT)
    return pa.Table.from_struct_array(rows)


def _as_utf8(value: object) -> object:
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value
