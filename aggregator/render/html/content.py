"""The page's data. Each part has its share of the 5 MB, and keeps its worst rows within it."""

from dataclasses import replace
from importlib import resources
from typing import Any

from fleetbench.aggregator.database import Database
from fleetbench.aggregator.render.html import verdict
from fleetbench.aggregator.render.html.packing import Packer, tidy
from fleetbench.aggregator.reports.skus import medians
from fleetbench.aggregator.rows import Rows
from fleetbench.aggregator.scope import Shown

_ROOM_BYTES = 4_850_000
_SUMMARY_BYTES = 250_000  # for each of coverage, distributions and SKUs
_NODE_BYTES, _FLAGGED_BYTES = 1_600_000, 2_300_000
_LEAST_HISTORY_BYTES, _MOST_HISTORY_BYTES = 200_000, 1_000_000
# No more than these could fit, so no more are fetched.
_MOST_NODES, _MOST_DEVICES, _MOST_FLAGGED, _MOST_HISTORIES = 40_000, 20_000, 10_000, 1_000
_MOST_POINTS, _MOST_OUTLIERS = 120, 25

_COVERAGE = """
    SELECT sku, case_id, impl, expected, verified, unsupported, failed, missing, median, unit,
        pct_of_peak
    FROM shown_coverage
    ORDER BY dtype IS NULL, op DESC, pipe, case_id, impl <> 'fleetbench', impl, sku"""


def gather(shown: Shown) -> tuple[verdict.Verdict, dict[str, Any]]:
    database = shown.database
    database.keep("page_flagged", _sql("flagged"))
    database.keep("page_devices", _sql("devices"))
    (count,) = database.fetch(
        """SELECT count(*) AS devices, count(*) FILTER (is_untested) AS untested,
               count(DISTINCT node) AS nodes, count(level) AS flagged,
               count(*) FILTER (level = 'together') AS together
           FROM page_devices LEFT JOIN page_flagged USING (id)"""
    )
    found = verdict.reach(shown, count["together"], count["untested"])
    data: dict[str, Any] = {
        "totals": [total._asdict() for total in found.totals],
        "notices": tidy([notice._asdict() for notice in found.notices]),
        "actions": database.fetch(
            """SELECT action, count(*) AS devices FROM shown_devices WHERE verdict = 'fail'
               GROUP BY action ORDER BY action_rank(action)"""
        ),
    }
    packer = Packer(_ROOM_BYTES)

    def add(name: str, rows: list[dict[str, Any]], share_bytes: int, total: int = 0) -> None:
        data[name] = packer.pack(rows, share_bytes) | {"total": total or len(rows)}

    add("coverage", database.fetch(_COVERAGE), _SUMMARY_BYTES)
    add("spreads", database.fetch(_sql("spreads"), most=_MOST_OUTLIERS), _SUMMARY_BYTES)
    add("skus", _sku_rates(shown), _SUMMARY_BYTES)
    add("nodes", database.fetch(_sql("nodes"), most=_MOST_NODES), _NODE_BYTES, count["nodes"])
    flagged = database.fetch(
        "SELECT * EXCLUDE (place) FROM page_flagged ORDER BY place LIMIT $most",
        most=_MOST_FLAGGED,
    )
    add("flagged", flagged, _FLAGGED_BYTES, count["flagged"])
    devices = database.fetch(
        "SELECT * EXCLUDE (place, rack) FROM page_devices ORDER BY place LIMIT $most",
        most=_MOST_DEVICES,
    )
    add("devices", devices, packer.room_bytes - _LEAST_HISTORY_BYTES, count["devices"])
    rates = database.fetch(_sql("rates"), most=len(data["devices"]["rows"]))
    add("rates", rates, packer.room_bytes - _LEAST_HISTORY_BYTES)
    add("histories", _histories(database, flagged), _MOST_HISTORY_BYTES)
    return found, data | {"values": packer.values}


def _sku_rates(shown: Shown) -> list[dict[str, Any]]:
    names = ("sku", "case_name", "case_id", "impl", "rate", "unit")
    return [{name: row[name] for name in names} for row in medians(replace(shown, runs=()))]


def _histories(database: Database, flagged: Rows) -> list[dict[str, Any]]:
    wanted = [row for row in flagged if row["case_id"]][:_MOST_HISTORIES]
    if not wanted:
        return []
    found = database.fetch(
        _sql("histories"),
        devices=[row["id"] for row in wanted],
        cases=[row["case_id"] for row in wanted],
        impls=[row["impl"] for row in wanted],
        onsets=[row["since"] for row in wanted],
        points=_MOST_POINTS,
    )
    by_id = {history["id"]: history for history in found}
    return [by_id[row["id"]] for row in wanted if row["id"] in by_id]


def _sql(name: str) -> str:
    return (resources.files(__package__) / f"{name}.sql").read_text(encoding="utf-8")
