"""Two runs side by side."""

from dataclasses import dataclass, field

from fleetbench.aggregator.database import Database, Rows
from fleetbench.aggregator.store.snapshot import Damage
from fleetbench.plumbing.errors import InputError


@dataclass(frozen=True)
class Comparison:
    before: str
    after: str
    cases: Rows = field(hash=False)
    """For each SKU, case and implementation, the devices that have a rate in both runs."""
    devices: Rows = field(hash=False)
    """For each device and verdict but `same`, its worst case."""
    pairs: Rows = field(hash=False)
    """Every device and case, if asked for."""

    @property
    def damaged(self) -> tuple[Damage, ...]:
        return self.cases.damaged

    @property
    def ok(self) -> bool:
        is_worse = any(row["is_regression"] for row in self.devices)
        return bool(self.cases) and not (is_worse or self.damaged)


def compare_runs(database: Database, before: str, after: str, *, all_pairs: bool) -> Comparison:
    if before == after:
        raise InputError(f"both names mean run {before}; give two different runs")
    database.keep("compared", "FROM pairs($before, $after)", before=before, after=after)
    cases = database.fetch(
        """SELECT sku, case_id, impl, count(*) AS pairs,
               count(*) FILTER (verdict = 'slower') AS slower,
               median(before_rate) AS before_rate, median(after_rate) AS after_rate, unit,
               median(change_pct) AS change_pct, list(DISTINCT changed) AS changed
           FROM compared WHERE change_pct IS NOT NULL
           GROUP BY sku, case_id, impl, unit ORDER BY sku, case_id, impl"""
    )
    # A later run of a few nodes leaves the others out on purpose. A node that lacks a GPU does not.
    devices = database.fetch(
        """WITH answered AS (SELECT DISTINCT node FROM compared WHERE after_status IS NOT NULL),
           worst AS (
               SELECT verdict, device_id, count(*) AS cases, any_value(compared_cases) AS of_cases,
                   arg_min(
                       {node: node, case_id: case_id, impl: impl, after_status: after_status,
                           reason: reason, change_pct: change_pct},
                       coalesce(change_pct, 0)
                   ) AS pair
               FROM compared JOIN (
                   SELECT device_id, count(change_pct) AS compared_cases FROM compared GROUP BY ALL
               ) USING (device_id)
               WHERE verdict <> 'same' GROUP BY verdict, device_id
           )
           SELECT * EXCLUDE (of_cases),
               verdict = 'failed'
                   OR verdict = 'slower' AND NOT (
                       is_lone_dip(cases, of_cases, -change_pct / 100) AND (case_id, impl) NOT IN (
                           SELECT case_id, impl FROM compared GROUP BY case_id, impl, sku
                           HAVING count(*) FILTER (verdict = 'slower')
                               >= greatest(fewest_like_devices(), count(change_pct) / 2)
                       )
                   )
                   OR verdict = 'gone' AND coalesce(node IN (FROM answered), false)
                   AS is_regression
           FROM (SELECT verdict, device_id, cases, of_cases, unnest(pair) FROM worst)
           ORDER BY is_regression DESC, verdict, change_pct, node, device_id"""
    )
    order = "FROM compared ORDER BY node, device_id, case_id, impl"
    return Comparison(before, after, cases, devices, database.fetch(order) if all_pairs else Rows())
