"""The SQL that reads the store's files and the reference rates, on which all steps build."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from fleetbench.schemas.arrow import TYPES

_SQL_TYPES = {arrow: sql for sql, arrow in TYPES.items()}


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
    return f"FROM read_parquet({constant([unglob(path) for path in paths])}, {options})"


def values(rows: Sequence[NamedTuple]) -> str:
    """SQL that gives these rows. There must be at least one."""
    listed = ",\n".join(f"    ({', '.join(map(constant, row))})" for row in rows)
    return f"FROM (VALUES\n{listed}\n) AS listed ({', '.join(rows[0]._fields)})"


def constant(value: object) -> str:
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, list):
        return f"[{', '.join(map(constant, value))}]"
    return "NULL" if value is None else f"{value!r}::DOUBLE" if type(value) is float else str(value)


def unglob(path: str) -> str:
    """Escapes the characters that DuckDB would read as a pattern."""
    return re.sub(r"[*?\[]", r"[\g<0>]", path)
