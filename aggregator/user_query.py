"""Runs a user's SQL, which must be one SELECT and can change nothing."""

import json
import re
from collections.abc import Iterator

import duckdb
import pyarrow as pa

from fleetbench.aggregator.database import Database
from fleetbench.aggregator.rows import Rows
from fleetbench.aggregator.steps import VIEWS, missing_name
from fleetbench.plumbing.errors import InputError, unknown

# The table functions that only read, and run no SQL that they are given as text.
_HARMLESS = re.compile(
    r"pairs|range|generate_series|unnest|repeat(_row)?|json_(each|tree)|query_table|histogram\w*"
    r"|(read|parquet|duckdb|pragma|pg|icu)_\w+"
)
_READS_THE_CATALOGUE = re.compile(r"\b(show|information_schema|duckdb_\w+)\b", re.IGNORECASE)


def select(database: Database, sql: str) -> Rows:
    try:
        sql.encode()  # a shell passes on bytes that are not UTF-8
        _check_statements(database, sql)
        _check_functions(database, sql)
        if _READS_THE_CATALOGUE.search(sql):
            database.make_public_views()
        # A SELECT may hold a COPY in its WITH clause, but not when it is run as a subquery. This
        # also gives each column a name of its own.
        return database.fetch("FROM query($sql)", sql=sql)
    except duckdb.PermissionException as error:
        raise InputError(f"a query reads only the views: {', '.join(VIEWS)}") from error
    except (
        duckdb.Error,
        pa.ArrowException,
        OSError,
        OverflowError,
        UnicodeError,
        RecursionError,
    ) as error:
        raise _explain(error) from error


def _check_statements(database: Database, sql: str) -> None:
    statements = database.parse(sql)
    kinds = [statement.type for statement in statements]
    if kinds != [duckdb.StatementType.SELECT] and re.search(r"\bpivot\b", sql, re.IGNORECASE):
        raise InputError("a PIVOT is one SELECT only if it lists its values with IN (...)")
    if len(statements) != 1:
        raise InputError(f"give exactly one SELECT statement, not {len(statements)}")
    if kinds[0] != duckdb.StatementType.SELECT:
        raise InputError("only a SELECT statement is allowed")
    if statements[0].named_parameters:
        raise InputError("a query takes no parameters; write the values into it")


def _check_functions(database: Database, sql: str) -> None:
    """DuckDB may write to any file that it may read, and some table functions make it."""
    (row,) = database.fetch("SELECT json_serialize_sql($sql::TEXT)::TEXT AS tree", sql=sql)
    parsed = json.loads(row["tree"])
    if parsed["error"]:
        raise InputError("only a SELECT statement is allowed, in a WITH clause too")
    for name in _table_functions(parsed):
        if not _HARMLESS.fullmatch(name.lower()):
            raise InputError(f"a query reads only the views, and may not call {name}")


def _table_functions(node: object) -> Iterator[str]:
    if isinstance(node, dict):
        if node.get("type") == "TABLE_FUNCTION":
            yield node["function"].get("function_name", "an expression as a table")
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _table_functions(child)


def _explain(error: Exception) -> InputError:
    text = str(error)
    if table := missing_name(error):
        return unknown("view", table, VIEWS)
    if "must be at the top level" in text or "A CTE needs a SELECT" in text:
        return InputError("only a SELECT statement is allowed, in a WITH clause too")
    if "extension" in text and "INSTALL" in text:
        return InputError("the query needs a DuckDB extension, and fleetbench loads none")
    return InputError(" ".join(re.split(r"\n\s*LINE \d+:", text)[0].split()))
