"""`report incidents`: a line for each, failures and repair times by SKU, and repeat offenders."""

from collections.abc import Iterator

from fleetbench.aggregator.render.findings import damage, short_id
from fleetbench.aggregator.render.formats import Row
from fleetbench.aggregator.render.text import Line, Tone, table_lines
from fleetbench.aggregator.reports.incidents import Incidents
from fleetbench.plumbing.text import format_minute, plural

_MOST_LINES, _MOST_OFFENDERS = 40, 10


def report(found: Incidents) -> Iterator[Line]:
    if shown := found.rows[:_MOST_LINES]:
        rows = [_place(row) | cells(row) for row in shown]
        yield from table_lines(
            rows, tones=(Tone.PLAIN if r["closed_at"] else Tone.BAD for r in shown)
        )
        if rest := len(found.rows) - len(shown):
            yield Line(f"and {rest:,} more; --format csv lists all", Tone.QUIET)
        yield Line()
        skus = list(map(_sku, found.by_sku))
        yield from table_lines(skus, right=list(skus[0])[1:])
        yield Line()
    if offenders := found.repeat_offenders[:_MOST_OFFENDERS]:
        yield Line("Repeat offenders", Tone.HEADING)
        yield from table_lines(list(map(_offender, offenders)), right=["incidents"], indent=2)
        yield Line()
    yield from conclusion(found)


def conclusion(found: Incidents) -> Iterator[Line]:
    yield from damage(found.damaged)
    still_open = sum(not row["closed_at"] for row in found.rows)
    text = f"{plural(len(found.rows), 'incident')}, {still_open:,} open." if found.rows else ""
    yield Line(text or "No incidents.", Tone.GOOD if found.ok else Tone.BAD)


def cells(row: Row) -> dict[str, str]:
    """What happened, and when."""
    closed = row["closed_at"] and f"{row['closed_by']} after {_between(row, 'opened', 'closed')}"
    out = row["returned_at"] and f"for {_between(row, 'drained', 'returned')}"
    return {
        "opened": format_minute(row["opened_at"]),
        "kind": row["kind"],
        "cause": row["cause_code"],
        "action": row["action"],
        "closed": closed or "open",
        "drained": out or (f"on {row['drained_at']:%Y-%m-%d}" if row["drained_at"] else "-"),
    }


def _place(row: Row) -> dict[str, str]:
    return {"node": row["node"] or "-", "device": short_id(row["device_id"])}


def _sku(row: Row) -> dict[str, str]:
    failed, devices, repair_s = row["failed_devices"], row["devices"], row["median_repair_s"]
    return {
        "SKU": row["sku"] or "unknown",
        "incidents": f"{row['incidents']:,}",
        "open": f"{row['open']:,}",
        "GPUs that failed": f"{failed:,} of {devices:,}" if devices else f"{failed:,}",
        "median repair": "-" if repair_s is None else format_span(repair_s),
    }


def _offender(row: Row) -> dict[str, str]:
    return _place(row) | {
        "incidents": str(row["incidents"]),
        "last opened": format_minute(row["last_opened_at"]),
        "kinds": ", ".join(row["kinds"]),
    }


def _between(row: Row, start: str, end: str) -> str:
    return format_span((row[f"{end}_at"] - row[f"{start}_at"]).total_seconds())


def format_span(seconds: float) -> str:
    if seconds >= 2 * 86400:
        return f"{seconds / 86400:.1f} d"
    return f"{seconds / 3600:.1f} h" if seconds >= 3600 else f"{seconds / 60:.0f} min"
