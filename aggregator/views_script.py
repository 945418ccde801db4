"""The views as one SQL script, for a user's own DuckDB."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from fleetbench.aggregator import references, sources, steps
from fleetbench.aggregator.connection import connect
from fleetbench.aggregator.store import compact, snapshot
from fleetbench.aggregator.store.files import DECISIONS, INCIDENTS, RESULTS, RUNS, Store
from fleetbench.schemas.arrow import DECISION_SCHEMA, INCIDENT_LOG_SCHEMA, SCHEMA

_HEADER = """-- fleetbench's views, over the store's files as they were when this was written.
SET TimeZone = 'UTC';"""


def script(store: Store) -> str:
    """It names only the files that were found sound, since DuckDB checks none."""
    with tempfile.TemporaryDirectory(prefix="fleetbench-") as scratch:
        files = snapshot.take(store, Path(scratch))
        # Making the views over no files shows which steps they need, and in which order.
        with connect(scratch) as connection:
            trial = steps.Steps(connection, _sources(store, ()), makes_every_rule=True)
            trial.make_public_views()
    lines = [_HEADER, *(f"-- {str(damage)!r}" for damage in files.damaged)]
    lines.append(steps.preamble(_sources(store, files.originals)))
    lines += (steps.definitions()[name] for name in trial.made)
    # So that running it again refreshes the views.
    return re.sub(r"(?m)^CREATE ", "CREATE OR REPLACE ", "\n".join(lines))


def _sources(store: Store, names: Sequence[str]) -> dict[str, str]:
    def paths(folder: str) -> list[str]:
        return [store.local_path(name) for name in names if name.startswith(f"{folder}/")]

    return {
        "published": sources.scan(paths(RESULTS), SCHEMA),
        "unfinished": compact.latest_rows_sql(paths(RUNS)),
        "decided": sources.scan(paths(DECISIONS), DECISION_SCHEMA),
        "incident_log": sources.scan(paths(INCIDENTS), INCIDENT_LOG_SCHEMA),
        "reference_rates": sources.values(references.load(store)),
    }
