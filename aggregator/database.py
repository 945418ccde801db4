"""Opens one snapshot of the store in DuckDB, and runs queries on it."""

import contextlib
import os
import tempfile
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import duckdb
import pyarrow as pa

from fleetbench.aggregator import references, sources
from fleetbench.aggregator.connection import connect
from fleetbench.aggregator.rows import Rows, rows_of
from fleetbench.aggregator.steps import Steps
from fleetbench.aggregator.store import snapshot
from fleetbench.aggregator.store.files import Store
from fleetbench.plumbing.errors import RunError
from fleetbench.schemas.arrow import DECISION_SCHEMA, INCIDENT_LOG_SCHEMA, SCHEMA

# Under this size, planning each read of the files costs more than loading them once.
_SMALL_STORE_BYTES = 2_000_000


class Database(AbstractContextManager["Database"]):
    """Its queries may read any step in sql/. A user's SQL goes through `user_query`."""

    def __init__(
        self, store: Store, max_age_s: float | None = None, peer_by: Sequence[str] | None = None
    ) -> None:
        with contextlib.ExitStack() as held:
            held.enter_context(store.while_reading())
            self._scratch = held.enter_context(tempfile.TemporaryDirectory(prefix="fleetbench-"))
            try:
                files = snapshot.take(store, Path(self._scratch))
            except OSError as error:
                raise RunError(f"cannot write to {self._scratch}: {error}") from error
            self._sources = {
                "published": sources.scan(files.published, SCHEMA),
                "unfinished": sources.scan(files.unfinished, SCHEMA),
                "decided": sources.scan(files.decisions, DECISION_SCHEMA),
                "incident_log": sources.scan(files.incident_log, INCIDENT_LOG_SCHEMA),
                "reference_rates": sources.values(references.load(store)),
            }
            self._held = held.pop_all()
        self.store, self.peer_by, self._max_age_s = store, peer_keys(peer_by), max_age_s
        self.damaged, self.files, self.copies = files.damaged, files.originals, files.copies
        self._paths = (*files.published, *files.unfinished, *files.decisions, *files.incident_log)
        self._is_small = files.total_bytes < _SMALL_STORE_BYTES
        self._connect()

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.interrupt()  # after Ctrl-C, closing would wait for the query
        self._connection.close()
        self._held.close()

    def rewind_to(self, run_ids: Sequence[str]) -> None:
        """Starts again, and judges the fleet as it stood after these runs. Kept tables are lost."""
        self._connection.close()
        self._connect()
        self.set("chosen_runs", list(run_ids))

    def set(self, variable: str, value: object) -> None:
        """For `getvariable`. A table that has been made already does not change."""
        self._connection.execute(f"SET VARIABLE {variable} = ?", [value])

    def fetch(self, sql: str, /, **parameters: object) -> Rows:
        return rows_of(self.arrow(sql, **parameters), self.damaged)

    def arrow(self, sql: str, /, **parameters: object) -> pa.Table:
        return self._steps.run(
            lambda: self._connection.sql(sql, params=parameters or None).to_arrow_table()
        )

    def keep(self, name: str, sql: str, /, **parameters: object) -> None:
        """Stores a query's rows as a table, for later queries."""
        statement = f"CREATE OR REPLACE TABLE {name} AS {sql}"
        self._steps.run(lambda: self._connection.execute(statement, parameters or None))

    def give(self, name: str, rows: pa.Table) -> None:
        """Lets later queries read these rows by this name."""
        self._connection.register(name, rows)

    def parse(self, sql: str) -> list[duckdb.Statement]:
        return self._connection.extract_statements(sql)

    def make_public_views(self) -> None:
        self._steps.make_public_views()

    def _connect(self) -> None:
        self._connection = connect(self._scratch)
        if self._is_small:  # handing such short tasks between threads takes longer than they do
            self._connection.execute("SET threads = 1")
        self._steps = Steps(self._connection, self._sources, loads_results=self._is_small)
        self.set("max_age_s", self._max_age_s)
        self.set("peer_by", self.peer_by)
        allowed = [*self._paths, *map(sources.unglob, self._paths)]
        self._connection.execute("SET allowed_paths = ?", [allowed])
        self._connection.execute(
            "SET enable_external_access = false; SET lock_configuration = true"
        )


def peer_keys(given: Sequence[str] | None) -> list[str]:
    given = given or [os.environ.get("FLEETBENCH_PEER_BY", "")]
    return [name.strip() for text in given for name in text.split(",") if name.strip()]
