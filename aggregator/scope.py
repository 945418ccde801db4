"""The part of the fleet that a report shows. Its devices are still judged against all."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from fleetbench.aggregator import lookup
from fleetbench.aggregator.database import Database
from fleetbench.plumbing.errors import InputError
from fleetbench.plumbing.text import abridge, format_minute, parse_duration, plural
from fleetbench.schemas.choices import FLAGS, Choices

# A missing card is shown with every run of its node.
_HIDDEN = """
    WITH in_runs AS MATERIALIZED (
        SELECT DISTINCT device_id, node FROM results WHERE run_id IN (SELECT unnest($runs::TEXT[]))
    ),
    marked AS (
        SELECT device_id, node,
            ($ids::TEXT[] IS NULL OR device_id IN (SELECT unnest($ids::TEXT[])))
            AND ($since::TIMESTAMPTZ IS NULL OR last_seen_at >= $since)
            AND (len($runs::TEXT[]) = 0 OR device_id IN (SELECT device_id FROM in_runs)
                OR left_out_of IN (SELECT unnest($runs::TEXT[]))
                OR sku IS NULL AND node IN (SELECT node FROM in_runs)
                    AND device_id IN (SELECT device_id FROM gone_devices)) AS is_chosen
        FROM device_status
    )
    SELECT device_id FROM marked
    WHERE (is_chosen OR $whole_nodes AND node IN (SELECT node FROM marked WHERE is_chosen))
        IS NOT true"""


@dataclass(frozen=True)
class Scope:
    choices: Choices = field(default_factory=Choices)
    run: str | None = None
    """Its devices, as the verdict stood after it. A tag stands for all of its runs."""
    since: datetime | None = None
    """The devices that have answered since."""
    began_since: datetime | None = None
    """The findings that began since."""
    whole_nodes: bool = False
    """A node's verdict must not rest on some of its devices."""

    @property
    def flags(self) -> str:
        """As a user gives it, for a page that is read apart from its command."""
        given = {flag: abridge(getattr(self.choices, name), 8) for name, flag in FLAGS.items()}
        given |= {
            "--run": self.run or "",
            "--since": format_minute(self.since) if self.since else "",
        }
        return " ".join(f"{flag} {value}" for flag, value in given.items() if value)


@dataclass(frozen=True)
class Shown:
    """A database whose `shown_*` views keep to a scope, until it is given another."""

    database: Database
    runs: Sequence[str] = ()
    began_since: datetime | None = None
    notes: tuple[str, ...] = ()
    scope: Scope = field(default_factory=Scope)

    @property
    def run_id(self) -> str | None:
        return self.runs[-1] if self.runs else None


def show_all(database: Database) -> Shown:
    return _show(database, Scope(), ())


def show_run(database: Database, run_id: str) -> Shown:
    """The devices of a run that has just ended, as they stand now."""
    return _show(database, Scope(), [run_id])


def narrow(database: Database, scope: Scope) -> Shown:
    if scope.run is None:
        return _show(database, scope, ())
    named = lookup.find_runs(database, scope.run)
    pruned = lookup.pruned_among(database, named)
    if named[-1] in pruned:
        raise lookup.was_pruned(named[-1])
    runs = [run_id for run_id in named if run_id not in pruned]
    notes = [which_runs(scope.run, runs)] if len(named) > 1 else []
    if pruned:
        notes.append(f"Left out, as they were pruned: {plural(len(pruned), 'earlier run')}.")
    database.rewind_to(runs)
    return _show(database, scope, runs, notes)


def which_runs(tag: str, run_ids: Sequence[str]) -> str:
    return f"The tag {tag} stands for {plural(len(run_ids), 'run')}: {abridge(run_ids, 12)}."


def _show(
    database: Database, scope: Scope, runs: Sequence[str], notes: Sequence[str] = ()
) -> Shown:
    ids = None
    if scope.choices.flags:
        ids, absent = scope.choices.among(lookup.stored_cards(database))
        if absent:
            notes = [*notes, f"Not in the store: {abridge(absent, 8)}."]
    database.set("began_since", scope.began_since)
    database.keep(
        "hidden_devices",
        _HIDDEN,
        ids=None if ids is None else list(ids),
        since=scope.since,
        runs=list(runs),
        whole_nodes=scope.whole_nodes,
    )
    if scope.since and not database.fetch("FROM shown_devices LIMIT 1"):
        raise InputError(f"no such device has answered since {scope.since:%Y-%m-%d %H:%M %Z}")
    return Shown(database, runs, scope.began_since, tuple(notes), scope)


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
