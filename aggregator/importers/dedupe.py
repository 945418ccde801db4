"""Finds the rows of a file that the store lacks, so that importing twice adds nothing."""

from importlib import resources

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fleetbench.aggregator.database import Database
from fleetbench.aggregator.importers.rows import FileRows
from fleetbench.plumbing.errors import InputError
from fleetbench.schemas.arrow import KEY, SCHEMA
from fleetbench.schemas.result import RATE_COLUMNS

_COMPARED = (*KEY, "measured_at", "status")


def fetch_related(database: Database, rows: pa.Table) -> pa.Table:
    """The stored rows of the same runs as `rows`, or of the same days where a row has no run_id."""
    times = rows["measured_at"].filter(rows["run_id"].is_null())
    return database.arrow(
        f"""SELECT {", ".join(_COMPARED)}, rate FROM with_rate('results')
            WHERE run_id IN (SELECT unnest($runs::TEXT[]))
                OR measured_at::DATE IN (SELECT unnest($days::DATE[]))""",
        runs=rows["run_id"].unique().drop_null().to_pylist(),
        days=times.cast(pa.date32()).unique().to_pylist(),
    )


def compared_columns(rows: pa.Table) -> pa.Table:
    rate = pc.coalesce(*(rows[name] for name in RATE_COLUMNS))
    return rows.select(_COMPARED).append_column("rate", rate)


def new_rows(file: FileRows, stored: pa.Table) -> pa.Table:
    """The rows to add, each with a run_id. Raises InputError if a row conflicts with another."""
    rows = file.rows
    if file.has_unique_keys and not len(stored):
        return rows
    incoming = compared_columns(rows).append_column("position", pa.array(np.arange(len(rows))))
    # Spreadsheets drop the seconds when they save a time.
    precision = "second" if pc.max(pc.second(rows["measured_at"])).as_py() else "minute"
    with duckdb.connect(config={"temp_directory": ""}) as sql:
        sql.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        sql.register("incoming", incoming)
        sql.register("stored", stored)
        query = (resources.files(__package__) / "dedupe.sql").read_text()
        verdicts = sql.sql(query, params={"precision": precision}).to_arrow_table()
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
