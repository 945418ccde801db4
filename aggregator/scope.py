"""The part of the fleet that a report shows. Its devices are still judged against all."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime

from fleetbench.aggregator.database import Database
from fleetbench.aggregator.reports.coverage import find_run
from fleetbench.aggregator.reports.device import stored_cards
from fleetbench.plumbing.errors import InputError
from fleetbench.plumbing.text import abridge, parse_duration, plural
from fleetbench.schemas.choices import Choices

# All that reports read comes from these tables, once the rules have run.
_BY_ID = ("device_status", "open_findings", "findings")
_BY_HASH = ("last_rows", "history_status")


@dataclass(frozen=True)
class Scope:
    choices: Choices = field(default_factory=Choices)
    run: str | None = None
    """Its devices, as the verdict stood after it."""
    since: datetime | None = None
    """The devices that have answered since."""
    began_since: datetime | None = None
    """The findings that began since."""
    whole_nodes: bool = False
    """A node's verdict must not rest on some of its devices."""


def parse_moment(given: str | float | datetime, what: str) -> datetime:
    """From a duration before now, or an ISO date. One with no zone is in UTC."""
    try:
        if not isinstance(given, datetime) and not re.match(r"\s*[0-9]{4}-", str(given)):
            return datetime.fromtimestamp(max(0, time.time() - parse_duration(given, what)), UTC)
        moment = datetime.fromisoformat(str(given).strip())
    except ValueError:
        raise InputError(
            f"{what} {given!r} is neither a duration, such as 7d, nor a date, such as 2026-12-01"
        ) from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def parse_since(given: str | float | datetime | None) -> datetime | None:
    return None if given is None else parse_moment(given, "since")


def narrow(database: Database, scope: Scope) -> str | None:
    """Leaves the rest out of every later query, and returns the id of the scope's run."""
    run_id = None if scope.run is None else find_run(database, scope.run)
    if run_id:
        database.rewind_to(run_id)
    if scope.choices.flags or run_id or scope.since:
        database.scope_notes += _narrow_devices(database, scope, run_id)
    if scope.began_since:
        database.scope_notes += _narrow_findings(database, scope.began_since)
    return run_id


def _narrow_devices(database: Database, scope: Scope, run_id: str | None) -> Iterator[str]:
    chosen = None
    if scope.choices.flags:
        chosen, absent = scope.choices.among(stored_cards(database))
        if absent:
            yield f"Not in the store: {abridge(absent, 8)}."
    database.keep(
        "shown",
        """WITH marked AS (
               SELECT device_id, node,
                   ($chosen::TEXT[] IS NULL OR device_id IN (SELECT unnest($chosen::TEXT[])))
                   AND ($since::TIMESTAMPTZ IS NULL OR last_seen_at >= $since)
                   AND ($run_id IS NULL OR expected_in = $run_id
                       OR device_id IN (SELECT device_id FROM results WHERE run_id = $run_id))
                   AS is_chosen
               FROM device_status
           )
           SELECT device_id FROM marked
           WHERE is_chosen OR $whole_nodes AND node IN (SELECT node FROM marked WHERE is_chosen)""",
        chosen=None if chosen is None else list(chosen),
        since=scope.since,
        run_id=run_id,
        whole_nodes=scope.whole_nodes,
    )
    if scope.since and not database.fetch("FROM shown LIMIT 1"):
        raise InputError(f"no such device has answered since {scope.since:%Y-%m-%d %H:%M %Z}")
    for table in _BY_ID:
        database.drop_rows(table, "device_id NOT IN (FROM shown)")
    for table in _BY_HASH:
        database.drop_rows(table, "device NOT IN (SELECT hash(device_id) FROM shown)")
    if chosen is not None or scope.since:  # else a run's rows may be of devices that left no trace
        database.shown = "device_id IN (FROM shown)"


def _narrow_findings(database: Database, since: datetime) -> Iterator[str]:
    database.fetch("FROM gaps LIMIT 0")  # a device that vanished long ago is still no gap
    older = database.drop_rows("findings", "since < $since", since=since)
    database.drop_rows("open_findings", "since < $since", since=since)
    if older:
        yield f"Not shown: {plural(older, 'finding')} from before {since:%Y-%m-%d %H:%M %Z}."
