"""What only the view of a device or a node shows: rates, histories and links.

These are most of the page's data. So they stand in compressed blocks, and a browser unpacks only
the block of the device that is opened.
"""

from collections.abc import Iterator
from typing import Any

from fleetbench.aggregator.database import Database
from fleetbench.aggregator.render.html.files import sql
from fleetbench.aggregator.render.html.packing import compress, tidy

BLOCK_DEVICES = 200
# The charts of all devices share this many results, which take about 2 MB.
_POINTS = 300_000
_FEWEST_POINTS, _MOST_POINTS = 10, 40
_WORST_DEVICES, _WORST_CASES = 500, 3
# Python holds the lists of this many devices at a time.
_BATCH_DEVICES = 50 * BLOCK_DEVICES


def blocks(database: Database, devices: int) -> Iterator[str]:
    """Each holds a list with an entry for each of its devices, in the order of their numbers."""
    share = _POINTS // max(1, devices)
    points = min(max(share, _FEWEST_POINTS), _MOST_POINTS)
    database.keep(
        "page_histories",
        sql("histories"),
        points=points,
        cases=max(1, share // points),
        most_points=_MOST_POINTS,
        worst_devices=_WORST_DEVICES,
        worst_cases=_WORST_CASES,
    )
    # Planning the query of links takes longer than most stores take to say that they have none.
    has_links = bool(database.fetch("FROM page_cases WHERE is_link(op) LIMIT 1"))
    for first in range(0, devices, _BATCH_DEVICES):
        entries = _entries(database, range(first, min(first + _BATCH_DEVICES, devices)), has_links)
        for start in range(0, len(entries), BLOCK_DEVICES):
            yield compress(entries[start : start + BLOCK_DEVICES])


def _entries(database: Database, numbers: range, has_links: bool) -> list[dict[str, Any]]:
    ends = {"first": numbers[0], "last": numbers[-1]}
    entries: dict[int, dict[str, Any]] = {number: {"charts": []} for number in numbers}
    for row in database.fetch(sql("rates"), **ends):
        entries[row.pop("number")].update(row)
    for row in database.fetch(sql("charts"), **ends):
        entries[row.pop("number")]["charts"].append(row)
    for row in database.fetch(sql("link_maps"), **ends) if has_links else ():
        entries[row.pop("number")].setdefault("links", []).append(tidy(row))
    return list(entries.values())
