"""Finds the rows of a file that the store lacks, so that importing twice adds nothing."""

from importlib import resources

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fleetbench.aggregator.database import Database
from fleetbench.aggregator.importers.rows import FileRows
from fleetbench.aggregator.store import pruned_imports
from fleetbench.aggregator.store.files import Store, is_pruned, run_id_of
from fleetbench.aggregator.store.snapshot import Damage
from fleetbench.plumbing.errors import InputError
from fleetbench.schemas.arrow import KEY, SCHEMA
from fleetbench.schemas.result import RATE_COLUMNS

_COMPARED = (*KEY, "measured_at", "status")


class Stored:
    """What the store has, or had until it was pruned, of the runs and days of an import."""

    def __init__(self) -> None:
        self._rows = _compared_columns(SCHEMA.empty_table())
        self._pruned_runs: list[str] = []
        self.damaged: tuple[Damage, ...] = ()

    def fetch(self, store: Store, database: Database, rows: pa.Table) -> None:
        """Takes the runs that `rows` name, and the days of those rows that name none."""
        runs = rows["run_id"].unique().drop_null()
        days = rows["measured_at"].filter(rows["run_id"].is_null()).cast(pa.date32()).unique()
        self._add(
            database.arrow(
                f"""SELECT {", ".join(_COMPARED)}, coalesce({", ".join(RATE_COLUMNS)}) AS rate
                    FROM results
                    WHERE run_id IN (SELECT unnest($runs::TEXT[]))
                        OR measured_at::DATE IN (SELECT unnest($days::DATE[]))""",
                runs=runs.to_pylist(),
                days=days.to_pylist(),
            )
        )
        self.damaged = database.damaged
        for past in pruned_imports.recall(store):
            if isinstance(past, Damage):
                self.damaged += (past,)
            else:
                is_of_day = pc.is_in(past["measured_at"].cast(pa.date32()), days)
                self._add(past.filter(pc.or_(pc.is_in(past["run_id"], runs), is_of_day)))
        self._pruned_runs = [run_id_of(name) for name in database.files if is_pruned(name)]

    def add_new(self, file: FileRows) -> pa.Table:
        """The file's rows that are new, each with a run_id. Raises InputError for a conflict."""
        new = _new_rows(file, self._rows, self._pruned_runs)
        self._add(_compared_columns(new))
        return new

    def _add(self, rows: pa.Table) -> None:
        compared = rows.select(self._rows.column_names).cast(self._rows.schema)
        self._rows = pa.concat_tables([self._rows, compared])


def _compared_columns(rows: pa.Table) -> pa.Table:
    rate = pc.coalesce(*(rows[name] for name in RATE_COLUMNS))
    return rows.select(_COMPARED).append_column("rate", rate)


def _new_rows(file: FileRows, stored: pa.Table, pruned_runs: list[str]) -> pa.Table:
    rows = file.rows
    if file.has_unique_keys and not len(stored):
        return rows
    incoming = _compared_columns(rows).append_column("position", pa.array(np.arange(len(rows))))
    # Spreadsheets drop the seconds when they save a time.
    precision = "second" if pc.max(pc.second(rows["measured_at"])).as_py() else "minute"
    with duckdb.connect(config={"temp_directory": ""}) as sql:
        sql.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        sql.register("incoming", incoming)
        sql.register("stored", stored)
        query = (resources.files(__package__) / "dedupe.sql").read_text()
        verdicts = sql.sql(
            query, params={"precision": precision, "pruned_runs": pruned_runs}
        ).to_arrow_table()
    if refused := verdicts.filter(pc.field("verdict") != "new")[:1].to_pylist():
        raise _conflict(file, refused[0]["position"], refused[0]["verdict"])
    if len(verdicts) < len(rows):
        rows = rows.take(verdicts["position"])
    for field in map(SCHEMA.field, ("run_id", "measured_at")):
        place = SCHEMA.get_field_index(field.name)
        rows = rows.set_column(place, field, verdicts[field.name].cast(field.type))
    return rows


def _conflict(file: FileRows, position: int, verdict: str) -> InputError:
    (row,) = file.rows.select(_COMPARED).slice(position, 1).to_pylist()
    when = f"in run {row['run_id']}" if row["run_id"] else f"at {row['measured_at']:%F %T}"
    result = f"another result of {row['device_id']} for {row['case_id']} {when}"
    if verdict == "repeated":
        problem = f"an earlier line has {result}; give each repeat its own run_id, or none"
    else:
        advice = "a new measurement needs its own time (--measured-at) or run_id"
        problem = f"the store or an earlier file has {result}; {advice}"
    return InputError(f"{file.path}, line {file.lines[position].as_py()}: {problem}")
