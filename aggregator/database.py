"""DuckDB over one snapshot of the store, with the views."""

import contextlib
import json
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from datetime import timedelta
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from fleetbench.aggregator import references, sql_loader
from fleetbench.aggregator.sql_loader import VIEWS
from fleetbench.aggregator.store import snapshot
from fleetbench.aggregator.store.files import Store
from fleetbench.plumbing.errors import InputError, RunError, unknown
from fleetbench.schemas.arrow import DECISION_SCHEMA, INCIDENT_LOG_SCHEMA, SCHEMA

# The table functions that only read, and run no SQL that they are given as text.
_HARMLESS = re.compile(
    r"pairs|range|generate_series|unnest|repeat(_row)?|json_(each|tree)|query_table|histogram\w*"
    r"|(read|parquet|duckdb|pragma|pg|icu)_\w+"
)
# Under this size, the results are loaded into a table, on which each query is planned faster.
_SMALL_STORE_BYTES = 2_000_000
_TIME = pa.timestamp("us", "UTC")


class Rows(list[dict[str, Any]]):
    """A list of dicts that knows its columns even when empty, and which files had to be skipped."""

    columns: tuple[str, ...] = ()
    damaged: tuple[snapshot.Damage, ...] = ()


class Database(AbstractContextManager["Database"]):
    """A view is defined when a query first needs it, and a costly one is computed only once."""

    def __init__(
        self, store: Store, max_age_s: float | None = None, peer_by: Sequence[str] | None = None
    ) -> None:
        with contextlib.ExitStack() as held:
            held.enter_context(store.while_reading())
            scratch = held.enter_context(tempfile.TemporaryDirectory(prefix="fleetbench-"))
            try:
                files = snapshot.take(store, Path(scratch))
            except OSError as error:
                raise RunError(f"cannot write to {scratch}: {error}") from error
            own_references = references.load(store)
            self._held = held.pop_all()
        self.damaged, self.files, self.copies = files.damaged, files.originals, files.copies
        self.shown = "true"
        """The condition on `device_id` that narrows `results` to a report's scope."""
        self.scope_notes: list[str] = []
        self._defined: set[str] = set()
        self._connection = sql_loader.connect(scratch)
        self.peer_by = peer_keys(peer_by)
        sources = {
            "published": sql_loader.scan(files.published, SCHEMA),
            "unfinished": sql_loader.scan(files.unfinished, SCHEMA),
            "decided": sql_loader.scan(files.decisions, DECISION_SCHEMA),
            "incident_log": sql_loader.scan(files.incident_log, INCIDENT_LOG_SCHEMA),
            "reference_rates": sql_loader.values(own_references),
        }
        self._connection.execute(sql_loader.preamble(sources, max_age_s, self.peer_by))
        paths = (*files.published, *files.unfinished, *files.decisions, *files.incident_log)
        self._is_small = files.total_bytes < _SMALL_STORE_BYTES
        self._connection.execute(
            "SET allowed_paths = ?", [[*paths, *map(sql_loader.unglob, paths)]]
        )
        self._connection.execute(
            "SET enable_external_access = false; SET lock_configuration = true"
        )

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.interrupt()  # after Ctrl-C, closing would wait for the query
        self._connection.close()
        self._held.close()

    def rewind_to(self, run_id: str) -> None:
        """Leaves later runs out of the verdict. Call it before any query that judges."""
        self._connection.execute("SET VARIABLE last_run = ?", [run_id])

    def fetch(self, sql: str, /, **parameters: object) -> Rows:
        """For fleetbench's own SQL. A user's SQL goes through `select`."""
        return self._rows(self.arrow(sql, **parameters))

    def arrow(self, sql: str, /, **parameters: object) -> pa.Table:
        self._define(sql_loader.read_by(sql))
        with sql_loader.keep_ctrl_c():
            return self._connection.sql(sql, params=parameters or None).to_arrow_table()

    def arrow_over(self, given: pa.Table, sql: str) -> pa.Table:
        """Our own SQL, which reads these rows as `given`."""
        self._connection.register("given", given)
        try:
            return self.arrow(sql)
        finally:
            self._connection.unregister("given")

    def keep(self, name: str, sql: str, /, **parameters: object) -> None:
        """Stores the rows of our own SQL as a table, for later queries."""
        self._define(sql_loader.read_by(sql))
        with sql_loader.keep_ctrl_c():
            self._connection.execute(f"CREATE OR REPLACE TABLE {name} AS {sql}", parameters or None)

    def drop_rows(self, table: str, condition: str, /, **parameters: object) -> int:
        """Judges the whole fleet first, so that no rule misses them. Returns how many they were."""
        self._define(["findings"])
        deleting = f"DELETE FROM {table} WHERE {condition}"
        ((count,),) = self._connection.execute(deleting, parameters or None).fetchall()
        return int(count)

    def select(self, sql: str) -> Rows:
        """For a user's SQL, which must be one SELECT."""
        try:
            sql.encode()  # a shell passes on bytes that are not UTF-8
            statements = self._connection.extract_statements(sql)
            kinds = [statement.type for statement in statements]
            if kinds != [duckdb.StatementType.SELECT] and re.search(r"\bpivot\b", sql, re.I):
                raise InputError("a PIVOT is one SELECT only if it lists its values with IN (...)")
            if len(statements) != 1:
                raise InputError(f"give exactly one SELECT statement, not {len(statements)}")
            if kinds[0] != duckdb.StatementType.SELECT:
                raise InputError("only a SELECT statement is allowed")
            if statements[0].named_parameters:
                raise InputError("a query takes no parameters; write the values into it")
            self._check_functions(sql)
            return self._select(sql)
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

    def _check_functions(self, sql: str) -> None:
        """DuckDB may write to any file that it may read, and some table functions make it."""
        ((tree,),) = self._connection.execute("SELECT json_serialize_sql(?)", [sql]).fetchall()
        parsed = json.loads(tree)
        if parsed["error"]:
            raise InputError("only a SELECT statement is allowed, in a WITH clause too")
        for name in _table_functions(parsed):
            if not _HARMLESS.fullmatch(name.lower()):
                raise InputError(f"a query reads only the views, and may not call {name}")

    def _select(self, sql: str) -> Rows:
        if re.search(r"\b(show|information_schema|duckdb_\w+)\b", sql, re.IGNORECASE):
            self._define(VIEWS)
        while True:
            try:
                # A SELECT may hold a COPY in its WITH clause, but not when it is run as a
                # subquery. This also gives each column a name of its own.
                return self.fetch("FROM query($sql)", sql=sql)
            except duckdb.CatalogException as error:
                name = (_missing_table(error) or "").lower()
                if name not in sql_loader.definitions() or name in self._defined:
                    raise
                self._define([name])

    def _define(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self._defined:
                sql = self._statement(name)
                self._define(sql_loader.read_by(sql))
                with sql_loader.keep_ctrl_c():
                    self._connection.execute(sql)
                self._defined.add(name)

    def _statement(self, name: str) -> str:
        """On a small store, planning a query takes far longer than running it."""
        if name == "rule_rows":
            return sql_loader.union_of(filter(self._may_find_any, sql_loader.rule_names()))
        sql = sql_loader.statement(name)
        return sql_loader.as_table(sql) if name == "results" and self._is_small else sql

    def _may_find_any(self, rule: str) -> bool:
        sources = sql_loader.sources_of(rule)
        return not sources or any(self.fetch(f"SELECT 1 FROM {name} LIMIT 1") for name in sources)

    def _rows(self, table: pa.Table) -> Rows:
        # Through Arrow, because DuckDB needs pytz to convert a timestamp itself.
        columns = [_values(column) for column in table.columns]
        names = tuple(table.column_names)
        rows = Rows(dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True))
        rows.columns, rows.damaged = names, self.damaged
        return rows


def peer_keys(given: Sequence[str] | None) -> list[str]:
    given = given or [os.environ.get("FLEETBENCH_PEER_BY", "")]
    return [name.strip() for text in given for name in text.split(",") if name.strip()]


def _table_functions(node: object) -> Iterator[str]:
    if isinstance(node, dict):
        if node.get("type") == "TABLE_FUNCTION":
            yield node["function"].get("function_name", "an expression as a table")
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _table_functions(child)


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


def _missing_table(error: Exception) -> str | None:
    found = re.match(
        r'Catalog Error: Table (?:Function )?with name "?(.+?)"? does not exist', str(error)
    )
    return found[1] if found else None


def _explain(error: Exception) -> InputError:
    text = str(error)
    if table := _missing_table(error):
        return unknown("view", table, VIEWS)
    if "must be at the top level" in text or "A CTE needs a SELECT" in text:
        return InputError("only a SELECT statement is allowed, in a WITH clause too")
    if "extension" in text and "INSTALL" in text:
        return InputError("the query needs a DuckDB extension, and fleetbench loads none")
    return InputError(" ".join(re.split(r"\n\s*LINE \d+:", text)[0].split()))
