"""What the page opens on: one sentence, a few totals, and what limits their truth."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from fleetbench.aggregator.database import Database
from fleetbench.aggregator.reports.findings import Counts, check_peer_by, count, speed_note
from fleetbench.aggregator.scope import Shown
from fleetbench.plumbing.text import abridge, plural

PASS, INCOMPLETE, FAIL = "pass", "incomplete", "fail"
_MOST_LINES = 12

View = dict[str, str]
"""The filters under which the page lists what a count counts."""


class Total(NamedTuple):
    label: str
    value: int
    view: View
    level: str | None = None


class Line(NamedTuple):
    text: str
    view: View | None = None


class Notice(NamedTuple):
    level: str
    title: Line
    lines: Sequence[Line] = ()


@dataclass(frozen=True)
class Verdict:
    level: str
    headline: str
    detail: str
    totals: tuple[Total, ...]
    notices: tuple[Notice, ...]
    is_finding: bool
    """Old or scant results are said, but are not a finding."""


def reach(shown: Shown, together: int, untested: int) -> Verdict:
    """`together` counts the failing devices that only slowed with many others."""
    database = shown.database
    check_peer_by(database.peer_by, database)
    counts = count(database)
    failing, unmeasured = counts.failing, counts.not_measured
    (fleet,) = database.fetch(
        """SELECT count(*) AS devices,
               count(last_verified_at) AS verified, max(last_seen_at) AS last_at,
               count(last_verified_at) FILTER (stale AND state = 'present') AS stale,
               count(*) FILTER (vendor IS DISTINCT FROM 'cpu') AS gpus
           FROM shown_devices WHERE state <> 'retired'"""
    )
    # Devices with no node have a verdict there too, and are no node.
    tally = database.fetch("SELECT verdict, count(node) AS nodes FROM shown_nodes GROUP BY ALL")
    nodes = {row["verdict"]: row["nodes"] for row in tally}
    noun = "GPU" if fleet["gpus"] == fleet["devices"] else "device" if fleet["gpus"] else "CPU"
    if failing:
        level, headline = FAIL, f"{plural(failing, noun)} need{'s' * (failing == 1)} attention"
    elif database.damaged:
        level, headline = FAIL, "The store is damaged"
    elif not fleet["verified"]:
        level, headline = FAIL, "Nothing has been verified"
    elif unmeasured:
        level, headline = INCOMPLETE, f"{plural(unmeasured, noun)} could not be measured"
    elif counts.stale or counts.not_judged:
        level, headline = INCOMPLETE, "No fault found, but the evidence is incomplete"
    else:
        level, headline = PASS, f"Every {noun} passes"
    totals = (
        Total(noun + "s" * (fleet["devices"] != 1), fleet["devices"], {"show": "all"}),
        *(
            [Total("not measured", unmeasured, {"show": "unmeasured"}, INCOMPLETE)]
            * bool(unmeasured)
        ),
        Total("untested last run", untested, {"show": "untested"}, INCOMPLETE),
        *_node_totals(nodes),
    )
    notices = (
        *_damage(database),
        *_moves(database, noun),
        *_warnings(database, noun),
        *_doubts(shown, counts, fleet["stale"], noun),
    )
    detail = _detail(fleet["last_at"], unmeasured if level == FAIL else 0, noun)
    if together:
        some = "All" if together == failing else f"{together:,}"
        detail = f"{some} of them slowed down together. {detail}"
    return Verdict(level, headline, detail, totals, notices, level == FAIL or unmeasured > 0)


def _node_totals(nodes: Mapping[str, int]) -> Iterator[Total]:
    if any(nodes.values()):
        failing = "node fails" if nodes.get(FAIL) == 1 else "nodes fail"
        for level, label in ((FAIL, failing), (INCOMPLETE, "incomplete"), (PASS, "pass")):
            yield Total(label, nodes.get(level, 0), {"verdict": level}, level)


def _detail(last_at: datetime | None, unmeasured: int, noun: str) -> str:
    gaps = f"{plural(unmeasured, noun)} could not be measured. " if unmeasured else ""
    if not last_at:
        return f"{gaps}No device has answered yet."
    return f"{gaps}The latest result is from {last_at:%Y-%m-%d %H:%M} UTC."


def _notice(level: str, title: str, lines: Sequence[Line]) -> Notice:
    rest = [Line(f"and {len(lines) - _MOST_LINES:,} more")] if len(lines) > _MOST_LINES else []
    return Notice(level, Line(title), [*lines[:_MOST_LINES], *rest])


def _damage(database: Database) -> Iterator[Notice]:
    if damaged := database.damaged:
        title = f"{plural(len(damaged), 'damaged file')} left out of this report"
        yield _notice(FAIL, title, [Line(f"{damage.path}: {damage.cause}") for damage in damaged])


def _moves(database: Database, noun: str) -> Iterator[Notice]:
    rows = database.fetch(
        """SELECT sku, cause_code, devices, arg_min(cause, change_pct) AS cause,
               min(change_pct) AS change_pct, min(since) AS since, count(*) AS cases
           FROM (SELECT * EXCLUDE (devices) FROM shown_regressions WHERE kind = 'fleet') JOIN (
               SELECT sku, cause_code, count(DISTINCT device_id) AS devices FROM shown_findings
               WHERE kind = 'fleet' AND severity = 'fail' GROUP BY ALL
           ) USING (sku, cause_code)
           GROUP BY ALL ORDER BY change_pct, sku, cause_code"""
    )
    lines = [
        Line(
            f"{row['sku']}: {plural(row['devices'], noun)}"
            + (f", up to {-row['change_pct']:.1f}% slower" if row["change_pct"] is not None else "")
            + f" in {plural(row['cases'], 'case')}"
            + (f" since {row['since']:%Y-%m-%d}" if row["since"] else "")
            + f": {row['cause']}",
            {"sku": row["sku"], "group": f"together fleet {row['cause_code']}"},
        )
        for row in rows
    ]
    if lines:
        yield _notice(FAIL, f"{noun}s that slowed down together", lines)


def _warnings(database: Database, noun: str) -> Iterator[Notice]:
    rows = database.fetch(
        """SELECT kind, cause_code, count(DISTINCT device_id) AS devices,
               first(cause ORDER BY rank) AS cause, list_sort(list_distinct(list(node))) AS nodes
           FROM shown_findings WHERE severity = 'warn'
           GROUP BY kind, cause_code ORDER BY min(rank)"""
    )
    lines = [
        Line(
            f"{plural(row['devices'], noun)} on {abridge(row['nodes'] or ['no known node'], 6)}: "
            + row["cause"],
            {"group": f"warning {row['kind']} {row['cause_code']}"},
        )
        for row in rows
    ]
    if lines:
        yield _notice(INCOMPLETE, "Warnings, which fail no node", lines)


def _doubts(shown: Shown, counts: Counts, stale: int, noun: str) -> Iterator[Notice]:
    if stale:
        text = f"Last verified longer ago than --max-age: {plural(stale, noun)}."
        yield Notice(INCOMPLETE, Line(text, {"show": "stale"}))
    for note in (*shown.notes, *(speed_note(shown.database) if counts.not_judged else ())):
        yield Notice(INCOMPLETE, Line(note))
