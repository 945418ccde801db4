"""Questions to the store."""

import contextlib
import os
import warnings
from collections.abc import Iterator

from fleetbench.aggregator import report
from fleetbench.aggregator.database import Database, Rows
from fleetbench.aggregator.store import Store
from fleetbench.api import defaults
from fleetbench.schemas.text import parse_duration

Location = str | os.PathLike[str]


class DamageWarning(UserWarning):
    """A file in the store is damaged, and the answer leaves it out."""


def query(sql: str, store: Location | None = None) -> Rows:
    """The rows of one SELECT over the views, as a list of dicts."""
    with _database(store) as database:
        return database.select(sql)


def runs(store: Location | None = None) -> Rows:
    """The view `runs`, oldest first."""
    with _database(store) as database:
        return database.fetch("FROM runs ORDER BY started_at, ended_at, run_id")


def coverage(
    store: Location | None = None,
    *,
    run: str | None = None,
    max_age: str | float = defaults.MAX_AGE,
) -> report.Report:
    """Each device's latest results, or those of `run`: an id, a tag or "latest"."""
    max_age_s = parse_duration(max_age, "max-age")
    with _database(store) as database:
        run_id = None if run is None else report.find_run(database, run)
        return report.coverage(database, run_id, max_age_s)


def open_store(location: Location | None) -> Store:
    if location is None:
        location = os.environ.get("FLEETBENCH_STORE") or defaults.STORE
    return Store(location)


@contextlib.contextmanager
def _database(location: Location | None) -> Iterator[Database]:
    with Database(open_store(location)) as database:
        for damage in database.damaged:
            warnings.warn(str(damage), DamageWarning, stacklevel=4)
        yield database
