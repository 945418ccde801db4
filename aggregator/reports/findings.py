"""The verdict on the shown devices: their findings, and how many stand where."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from fleetbench.aggregator.database import Database
from fleetbench.aggregator.rows import Rows
from fleetbench.aggregator.scope import Shown
from fleetbench.aggregator.store.snapshot import Damage
from fleetbench.plumbing.errors import unknown
from fleetbench.plumbing.text import abridge, format_duration, plural

POWER_LIMIT = "power_limit"
FAIL = "fail"
VERDICTS = (FAIL, "incomplete", "pass")


class Counts(NamedTuple):
    """Devices by their `standing` in sql/verdict/verdicts.sql. They add up to the shown fleet."""

    failing: int = 0
    not_measured: int = 0
    stale: int = 0
    not_judged: int = 0
    """Verified, with too little data to judge its speed."""
    passing: int = 0


class Freshness(NamedTuple):
    """The row of sql/reports/shown_freshness.sql."""

    devices: int = 0
    verified: int = 0
    """Within `--max-age`, whatever their verdict."""
    share: float | None = None
    overdue_nodes: Sequence[str] = ()
    """Those that have waited longest come first."""
    max_age_s: float = 0.0

    def sentence(self) -> str:
        days, rest_s = divmod(round(self.max_age_s), 86400)
        age = plural(days, "day") if days and not rest_s else format_duration(self.max_age_s)
        pct = 1000 * self.verified // max(self.devices, 1) / 10  # down, so that 100% means all
        share = f"within {age}: {self.verified:,} of {plural(self.devices, 'device')} ({pct:g}%)."
        if not (stale := self.devices - self.verified):
            return f"Verified {share}"
        where = f" on {abridge(self.overdue_nodes, 6)}" if self.overdue_nodes else ""
        return f"Stale: {plural(stale, 'device')}{where}, overdue for a test. Verified {share}"


@dataclass(frozen=True)
class Judgement:
    rows: Rows = field(hash=False)
    """Of the report's own view: `findings`, `regressions` or `nodes`."""
    ok: bool
    devices: int
    """How many have ever been verified, or have passed a link test."""
    notes: tuple[str, ...] = ()
    """What is no finding and should be known, such as too little data."""
    findings: Rows = field(default_factory=Rows, hash=False)
    gaps: Rows = field(default_factory=Rows, hash=False)
    """A row for each device that was due and was not measured, with its `status` and `reason`."""
    counts: Counts = field(default_factory=Counts)
    freshness: Freshness = field(default_factory=Freshness, hash=False)

    @property
    def damaged(self) -> tuple[Damage, ...]:
        return self.rows.damaged


def has_failure(findings: Rows) -> bool:
    return any(row["severity"] == FAIL for row in findings)


def findings_report(shown: Shown) -> Judgement:
    database = shown.database
    check_peer_by(database.peer_by, database)
    found = database.fetch(
        """SELECT * EXCLUDE (rank) FROM shown_findings
           WHERE coalesce(since >= $since::TIMESTAMPTZ, true) ORDER BY rank""",
        since=shown.began_since,
    )
    gaps = database.fetch(
        """SELECT DISTINCT ON (device_id) node, device_id, status, reason FROM gaps
           SEMI JOIN (FROM shown_devices WHERE standing = 'not_measured') USING (device_id)
           ORDER BY status, reason, node, device_id"""
    )
    (verified,) = database.fetch(
        """SELECT count(*) AS devices, count(*) - count(last_verified_at) AS only_links
           FROM shown_devices
           WHERE verdict IS NOT NULL AND (last_verified_at IS NOT NULL OR has_passed_links)"""
    )
    is_well = bool(verified["devices"]) and not (has_failure(found) or gaps or found.damaged)
    notes = (*shown.notes, *_older_findings(shown), *speed_note(database))
    if only_links := verified["only_links"]:
        notes += (f"Only the links of {plural(only_links, 'device')} were tested, and no compute.",)
    counts, fresh = count(database), freshness(database)
    return Judgement(found, is_well, verified["devices"], notes, found, gaps, counts, fresh)


def regression_report(shown: Shown) -> Judgement:
    return replace(findings_report(shown), rows=shown.database.fetch("FROM shown_regressions"))


def node_report(shown: Shown, verdicts: Sequence[str] = VERDICTS) -> Judgement:
    """`ok` covers the nodes of the other verdicts too."""
    rows = shown.database.fetch(
        """FROM shown_nodes WHERE verdict IN $verdicts
           ORDER BY list_position(['fail', 'incomplete'], verdict), failing DESC, node""",
        verdicts=list(verdicts),
    )
    return replace(findings_report(shown), rows=rows)


def count(database: Database) -> Counts:
    rows = database.fetch(
        """SELECT standing, count(*) AS devices FROM shown_devices WHERE standing IS NOT NULL
           GROUP BY standing"""
    )
    return Counts(**{row["standing"]: row["devices"] for row in rows})


def freshness(database: Database) -> Freshness:
    return Freshness(**database.fetch("FROM shown_freshness")[0])


def speed_note(database: Database) -> Iterator[str]:
    """One line on what the devices' speed was held against."""
    (counts,) = database.fetch(
        """WITH each_device AS (
               SELECT count(is_slower_than_before) > 0 AS has_past,
                   count(is_slower_than_peers) > 0 AS has_peers,
                   bool_or(reference_rate > 0 AND is_judged) AS has_reference,
                   bool_or(is_judged) AS is_judged
               FROM speed_checks ANTI JOIN hidden_devices USING (device_id) GROUP BY device_id
           )
           SELECT count(*) AS devices, count(*) FILTER (NOT is_judged) AS not_judged,
               count(*) FILTER (has_past) AS "earlier results",
               count(*) FILTER (has_peers) AS "like devices",
               count(*) FILTER (has_reference) AS "reference rates"
           FROM each_device"""
    )
    devices, not_judged = counts.pop("devices"), counts.pop("not_judged")
    bases = [
        name if some == devices else f"{name} ({plural(some, 'device')})"
        for name, some in counts.items()
        if some
    ]
    needs = "that takes earlier results, 3 like devices or a reference rate."
    if bases:
        listed = " and ".join(filter(None, (", ".join(bases[:-1]), bases[-1])))
        rest = f" For {plural(not_judged, 'device')} it is not judged yet: {needs}"
        yield f"Speed was held against {listed}.{rest if not_judged else ''}"
    elif devices:
        yield f"Speed is not judged yet: {needs}"


def check_peer_by(
    keys: Sequence[str], past: Database | None, labels: Set[str] = frozenset()
) -> None:
    """Refuses a key that is neither among `labels` nor on any stored device."""
    known = {POWER_LIMIT, *labels}
    if past is not None and set(keys) - known:
        rows = past.fetch("SELECT DISTINCT unnest(map_keys(labels)) AS name FROM device_labels")
        known |= {row["name"] for row in rows}
    if wrong := set(keys) - known:
        raise unknown("label for --peer-by", min(wrong), sorted(known))


def _older_findings(shown: Shown) -> Iterator[str]:
    if since := shown.began_since:
        sql = "SELECT count(*) AS findings FROM shown_findings WHERE since < $since"
        if older := shown.database.fetch(sql, since=since)[0]["findings"]:
            yield f"Not shown: {plural(older, 'finding')} from before {since:%Y-%m-%d %H:%M %Z}."
