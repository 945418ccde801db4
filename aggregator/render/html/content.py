"""The data that the page reads when it opens.

Each figure is rounded once: here or in SQL, to the digits that are shown, or else in the browser.
"""

from dataclasses import replace
from typing import Any

from fleetbench.aggregator import lookup
from fleetbench.aggregator.database import Database
from fleetbench.aggregator.render import incidents
from fleetbench.aggregator.render.coverage import format_rate
from fleetbench.aggregator.render.html.faults import causes, faults_of
from fleetbench.aggregator.render.html.files import sql
from fleetbench.aggregator.render.html.packing import Packer
from fleetbench.aggregator.render.html.trends import trends
from fleetbench.aggregator.reports.skus import medians, memory_limits
from fleetbench.aggregator.rows import Rows
from fleetbench.aggregator.scope import Shown
from fleetbench.schemas.skus import load_catalogue

Table = list[dict[str, Any]]

# A sweep has thousands of cases, which nobody reads in a grid.
_MOST_SUMMARIES = 1_500
_MOST_OUTLIERS = 25
# On a wider axis, a difference of 3% would be too small to see.
WIDEST_SPREAD_PCT = 15

_DEVICES = """
    SELECT page_devices.* EXCLUDE (number), cases, statuses
    FROM page_devices LEFT JOIN (
        SELECT number, list(case_number ORDER BY case_number) AS cases,
            list(status ORDER BY case_number) AS statuses
        FROM page_tests GROUP BY number
    ) USING (number)
    ORDER BY number"""
_CASES = """
    SELECT sku, case_id, impl, unit, is_link(op) AS is_link FROM page_cases ORDER BY case_number"""
_COVERAGE = """
    SELECT sku, case_id, impl, expected, verified, unsupported, failed, missing, median, unit,
        pct_of_peak
    FROM shown_coverage
    ORDER BY dtype IS NULL, op DESC, pipe, naturally(case_id), impl <> 'fleetbench', impl, sku"""
# The log of incidents is today's, and does not agree with the findings of an earlier time.
_INCIDENTS = "FROM incidents ANTI JOIN hidden_devices USING (device_id) WHERE $is_today"


def prepare(shown: Shown) -> None:
    """Makes the tables that the page's queries share."""
    for name in ("last_run", "devices", "cases", "tests"):
        shown.database.keep(f"page_{name}", sql(name))
    shown.database.keep("page_incidents", _INCIDENTS, is_today=not shown.runs)


def gather(shown: Shown) -> dict[str, Any]:
    database = shown.database
    devices, faults = _devices(database), faults_of(database)
    weeks, days = trends(shown)
    summaries = {
        "coverage": _coverage(database),
        "spreads": database.fetch(sql("spreads"), most=_MOST_OUTLIERS, widest=WIDEST_SPREAD_PCT),
        "skus": _sku_rates(shown),
    }
    tables = {
        "devices": devices,
        "nodes": database.fetch(sql("nodes")),
        "cases": database.fetch(_CASES),
        "faults": faults,
        "causes": causes(faults, devices),
        "incidents": _incidents(database),
        "weeks": weeks,
        "days": days,
    } | {name: rows[:_MOST_SUMMARIES] for name, rows in summaries.items()}
    packer = Packer()
    return {
        "tables": {name: packer.pack(rows) for name, rows in tables.items()},
        "values": packer.values,
        "left_out": {name: len(rows[_MOST_SUMMARIES:]) for name, rows in summaries.items()},
    }


def _devices(database: Database) -> Rows:
    slots = {card.device_id: card.slot for card in lookup.stored_cards(database)}
    devices = database.fetch(_DEVICES)
    for device in devices:
        device["slot"] = slots[device["id"]]
    return devices


def _coverage(database: Database) -> Table:
    """With the share of the peak that `report coverage` prints."""
    rows = database.fetch(_COVERAGE)
    limits = memory_limits(database, load_catalogue(None), rows)
    for row in rows:
        median, pct_of_peak = row["median"], row.pop("pct_of_peak")
        row["median"] = None if median is None else format_rate(median)
        row["share"] = None if pct_of_peak is None else f"{pct_of_peak:.0f}% of peak"
        if limit := median and limits.get((row["sku"], row["case_id"])):
            row["share"] = f"{median / limit:.0%} of memory's limit"
    return rows


def _sku_rates(shown: Shown) -> Table:
    names = ("sku", "case_name", "case_id", "impl", "rate", "unit")
    rows = sorted(medians(replace(shown, runs=())), key=lambda row: (row["case_id"], row["impl"]))
    return [
        {name: row[name] for name in names} | {"text": format_rate(row["rate"])} for row in rows
    ]


def _incidents(database: Database) -> Table:
    return [
        incidents.cells(row) | {"id": row["device_id"], "node": row["node"], "cause": row["cause"]}
        for row in database.fetch("FROM page_incidents ORDER BY opened_at DESC, device_id, kind")
    ]
