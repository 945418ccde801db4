"""SKUs side by side on the same cases."""

import contextlib
import re
from collections.abc import Mapping
from typing import Any

from fleetbench.aggregator.database import Database
from fleetbench.aggregator.rows import Rows
from fleetbench.aggregator.scope import Shown
from fleetbench.schemas import ops
from fleetbench.schemas.case import Case
from fleetbench.schemas.skus import Catalogue

COLUMNS = (
    *("case_name", "case_id", "impl", "sku", "devices", "rate", "unit", "launch_us", "gb_per_s"),
    *("power_w", "rate_per_w", "pct_of_peak", "pct_of_roofline", "bound"),
)

# Tonight's `busy` does not hide the rate before it. Retired cards speak for a SKU that has no
# others, such as one that was rented for a day.
_MEDIANS = """
    WITH current AS NOT MATERIALIZED (
        SELECT last_results.*, state <> 'retired' AS is_in_service
        FROM last_results JOIN device_status USING (device_id)
        ANTI JOIN hidden_devices USING (device_id)
        WHERE is_current
    ),
    in_service AS (
        SELECT DISTINCT sku, case_id, impl, true AS has_cards FROM current WHERE is_in_service
    )
    SELECT sku, case_id, impl, any_value(unit) AS unit, max(case_name) AS case_name,
        count(*) AS devices, median(rate) AS rate, median(power_w) AS power_w,
        median(rate / nullif(power_w, 0)) AS rate_per_w, median(pct_of_peak) AS pct_of_peak
    FROM current
    JOIN workloads USING (comparison_key, sku, case_id, impl)
    LEFT JOIN in_service USING (sku, case_id, impl)
    WHERE rate > 0 AND (is_in_service OR has_cards IS NULL)
        AND (len($runs::TEXT[]) = 0 OR run_id IN (SELECT unnest($runs::TEXT[])))
    GROUP BY sku, case_id, impl"""
_ONE_OF_EACH_CASE = """
    SELECT DISTINCT ON (case_id) * EXCLUDE (rate_trace) FROM results
    WHERE measured_at IN (SELECT max(measured_at) FROM last_results GROUP BY case_id)"""


def sku_report(shown: Shown, catalogue: Catalogue) -> Rows:
    """A row for each case and SKU, from its devices' latest verified results."""
    found, cases = medians(shown), _cases(shown.database)
    names = {row["case_id"]: row["case_name"] for row in found if row["case_name"]}
    figures = (
        row
        | _derived(row, cases.get(row["case_id"]), catalogue)
        | {"case_name": names.get(row["case_id"])}
        for row in found
    )
    rows = Rows({name: row.get(name) for name in COLUMNS} for row in figures)
    rows.sort(key=_order)
    rows.columns, rows.damaged = COLUMNS, found.damaged
    return rows


def medians(shown: Shown) -> Rows:
    return shown.database.fetch(_MEDIANS, runs=list(shown.runs))


def memory_limits(database: Database, catalogue: Catalogue, coverage: Rows) -> dict[Any, float]:
    """By SKU and case id, the rate that memory allows, wherever that is under the peak."""
    if not (rated := [row for row in coverage if row["pct_of_peak"]]):
        return {}
    cases = _cases(database)
    limits = {}
    for row in rated:
        case = cases.get(row["case_id"])
        limit = case and catalogue.identify(row["sku"] or "").memory_limit(case)
        if limit and limit < 100 * row["median"] / row["pct_of_peak"]:
            limits[row["sku"], row["case_id"]] = limit
    return limits


def _cases(database: Database) -> dict[str, Case]:
    """By id, those whose work in one launch is known. An import or a memory test leaves it open."""
    cases = {}
    for row in database.fetch(_ONE_OF_EACH_CASE):
        with contextlib.suppress(ValueError, NotImplementedError):
            if (case := ops.case_of(row)) and case.work:
                cases[row["case_id"]] = case
    return cases


def _derived(row: Mapping[str, Any], case: Case | None, catalogue: Catalogue) -> dict[str, Any]:
    rate = row["rate"]
    derived: dict[str, Any] = {"gb_per_s": rate if row["unit"] == "GB/s" else None}
    if case:
        derived["launch_us"] = 1e6 * case.work / rate
    if case and case.flops:
        derived["gb_per_s"] = case.footprint / derived["launch_us"] / 1e3
    limit = case and catalogue.identify(row["sku"]).memory_limit(case)
    if row["pct_of_peak"] and (limit or row["unit"] == "GB/s"):
        of_memory = 100 * rate / limit if limit else row["pct_of_peak"]
        derived["pct_of_roofline"] = max(of_memory, row["pct_of_peak"])
        derived["bound"] = "memory" if of_memory >= row["pct_of_peak"] else "compute"
    return derived


def _order(row: Mapping[str, Any]) -> tuple[object, ...]:
    named = (row["case_name"] is None, _numerically(row["case_name"] or ""))
    return (
        *named,
        _numerically(row["case_id"]),
        row["impl"] != "fleetbench",
        row["impl"],
        row["sku"],
    )


def _numerically(text: str) -> list[str | int]:
    """So that 512 comes before 1024."""
    parts = re.split(r"([0-9]{1,18})", text)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]
