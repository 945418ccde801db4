"""The last weeks of each SKU: coverage, incidents, repairs and rates."""

from datetime import UTC, datetime, timedelta
from typing import Any

from fleetbench.aggregator.render.formats import Row
from fleetbench.aggregator.render.html.files import sql
from fleetbench.aggregator.render.html.verdict import minute_of
from fleetbench.aggregator.render.incidents import format_span
from fleetbench.aggregator.rows import Rows
from fleetbench.aggregator.scope import Shown
from fleetbench.aggregator.store.pruned import Span, pruned_span

_WEEKS = 8


def trends(shown: Shown) -> tuple[list[dict[str, Any]], Rows]:
    """The rows of the weeks, and each SKU's rates by day."""
    database, end = shown.database, datetime.now(UTC)
    if shown.runs:
        end = database.fetch("FROM page_last_run")[0]["ended_at"] or end
    begin = end - timedelta(weeks=_WEEKS)
    pruned = pruned_span(database.store, database.files)
    weeks = database.fetch(sql("weeks"), end=end, weeks=_WEEKS)
    days = database.fetch(sql("sku_days"), begin=max(begin, pruned.cut_off) if pruned else begin)
    return [_week(row, pruned) for row in weeks], days


def _week(row: Row, pruned: Span | None) -> dict[str, Any]:
    # What is left of a pruned week would make it look as if little had been tested.
    is_whole = row["begins_at"] and not (pruned and row["begins_at"] < pruned.cut_off)
    return {
        **{name: row[name] for name in ("sku", "devices", "opened", "closed")},
        "end_minute": minute_of(row["ends_at"]),
        "verified": row["verified"] if is_whole else None,
        "repair": None if row["repair_s"] is None else format_span(row["repair_s"]),
    }
