"""A comparison of two runs, for people."""

import itertools
from collections.abc import Iterator, Sequence

from fleetbench.aggregator.render.coverage import case_name, format_rate
from fleetbench.aggregator.render.findings import damage, notes, short_id
from fleetbench.aggregator.render.formats import Row
from fleetbench.aggregator.render.text import Line, Tone, printable, table_lines, wrap
from fleetbench.aggregator.reports.compare import Comparison
from fleetbench.plumbing.text import plural

_MOST_DEVICES = 10
_HEADINGS = {
    "failed": "Failed, and did not before",
    "finding": "With a new finding",
    "slower": "Slower",
    "gone": "Gone",
    "unmeasured": "Not measured again",
    "incomparable": "Not compared, because the kernel, method or source differs",
    "recovered": "Recovered",
    "faster": "Faster",
    "new": "Not measured before",
}


def report(compared: Comparison) -> Iterator[Line]:
    for sku, section in itertools.groupby(compared.cases, lambda row: row["sku"]):
        yield from _sku(sku, list(section))
    listed = [row for row in compared.devices if not _is_left_out(row)]
    for verdict, heading in _HEADINGS.items():
        if rows := [row for row in listed if row["verdict"] == verdict]:
            yield Line(f"{heading}: {plural(len(rows), 'device')}", Tone.HEADING)
            yield from _devices(rows)
    if left_out := len(compared.devices) - len(listed):
        yield Line(f"Not in the later run: {plural(left_out, 'device')}.")
    yield from conclusion(compared)


def conclusion(compared: Comparison) -> Iterator[Line]:
    yield from damage(compared.damaged)
    yield from notes(compared.notes)
    worse = {row["device_id"] for row in compared.devices if row["is_regression"]}
    if worse:
        verdict = f"{plural(len(worse), 'device')} regressed"
    else:
        verdict = "no regressions" if compared.cases else "nothing could be compared"
    text = f"From {compared.before} to {compared.after}: {verdict}."
    yield from wrap(text, Tone.GOOD if compared.ok else Tone.BAD, hang=2)


def _is_left_out(row: Row) -> bool:
    """As after a canary on a few nodes."""
    return row["verdict"] == "gone" and not row["is_regression"]


def _sku(sku: str | None, rows: Sequence[Row]) -> Iterator[Line]:
    yield Line(printable(sku or "Not identified"), Tone.HEADING)
    cells = [
        {
            "case": case_name(row["case_id"], row["impl"]),
            "pairs": str(row["pairs"]),
            "slower": str(row["slower"]),
            "before": format_rate(row["before_rate"]),
            "after": format_rate(row["after_rate"]),
            "unit": row["unit"],
            "change": f"{row['change_pct']:+.1f}%",
        }
        for row in rows
    ]
    tones = (Tone.BAD if row["slower"] else Tone.PLAIN for row in rows)
    yield from table_lines(cells, cells[0].keys() - {"case", "unit"}, tones, indent=2)
    changes = {part for row in rows for text in row["changed"] if text for part in text.split("; ")}
    for change in sorted(changes)[:_MOST_DEVICES]:
        yield from wrap(change, indent=2, hang=2)
    yield Line()


def _devices(rows: Sequence[Row]) -> Iterator[Line]:
    cells = [
        {
            "node": row["node"] or "-",
            "device": short_id(row["device_id"]),
            "what": _what(row),
            "how": _how(row),
        }
        for row in rows[:_MOST_DEVICES]
    ]
    tones = (Tone.BAD if row["is_regression"] else Tone.PLAIN for row in rows)
    yield from table_lines(cells, tones=tones, indent=2)[1:]
    if rest := len(rows) - len(cells):
        yield Line(f"  and {rest:,} more; --format csv lists all", Tone.QUIET)
    yield Line()


def _what(row: Row) -> str:
    if row["case_id"] is None:
        return "-"
    return (
        case_name(row["case_id"], row["impl"])
        if row["cases"] == 1
        else plural(row["cases"], "case")
    )


def _how(row: Row) -> str:
    if row["verdict"] == "finding":
        return str(row["reason"])
    if row["change_pct"] is not None:
        return f"{row['change_pct']:+.1f}%"
    if row["after_status"] == "ok":
        return ""
    return ": ".join(filter(None, (row["after_status"] or "not in the run", row["reason"])))
