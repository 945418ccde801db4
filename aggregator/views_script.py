"""The views as one SQL script, for a user's own DuckDB."""

import re
import tempfile
from pathlib import Path

from fleetbench.aggregator import references, sql_loader
from fleetbench.aggregator.store import compact, snapshot
from fleetbench.aggregator.store.files import DECISIONS, INCIDENTS, RESULTS, RUNS, Store
from fleetbench.schemas.arrow import DECISION_SCHEMA, INCIDENT_LOG_SCHEMA, SCHEMA

_HEADER = """-- fleetbench's views, over the store's files as they were when this was written.
SET TimeZone = 'UTC';"""


def script(store: Store) -> str:
    """It names only the files that were found sound, since DuckDB checks none."""
    with tempfile.TemporaryDirectory(prefix="fleetbench-") as scratch:
        files = snapshot.take(store, Path(scratch))

    def paths(folder: str) -> list[str]:
        return [store.local_path(n) for n in files.originals if n.startswith(f"{folder}/")]

    sources = {
        "published": sql_loader.scan(paths(RESULTS), SCHEMA),
        "unfinished": compact.latest_rows_sql(paths(RUNS)),
        "decided": sql_loader.scan(paths(DECISIONS), DECISION_SCHEMA),
        "incident_log": sql_loader.scan(paths(INCIDENTS), INCIDENT_LOG_SCHEMA),
        "reference_rates": sql_loader.values(references.load(store)),
    }
    names = dict.fromkeys(step for view in sql_loader.VIEWS for step in sql_loader.closure(view))
    lines = [_HEADER, *(f"-- {str(damage)!r}" for damage in files.damaged)]
    lines += [sql_loader.preamble(sources, None, ()), *map(sql_loader.statement, names)]
    # So that running it again refreshes the views.
    return re.sub(r"(?m)^CREATE ", "CREATE OR REPLACE ", "\n".join(lines))
