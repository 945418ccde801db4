"""The morning report: a line for each device, worst first, with shared findings folded."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from fleetbench.aggregator.render.coverage import case_name, format_rate
from fleetbench.aggregator.render.figures import with_ranges, wording
from fleetbench.aggregator.render.formats import Row
from fleetbench.aggregator.render.text import Line, Tone, printable, table_lines, wrap
from fleetbench.aggregator.reports.findings import FAIL, Judgement
from fleetbench.aggregator.store.snapshot import Damage
from fleetbench.plumbing.text import abridge, plural

_FOLDED_FROM, _MOST_DEVICES, _MOST_NODES = 4, 7, 12
_AGAINST = {
    "history": ("its own", "result"),
    "fleet": ("its own", "result"),
    "intermittent": ("its own", "result"),
    "peer": ("its peers'", "peer"),
    "reference": ("the reference", None),
}

Group = list[list[Row]]
"""The devices that share a line, each with its findings, worst first."""


def report(judged: Judgement) -> Iterator[Line]:
    yield from table(judged.findings)
    yield from conclusion(judged)


def conclusion(judged: Judgement, if_none: str = "No findings") -> Iterator[Line]:
    yield from damage(judged.damaged)
    yield from gaps(judged.gaps)
    yield from notes(judged.notes)
    if judged.freshness.verified < judged.freshness.devices:  # else the tally says it
        yield from notes([judged.freshness.sentence()])
    failing = list(dict.fromkeys(r["device_id"] for r in judged.findings if r["severity"] == FAIL))
    if judged.devices or failing:
        yield Line(_tally(judged, len(failing), if_none), Tone.GOOD if judged.ok else Tone.BAD)
    else:
        yield Line("Nothing to judge: the store holds no verified result.", Tone.BAD)
    if failing:
        command = shlex.join(["fleetbench", "report", "device", short_id(failing[0])])
        yield Line(printable(f"For the evidence: {command}"), Tone.QUIET)


def _tally(judged: Judgement, to_act_on: int, if_none: str) -> str:
    """Each device is counted once. `--since` may leave some failing ones out of `to_act_on`."""
    counts = judged.counts
    troubles = {
        "to act on": to_act_on,
        "with an older finding": counts.failing - to_act_on,
        "not measured": counts.not_measured,
        "stale": counts.stale,
    }
    parts = [f"{plural(some, 'device')} {what}" for what, some in troubles.items() if some]
    if not (judged.findings or judged.damaged or counts.not_measured):
        parts.insert(0, if_none)
    text = "; ".join(
        [*filter(None, [", ".join(parts)]), f"{counts.passing + counts.not_judged:,} verified."]
    )
    failing = {row["device_id"] for row in judged.findings if row["severity"] == FAIL}
    if warned := {row["device_id"] for row in judged.findings} - failing:
        text += f" Warnings on {plural(len(warned), 'device')}."
    return text + (f" {plural(len(judged.damaged), 'damaged file')}." if judged.damaged else "")


def table(rows: Sequence[Row]) -> Iterator[Line]:
    if groups := _groups(rows):
        yield from table_lines(list(map(_cells, groups)), tones=map(_tone, groups))
        yield Line()


def summary(rows: Sequence[Row], most: int) -> Iterator[Line]:
    """The worst lines of the table, wrapped to fit a terminal."""
    groups = _groups(rows)
    for group in groups[:most]:
        cells = _cells(group)
        place = " ".join(cells[name] for name in ("node", "slot", "device") if cells[name] != "-")
        text = f"{cells['']}: {place}: {cells['cause']}. Action: {cells['action']}."
        yield from wrap(text, _tone(group), indent=2, hang=4)
    if len(groups) > most:
        yield Line(f"  and {len(groups) - most:,} more; `fleetbench report findings` lists all")
    if groups:
        yield Line()


def _tone(group: Group) -> Tone:
    return Tone.BAD if group[0][0]["severity"] == FAIL else Tone.PLAIN


def evidence(row: Row) -> str:
    """The figures of a finding on speed, so that a person can check it."""
    whose, sample = _AGAINST.get(row["kind"], ("the expected", None))
    parts = [f"{format_rate(row['observed'])} against {whose} {format_rate(row['expected'])}"]
    if row["threshold"] is not None:
        parts.append(f"limit {1 - row['threshold'] / row['expected']:.1%}")
    return "; ".join([*parts, plural(row["samples"], sample)] if sample else parts)


def cleared(rows: Sequence[Row]) -> list[Line]:
    """What an `accept` cleared: a line for each finding, or one for what a SKU lost together."""
    cells = {
        (
            row["kind"] == "fleet" or row["device_id"],
            row["kind"],
            row["case_id"],
            row["impl"],
            row["cause_code"],
        ): {
            "cleared": row["kind"],
            "device": row["sku"] if row["kind"] == "fleet" else short_id(row["device_id"]),
            "case": case_name(row["case_id"], row["impl"]) if row["case_id"] else "-",
            "cause": row["cause"],
        }
        for row in rows
    }
    return table_lines(list(cells.values()))


def gaps(rows: Sequence[Row]) -> Iterator[Line]:
    nodes: defaultdict[str, list[str]] = defaultdict(list)
    for row in rows:
        nodes[row["status"]].append(row["node"] or row["device_id"])
    for status, names in nodes.items():
        where = abridge(sorted(set(names)), _MOST_NODES)
        yield from wrap(
            f"Not measured ({status}): {plural(len(names), 'device')} on {where}.", hang=2
        )


def damage(damaged: Iterable[Damage]) -> Iterator[Line]:
    for each in damaged:
        yield from wrap(f"damaged: {each}", Tone.BAD, indent=2, hang=2)


def notes(texts: Iterable[str]) -> Iterator[Line]:
    for text in texts:
        yield from wrap(text, hang=2)


def short_id(device_id: str) -> str:
    """A UUID's first group, which every command takes for the whole."""
    start = re.match(r"[A-Z]+-[0-9a-f]{8}(?=-[0-9a-f]{4}-)", device_id)
    return start[0] if start else device_id


def _groups(rows: Sequence[Row]) -> list[Group]:
    """In the order of `rows`. What a device lost with others is apart from its own findings."""
    devices: defaultdict[object, list[Row]] = defaultdict(list)
    for row in rows:
        devices[row["device_id"], row["kind"] == "fleet"].append(row)
    sharing = Counter(_shared_part(found) for found in devices.values())
    groups: defaultdict[object, Group] = defaultdict(list)
    for own, found in devices.items():
        worst, shared = found[0], _shared_part(found)
        # Each card that must be pulled keeps its line, since that gives its slot.
        is_common = sharing[shared] >= _FOLDED_FROM and worst["action"] != "replace"
        groups[shared if is_common or worst["kind"] == "fleet" else own].append(found)
    return list(groups.values())


def _shared_part(found: Sequence[Row]) -> tuple[object, ...]:
    row = found[0]
    # Whether a hot card lost more against its past or against its peers is only chance.
    kind = most_telling(found)["kind"]
    shared = (kind, *(row[name] for name in ("severity", "action", "cause_code", "sku")))
    # A link's finding names its partners, which differ from node to node.
    names_partners = kind == "link" and row["case_id"] and row["action"] != "configure"
    return (*shared, row["node"]) if names_partners else shared


def _cells(group: Group) -> dict[str, str]:
    found = group[len(group) // 2]  # of many, a typical one
    worst = found[0]
    cells = {
        "": worst["severity"],
        "node": worst["node"] or "-",
        "slot": worst["pci_bus_id"] or "-",
        "device": short_id(worst["device_id"]),
        "action": worst["action"],
        "cause": story(found),
    }
    if len(group) > 1:
        nodes = sorted({each[0]["node"] or each[0]["device_id"] for each in group})
        cells |= {"node": plural(len(nodes), "node"), "slot": "-"}
        cells["device"] = f"{len(group):,} x {worst['sku'] or 'unknown'}"
        typical = wording(cells["cause"])
        alike = [text for text in map(story, group) if wording(text) == typical]
        names = [_place(each[0]) for each in group] if len(group) <= _MOST_DEVICES else nodes
        cells["cause"] = f"{with_ranges(alike)}; on {abridge(names, _MOST_NODES)}"
        if worst["kind"] == "link" and names == [worst["node"]]:
            cells |= {"node": worst["node"], "cause": with_ranges(alike)}
    return cells


def _place(row: Row) -> str:
    return " ".join(filter(None, (row["node"], row["pci_bus_id"], short_id(row["device_id"]))))


def most_telling(found: Sequence[Row]) -> Row:
    """Of a device's findings, the worst, or another on the same slow case that says more.

    A fall from its own level has a true date and true conditions to compare with, and peers have
    conditions where a reference has none.
    """
    worst, telling = found[0], ("history", "peer", "reference")
    if worst["kind"] not in telling:
        return worst
    same = (
        row
        for row in found
        if row["kind"] in telling
        and all(row.get(name) == worst.get(name) for name in ("case_id", "impl", "severity"))
    )
    return min(same, key=lambda row: telling.index(row["kind"]))


def story(found: Sequence[Row]) -> str:
    """The worst finding with its figures, and what else is wrong besides its speed."""
    worst = most_telling(found)
    text = worst["cause"]
    if worst["change_pct"] is not None:
        text = f"{text.partition('; ')[0]}; {-worst['change_pct']:.1f}% slow: {evidence(worst)}"
    if worst["case_id"]:
        cases = {(row["case_id"], row["impl"]) for row in found if row["kind"] == worst["kind"]}
        more = f" and {len(cases) - 1} more" if len(cases) > 1 else ""
        text += f"; in {case_name(worst['case_id'], worst['impl'])}{more}"
    if worst["kind"] == "failure":  # the case may be one that no later run has had
        text += f", run {worst['run_id']}"
    is_slow = worst["change_pct"] is not None
    others = (
        row["cause"] if row["change_pct"] is None else "slow"
        for row in found
        if row["kind"] != worst["kind"] and not (is_slow and row["change_pct"] is not None)
    )
    return "; also ".join([text, *dict.fromkeys(others)])
