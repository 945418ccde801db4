"""Loads the SQL files, and opens DuckDB to run them."""

import contextlib
import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import resources
from typing import NamedTuple

import duckdb
import pyarrow as pa

from fleetbench.schemas import ops
from fleetbench.schemas.arrow import TYPES
from fleetbench.schemas.dtypes import DType

_SQL_TYPES = {arrow: sql for sql, arrow in TYPES.items()}
_FOLDER = resources.files(__package__) / "sql"
_MACROS = ("thresholds.sql", "common.sql", "causes.sql")
RULES = _FOLDER / "rules"
# The public views. Their columns are a promise to users.
VIEWS = (
    *("results", "decisions", "runs", "run_coverage", "latest_results", "coverage"),
    *("devices", "standings", "findings", "regressions", "nodes", "pairs", "incidents"),
)
# These are costly to compute or to plan, so each is computed once, as a table.
_MATERIALIZED = {
    *("accepted", "run_order", "wanted_rows", "own_levels", "last_rows", "kinds", "last_seen"),
    *("polls", "peer_splits", "noises", "kernel_changes", "carried_levels", "room_excuses"),
    *("recent_losses", "cohort_shifts", "run_losses", "history_status", "peer_levels"),
    *("reference_matches", "slow_series", "slow_spells", "behind_peers", "low_series"),
    *("wrong_rows", "outvoted", "troubled_rows", "device_readings", "open_findings", "findings"),
    *("decisions", "gaps", "replacements", "regressions", "nodes", "coverage", "device_status"),
    *("unlogged_events", "incident_findings", "outages"),
}
# What a rule may give. The first eight it must.
_RULE_COLUMNS = {
    **dict.fromkeys(("device_id", "kind", "severity", "action", "cause_code", "cause"), "TEXT"),
    **{"run_id": "TEXT", "measured_at": "TIMESTAMPTZ", "since": "TIMESTAMPTZ"},
    **{"comparison_key": "UBIGINT", "unit": "TEXT", "samples": "BIGINT", "is_state": "BOOLEAN"},
    **dict.fromkeys(("observed", "expected", "threshold"), "DOUBLE"),
}


def connect(scratch: str) -> duckdb.DuckDBPyConnection:
    """DuckDB spills to `scratch`, since the working folder may be read-only."""
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "enable_external_file_cache": False,
            "temp_directory": scratch,
            # A checkpoint would repack the largest tables, on one thread.
            "checkpoint_threshold": "1TB",
            "memory_limit": "1300MB",
            # Each thread keeps its own partial aggregates, so more cost memory and gain little.
            "threads": 2,
        }
    )
    return connection.execute(
        """SET TimeZone = 'UTC'; SET enable_progress_bar = false;
           SET parquet_metadata_cache = true; SET dynamic_or_filter_threshold = 2000"""
    )


@contextlib.contextmanager
def keep_ctrl_c() -> Iterator[None]:
    """DuckDB turns Ctrl-C into a RuntimeError, which a caller might catch and ignore."""
    try:
        yield
    except RuntimeError as error:
        if str(error) == "Query interrupted":
            raise KeyboardInterrupt from None
        raise


@functools.cache
def definitions() -> dict[str, str]:
    """The SQL of each view, public or internal, by its name."""
    files = (file for folder in _FOLDER.iterdir() for file in folder.iterdir())
    views = {
        file.name.removesuffix(".sql"): file.read_text(encoding="utf-8")
        for file in (*files, *RULES.iterdir())
        if file.name.endswith(".sql") and file.name not in _MACROS
    }
    return views | {"rule_rows": union_of(rule_names())}


def rule_names() -> list[str]:
    return sorted(file.name[:-4] for file in RULES.iterdir() if file.name.endswith(".sql"))


def sources_of(rule: str) -> list[str]:
    """The tables without whose rows the rule finds nothing, if its file names any."""
    line = re.search(r"^-- Skipped if (.+) empty\.$", definitions()[rule], re.MULTILINE)
    return re.findall(r"`(\w+)`", line[1]) if line else []


def union_of(rules: Iterable[str]) -> str:
    nulls = ", ".join(f"NULL::{type} AS {name}" for name, type in _RULE_COLUMNS.items())
    typed = ", ".join(f"{name}::{type} AS {name}" for name, type in _RULE_COLUMNS.items())
    rest = "".join(f"\n    UNION ALL BY NAME FROM {name}" for name in rules)
    return (
        f"CREATE VIEW rule_rows AS SELECT {typed} FROM (\n    SELECT {nulls} WHERE false{rest}\n);"
    )


def statement(name: str) -> str:
    sql = definitions()[name]
    # As a view, a rule would be planned again by each view above it.
    return as_table(sql) if name in _MATERIALIZED or name in rule_names() else sql


def as_table(view: str) -> str:
    return view.replace("CREATE VIEW", "CREATE TABLE")


def preamble(sources: Mapping[str, str], max_age_s: float | None, peer_by: Sequence[str]) -> str:
    """What the views build on: the settings, the files and the macros."""
    lines = [] if max_age_s is None else [f"SET VARIABLE max_age_s = {max_age_s:f};"]
    if peer_by:
        lines.append(f"SET VARIABLE peer_by = {_literal(peer_by)};")
    lines += (f"CREATE VIEW {name} AS {sql};" for name, sql in sources.items())
    macros = ((_FOLDER / "macros" / name).read_text(encoding="utf-8") for name in _MACROS)
    return "\n".join([*lines, "", *_unit_macro(), *macros])


def _unit_macro() -> Iterator[str]:
    """The lines of `unit_of`, which names the unit of a row's rate."""
    yield "CREATE MACRO unit_of(op, dtype) AS CASE"
    for op, kind in ops.operations().items():
        is_op = f"op = {_quoted(op)}"
        usual = kind.unit_for(None)
        for dtype in DType:
            if (unit := kind.unit_for(dtype)) and unit != usual:
                yield f"    WHEN {is_op} AND dtype = '{dtype}' THEN {_quoted(unit.name)}"
        if usual:
            yield f"    WHEN {is_op} THEN {_quoted(usual.name)}"
    yield "END;"


def unglob(path: str) -> str:
    """Escapes the characters that DuckDB would read as a pattern."""
    return re.sub(r"[*?\[]", r"[\g<0>]", path)


def read_by(sql: str) -> list[str]:
    """The views that `sql` itself names."""
    code = re.sub(r"--.*", "", sql)
    own = {name.lower() for name in re.findall(r"(\w+)\s+AS\s*\(", code, re.IGNORECASE)}
    read = re.findall(r"""\b(?:FROM|JOIN)\s+"?(\w+)(?:(?:, |\(')(\w+))?""", code, re.I)
    named = (name.lower() for pair in read for name in pair)
    return [name for name in named if name in definitions() and name not in own]


@functools.cache
def closure(name: str) -> tuple[str, ...]:
    """The views that `name` reads, directly or not, each after those that it reads; then itself."""
    needed = (step for view in read_by(definitions()[name]) for step in closure(view))
    return (*dict.fromkeys(needed), name)


def scan(paths: Sequence[str], schema: pa.Schema) -> str:
    """SQL that reads the schema's columns from the files. A column that a file lacks is NULL."""
    types = {field.name: _SQL_TYPES[field.type] for field in schema}
    if not paths:
        nulls = ", ".join(f"NULL::{types[name]} AS {name}" for name in types)
        return f"SELECT {nulls} WHERE false"
    # Unlike `union_by_name`, a given schema does not open every file each time a query is planned.
    columns = ", ".join(
        f"'{name}': {{name: '{name}', type: '{types[name]}', default_value: NULL}}"
        for name in types
    )
    # With hive partitioning, a folder named `node=a` would override the column `node`.
    options = f"schema = MAP {{{columns}}}, hive_partitioning = false"
    return f"FROM read_parquet({_literal([unglob(path) for path in paths])}, {options})"


def values(rows: Sequence[NamedTuple]) -> str:
    """SQL that gives these rows. There must be at least one."""
    lines = (", ".join(map(_constant, row)) for row in rows)
    listed = ",\n".join(f"    ({line})" for line in lines)
    return f"FROM (VALUES\n{listed}\n) AS listed ({', '.join(rows[0]._fields)})"


def _constant(value: object) -> str:
    if isinstance(value, str):
        return _quoted(value)
    return "NULL" if value is None else f"{value!r}::DOUBLE" if type(value) is float else str(value)


def _literal(texts: Sequence[str]) -> str:
    return f"[{', '.join(map(_quoted, texts))}]"


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
