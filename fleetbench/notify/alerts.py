"""What a run changed: the alerts that are new, and those that have ended.

Both are judged against what the webhook was last posted, which notices/ in the store records. So
what a failed post held is still changes at the next run.
"""

import contextlib
import dataclasses
import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from fleetbench.aggregator.database import Database
from fleetbench.aggregator.render.figures import with_ranges, wording
from fleetbench.aggregator.reports.coverage import Report
from fleetbench.aggregator.reports.findings import FAIL
from fleetbench.aggregator.store import parquet
from fleetbench.aggregator.store.files import Store
from fleetbench.plumbing.text import abridge
from fleetbench.schemas.result import Status

NOTICES = "notices"
# Slower than its past, its peers and the reference are one alert.
_KINDS = dict.fromkeys(("history", "peer", "reference"), "slow")
_KINDS |= {"fleet": "slow across the fleet", "missing": "lost"}
_GAPS = (Status.BUSY, Status.LOST)
_MOST_REASONS, _MOST_NAMES = 8, 4


class Key(NamedTuple):
    subject: str
    """A device's id, a SKU whose devices slowed together, or a damaged file."""
    kind: str


@dataclass(frozen=True)
class Alert:
    subject: str
    kind: str
    node: str | None
    cases: Sequence[str]
    """It has ended once one of these passes. If there is none, any case will do."""
    reason: str | None = None
    change_pct: float | None = None

    @property
    def key(self) -> Key:
        return Key(self.subject, self.kind)

    @property
    def is_nameless(self) -> bool:
        """Once mended, it reports under another id."""
        return self.subject.startswith((f"{self.node}/index:", f"{self.node}/pci:"))


@dataclass(frozen=True)
class Changes:
    new: Sequence[Alert]
    recovered: Sequence[Alert]
    changed: Sequence[Alert]
    """These have ended too, but their devices have other alerts."""

    def lines(self) -> Iterator[str]:
        if self.new:
            yield "New:"
            yield from _grouped(
                (f"{t.kind}: {t.reason}" if t.reason else t.kind, t) for t in self.new
            )
        if self.recovered:
            yield "Recovered:"
            plain = (dataclasses.replace(alert, change_pct=None) for alert in self.recovered)
            yield from _grouped((f"was {alert.kind}", alert) for alert in plain)


def changes_since_last_post(report: Report, store: Store, database: Database) -> Changes:
    posted = _already_posted(store)
    now: dict[Key, Alert] = {}
    for alert in _alerts(report):
        first = now.setdefault(alert.key, alert)
        if not {*alert.cases} <= {*first.cases}:  # the worst case speaks for the others
            now[alert.key] = dataclasses.replace(first, cases=[*first.cases, *alert.cases])
    ended = _ended([alert for key, alert in posted.items() if key not in now], report, database)
    still_alerting = {key.subject for key in now}
    return Changes(
        new=[alert for key, alert in now.items() if key not in posted],
        recovered=[alert for alert in ended if alert.subject not in still_alerting],
        changed=[alert for alert in ended if alert.subject in still_alerting],
    )


def record(changes: Changes, store: Store) -> None:
    if changes.new or changes.recovered or changes.changed:
        notice = {
            "new": [vars(alert) for alert in changes.new],
            "ended": [alert.key for alert in (*changes.recovered, *changes.changed)],
        }
        name = f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{secrets.token_hex(3)}"
        store.create(f"{NOTICES}/{name}.json", parquet.seal_json(notice))


def _already_posted(store: Store) -> dict[Key, Alert]:
    posted: dict[Key, Alert] = {}
    names = store.list(NOTICES, ".json")
    store.prefetch(names)
    for name in names:
        # At worst, what a damaged notice held is posted again.
        with contextlib.suppress(parquet.DamagedError, OSError, KeyError, TypeError):
            notice = parquet.unseal_json(store.read(name))
            for key in notice["ended"]:
                posted.pop(Key(*key), None)
            posted |= {(alert := Alert(**fields)).key: alert for fields in notice["new"]}
    return posted


def _alerts(report: Report) -> Iterator[Alert]:
    for finding in report.findings:
        if finding.status == Status.PENDING:
            continue  # a fault of the run, and not of the device
        # A wrong result goes on as a regression of this kind, which is the same alert.
        kind = "corruption" if finding.status == Status.WRONG else finding.status
        for device in finding.devices:
            cases = [] if kind in (Status.LOST, Status.BUSY) else [*map(" ".join, device.cases)]
            yield Alert(device.device_id, kind, device.node, cases, finding.reason)
    for row in report.device_findings:
        if row["severity"] == FAIL:
            subject, node = (
                (row["sku"], None) if row["kind"] == "fleet" else (row["device_id"], row["node"])
            )
            kind = row["cause_code"] if row["kind"] == "failure" else row["kind"]
            cases = [f"{row['case_id']} {row['impl']}"] if row["case_id"] else []
            if kind == "link":  # the round that showed it may never run again
                cases = []
            reason = f"{row['cause']} ({row['action']})"
            yield Alert(subject, _KINDS.get(kind, kind), node, cases, reason, row["change_pct"])
    for damage in report.damaged:
        yield Alert(damage.path, "damaged", None, [], damage.cause)


def _ended(unseen: Sequence[Alert], report: Report, database: Database) -> list[Alert]:
    """Those that this run looked for. One that it never reached has not recovered."""
    if not unseen:
        return []
    rows = database.fetch(
        """SELECT subject, list(DISTINCT series) AS cases
           FROM (SELECT unnest([device_id, node, sku]) AS subject, case_id || ' ' || impl AS series
                 FROM results WHERE run_id = $run_id AND status = 'ok')
           WHERE subject IN (SELECT unnest($subjects)) GROUP BY subject""",
        run_id=report.run_id,
        subjects=[alert.node if alert.is_nameless else alert.subject for alert in unseen],
    )
    passed = {row["subject"]: set(row["cases"]) for row in rows}
    # A run of other nodes shows nothing of the devices that slowed together.
    slowed = "SELECT DISTINCT sku FROM findings WHERE kind = 'fleet' AND severity = 'fail'"
    still_slow = {row["sku"] for row in database.fetch(slowed)}

    # A reading of health shows that a device is there. It does not stand in for a test.
    untested = set()
    if not any(row["verified"] for row in report.coverage):
        sql = "SELECT device_id FROM verdicts WHERE standing IN ('failing', 'not_measured')"
        untested = {row["device_id"] for row in database.fetch(sql)}

    def has_ended(alert: Alert) -> bool:
        if alert.subject in still_slow:
            return False
        if alert.subject in untested and (alert.is_nameless or alert.kind in _GAPS):
            return False
        if alert.is_nameless:
            return alert.node in passed
        cases = passed.get(alert.subject, set())
        return bool(cases.intersection(alert.cases or cases)) or alert.kind == "damaged"

    return list(filter(has_ended, unseen))


def _grouped(alerts: Iterable[tuple[str, Alert]]) -> Iterator[str]:
    groups: defaultdict[object, list[tuple[str, str]]] = defaultdict(list)
    for heading, alert in alerts:
        name = f"{alert.node or ''} {alert.subject.removeprefix(f'{alert.node}/')}".strip()
        change = f" ({alert.change_pct:+.1f}%)" if alert.change_pct else ""
        groups[wording(heading)].append((heading, name + change))
    for group in list(groups.values())[:_MOST_REASONS]:
        headings, names = zip(*group, strict=True)
        yield f"\N{BULLET} {with_ranges(headings)}"
        yield f"    {abridge(names, _MOST_NAMES)}"
    if rest := list(groups.values())[_MOST_REASONS:]:
        yield f"\N{BULLET} and {sum(map(len, rest)):,} more"
