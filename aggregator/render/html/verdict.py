"""What the page opens on: one sentence, the evidence behind it, and what limits its truth."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from fleetbench.aggregator.render.formats import Row
from fleetbench.aggregator.reports.findings import Counts, check_peer_by, count, speed_note
from fleetbench.aggregator.scope import Shown
from fleetbench.plumbing.text import plural

PASS, INCOMPLETE, FAIL = "pass", "incomplete", "fail"
PARTIAL = "partial"
"""Every device passes, and the last run is old or left some out."""
SILENCE = timedelta(hours=36)
"""After this long, a fleet that runs nightly has missed a night."""

_FLEET = """
    FROM (
        SELECT count(verified_at) AS ever_verified, count(untested) AS untested
        FROM page_devices
    ), (
        SELECT count(*) FILTER (vendor IS DISTINCT FROM 'cpu') AS gpus
        FROM shown_devices WHERE state <> 'retired'
    ), (
        SELECT count(*) AS all_devices FROM device_status WHERE state <> 'retired'
    ), shown_freshness, page_last_run"""


@dataclass(frozen=True)
class Verdict:
    level: str
    headline: str
    is_finding: bool
    """Old or scant results are said, but are not a finding."""
    scope: str
    """What part of the fleet is shown, unless it is all of it."""
    evidence: dict[str, Any]
    notes: tuple[str, ...]


def reach(shown: Shown) -> Verdict:
    database = shown.database
    check_peer_by(database.peer_by, database)
    counts = count(database)
    (fleet,) = database.fetch(_FLEET)
    noun = "GPU" if fleet["gpus"] == fleet["devices"] else "device" if fleet["gpus"] else "CPU"
    level, headline = _fault(shown, counts, fleet, noun) or _doubt(shown, counts, fleet, noun)
    evidence = {name: fleet[name] for name in ("devices", "verified", "untested", "runs")} | {
        "noun": noun,
        "max_age": _in_words(fleet["max_age_s"]),
        "began_minute": minute_of(fleet["began_at"]),
        "ended_minute": minute_of(fleet["ended_at"]),
    }
    return Verdict(
        level,
        headline,
        is_finding=level == FAIL or counts.not_measured > 0,
        scope=_scope(shown, fleet, noun),
        evidence=evidence,
        notes=(*shown.notes, *(speed_note(database) if counts.not_judged else ())),
    )


def minute_of(moment: datetime | None) -> int | None:
    """Since 1970, as the page holds each time."""
    return None if moment is None else int(moment.timestamp() // 60)


def _fault(shown: Shown, counts: Counts, fleet: Row, noun: str) -> tuple[str, str] | None:
    if failing := counts.failing:
        return FAIL, f"{plural(failing, noun)} need{'s' * (failing == 1)} attention"
    if shown.database.damaged:
        return FAIL, "The store is damaged"
    if not fleet["ever_verified"]:
        return FAIL, "Nothing has been verified"
    if counts.not_measured:
        return INCOMPLETE, f"{plural(counts.not_measured, noun)} could not be measured"
    return None


def _doubt(shown: Shown, counts: Counts, fleet: Row, noun: str) -> tuple[str, str]:
    def some(devices: int) -> str:
        return (
            f"{devices:,} of {plural(fleet['devices'], noun)} {'was' if devices == 1 else 'were'}"
        )

    but = "No fault found, but"
    if counts.stale:
        within = _in_words(fleet["max_age_s"])
        return INCOMPLETE, f"{but} {some(counts.stale)} not verified within {within}"
    if counts.not_judged:
        return INCOMPLETE, f"{but} the speed of {plural(counts.not_judged, noun)} is not judged yet"
    if not shown.runs and (last := fleet["ended_at"]) and datetime.now(UTC) - last > SILENCE:
        return PARTIAL, f"{but} nothing has been tested since {last:%Y-%m-%d}"
    if fleet["untested"]:
        return PARTIAL, f"{but} {some(fleet['untested'])} left untested"
    return PASS, f"Every {noun}{' on this page' * bool(shown.scope.flags)} passes"


def _scope(shown: Shown, fleet: Row, noun: str) -> str:
    if not shown.scope.flags:
        return ""
    text = f"Narrowed by {shown.scope.flags}: {fleet['devices']:,} of "
    text += plural(fleet["all_devices"], noun)
    if shown.scope.choices.skus or shown.scope.choices.gpus:
        text += ", counting all that share their nodes"
    return f"{text}, as they stood after run {shown.run_id}." if shown.runs else f"{text}."


def _in_words(seconds: float) -> str:
    for unit, size in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds % size == 0:
            return plural(int(seconds // size), unit)
    return f"{seconds:,g} s"
