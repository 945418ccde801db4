"""The findings as the page words them: one fault of a device a line, and one cause a line."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fleetbench.aggregator.database import Database
from fleetbench.aggregator.render.figures import with_ranges, wording
from fleetbench.aggregator.render.findings import most_telling
from fleetbench.aggregator.render.formats import Row
from fleetbench.aggregator.reports.findings import FAIL
from fleetbench.plumbing import hostlist
from fleetbench.plumbing.text import abridge

_MOST_WORDINGS, _MOST_NAMED, _LONGEST_HOSTLIST = 2, 3, 70
_FINDINGS = """
    SELECT number, severity, kind, topic_of(kind) AS topic, found.action, cause_code, cause,
        case_id, impl, change_pct, floor(epoch(since) / 60)::BIGINT AS since_minute,
        floor(epoch(measured_at) / 60)::BIGINT AS measured_minute
    FROM shown_findings AS found JOIN page_devices ON id = device_id ORDER BY rank"""


def faults_of(database: Database) -> list[dict[str, Any]]:
    """Worst first. A card that is slower than its past and its peers, in many cases, has one."""
    findings: defaultdict[object, list[Row]] = defaultdict(list)
    for row in database.fetch(_FINDINGS):
        findings[row["number"], row["severity"], row["topic"]].append(row)
    return list(map(_fault, findings.values()))


def _fault(found: Sequence[Row]) -> dict[str, Any]:
    worst, telling = found[0], most_telling(found)
    alike = [row for row in found if row["kind"] == telling["kind"]]
    advice = worst["action"] if worst["severity"] == FAIL else "warning"
    cause = "link, " * (worst["kind"] == "link") + telling["cause_code"]
    kinds = dict.fromkeys(row["kind"] for row in (telling, *found))
    return {
        **{name: worst[name] for name in ("number", "severity", "action")},
        **{name: telling[name] for name in ("cause", "case_id", "impl", "measured_minute")},
        "change_pct": telling["change_pct"],
        "since_minute": min(row["since_minute"] for row in alike),
        "cases": len({(row["case_id"], row["impl"]) for row in alike if row["case_id"]}),
        "kinds": list(kinds) if worst["severity"] == FAIL else ["warning"],
        "group": f"{advice}: {cause}" + ", together" * (worst["kind"] == "fleet"),
    }


def causes(faults: Iterable[Row], devices: Sequence[Row]) -> list[dict[str, Any]]:
    """A line for each cause. A failing device counts once, under its worst fault."""
    groups: defaultdict[str, dict[int, Row]] = defaultdict(dict)
    failing: set[int] = set()
    for fault in faults:
        if fault["severity"] != FAIL or fault["number"] not in failing:
            groups[fault["group"]].setdefault(fault["number"], fault)
        if fault["severity"] == FAIL:
            failing.add(fault["number"])
    return [_cause(name, members, devices) for name, members in groups.items()]


def _cause(group: str, members: Mapping[int, Row], devices: Sequence[Row]) -> dict[str, Any]:
    faults, own = list(members.values()), [devices[number] for number in members]
    onsets = [fault["since_minute"] for fault in faults]
    return {
        "group": group,
        "action": faults[0]["action"] if faults[0]["severity"] == FAIL else None,
        "devices": len(faults),
        "number": faults[0]["number"],
        "words": _words([fault["cause"].partition("; ")[0] for fault in faults]),
        "loss": _loss(faults),
        "nodes": _nodes({device["node"] for device in own if device["node"]}),
        "racks": _few(device["rack"] for device in own),
        "skus": _few(device["sku"] for device in own),
        "first_minute": min(onsets),
        "last_minute": max(onsets),
    }


def _words(texts: Sequence[str]) -> str:
    """The commonest wordings, each with the range of its figures."""
    alike: defaultdict[object, list[str]] = defaultdict(list)
    for text in texts:
        alike[wording(text)].append(text)
    if len(alike) == 1:
        return with_ranges(texts)
    common = sorted(alike.values(), key=len, reverse=True)[:_MOST_WORDINGS]
    rest = len(texts) - sum(map(len, common))
    parts = [f"{with_ranges(some)} ({len(some):,})" for some in common]
    return "; ".join(parts) + f"; and {rest:,} more" * bool(rest)


def _loss(faults: Sequence[Row]) -> str | None:
    losses = sorted(-fault["change_pct"] for fault in faults if fault["change_pct"] is not None)
    if len(losses) < len(faults):
        return None
    text = with_ranges([f"{loss:.1f}% slow" for loss in (losses[0], losses[-1])])
    text += " together" * (faults[0]["kinds"][0] == "fleet")
    return f"{text}, median {statistics.median(losses):.1f}%" if len(losses) > 2 else text


def _nodes(names: set[str]) -> str:
    text = abridge(hostlist.compress(names), _MOST_NAMED)
    return text if len(text) <= _LONGEST_HOSTLIST or len(names) == 1 else f"{len(names):,} nodes"


def _few(values: Iterable[str | None]) -> list[str]:
    """The values, the commonest first, if they are so few that they are a clue."""
    counts = Counter(values)
    if None in counts or len(counts) > _MOST_NAMED:
        return []
    return [str(value) for value, _ in counts.most_common()]
