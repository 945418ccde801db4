"""DuckDB over one snapshot of the store, with the views."""

import re
import tempfile
from importlib import resources
from typing import Any, Self

import duckdb
import pyarrow as pa

from fleetbench.aggregator import snapshot
from fleetbench.aggregator.store import Store
from fleetbench.schemas.errors import InputError, unknown

# In the order of their dependence.
VIEWS = ("results", "runs", "run_coverage", "latest_results", "coverage")


class Rows(list[dict[str, Any]]):
    """A list of dicts that knows its columns even when empty, and which files had to be skipped."""

    columns: tuple[str, ...] = ()
    damaged: tuple[snapshot.Damage, ...] = ()


class Database:
    def __init__(self, store: Store) -> None:
        files = snapshot.take(store)
        self.damaged = files.damaged
        # DuckDB would spill into the working directory, which may be read-only.
        self._spill = tempfile.TemporaryDirectory(prefix="fleetbench-")
        self._connection = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "python_enable_replacements": False,
                "temp_directory": self._spill.name,
            }
        )
        self._attach(files)
        for name in ("macros", *VIEWS):
            self._connection.execute(_read_sql(f"views/{name}.sql"))
        readable = {*files.sealed, *map(_unglobbed, files.sealed)}
        self._connection.execute("SET allowed_paths = ?", [list(readable)])
        self._connection.execute(
            "SET TimeZone = 'UTC'; SET enable_progress_bar = false;"
            "SET enable_external_access = false; SET lock_configuration = true"
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()
        self._spill.cleanup()

    def fetch(self, sql: str, /, **parameters: object) -> Rows:
        """For our own SQL."""
        return self._rows(self._connection.sql(sql, params=parameters or None).to_arrow_table())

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
            # A SELECT may hold a COPY in its WITH clause, but not when it is run as a subquery.
            # This also gives each column a name of its own.
            return self.fetch("FROM query($sql)", sql=sql)
        except duckdb.PermissionException as error:
            raise InputError(f"a query reads only the views: {', '.join(VIEWS)}") from error
        except (duckdb.Error, pa.ArrowException, OSError, OverflowError, UnicodeError) as error:
            raise _explain(error) from error

    def _attach(self, files: snapshot.Snapshot) -> None:
        self._connection.register("unfinished", files.unfinished)
        self._connection.register("unsealed", files.unsealed)
        sources = ["FROM unsealed"]
        if files.sealed:
            paths = [_unglobbed(path) for path in files.sealed]
            # Or DuckDB would take a folder named `node=a` for a column.
            self._connection.read_parquet(paths, hive_partitioning=False).create_view("sealed")
            sources.append("FROM sealed")
        self._connection.execute(f"CREATE VIEW published AS {' UNION ALL '.join(sources)}")

    def _rows(self, table: pa.Table) -> Rows:
        # Through Arrow, because DuckDB needs pytz to hand over a timestamp itself.
        columns = [_values(column) for column in table.columns]
        names = tuple(table.column_names)
        rows = Rows(dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True))
        rows.columns, rows.damaged = names, self.damaged
        return rows


def _read_sql(name: str) -> str:
    return (resources.files(__package__) / name).read_text()


def _unglobbed(path: str) -> str:
    return re.sub(r"[*?\[]", r"[\g<0>]", path)


def _values(column: pa.ChunkedArray) -> list[Any]:
    values: list[Any] = column.to_pylist()
    if pa.types.is_map(column.type):
        return [None if pairs is None else dict(pairs) for pairs in values]
    if pa.types.is_decimal(column.type):  # as the sum of integers is
        convert = float if column.type.scale else int
        return [None if value is None else convert(value) for value in values]
    return values


def _explain(error: Exception) -> InputError:
    text = str(error)
    if table := re.match(r'Catalog Error: Table with name "?(.+?)"? does not exist', text):
        return unknown("view", table[1], VIEWS)
    if "must be at the top level" in text:
        return InputError("only a SELECT statement is allowed, in a WITH clause too")
    if "extension" in text and "INSTALL" in text:
        return InputError("the query needs a DuckDB extension, and fleetbench loads none")
    return InputError(" ".join(re.split(r"\n\s*LINE \d+:", text)[0].split()))
