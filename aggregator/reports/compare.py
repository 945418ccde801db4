"""Two runs side by side, or two sets of runs that each share a tag."""

from dataclasses import dataclass, field

from fleetbench.aggregator import lookup
from fleetbench.aggregator.database import Database
from fleetbench.aggregator.rows import Rows
from fleetbench.aggregator.scope import which_runs
from fleetbench.aggregator.store.snapshot import Damage
from fleetbench.plumbing.errors import InputError

_CASES = """
    SELECT sku, case_id, impl, count(*) AS pairs, count(*) FILTER (verdict = 'slower') AS slower,
        median(before_rate) AS before_rate, median(after_rate) AS after_rate, unit,
        median(change_pct) AS change_pct, list(DISTINCT changed) AS changed
    FROM compared WHERE change_pct IS NOT NULL
    GROUP BY sku, case_id, impl, unit ORDER BY sku, case_id, impl"""
_DEVICES = """
    WITH by_pair AS (
        SELECT verdict, device_id, count(*) AS cases, bool_or(is_regression) AS is_regression,
            first(COLUMNS('^(node|case_id|impl|after_status|reason|change_pct)$')
                ORDER BY change_pct, case_id, impl)
        FROM compared WHERE verdict <> 'same' GROUP BY verdict, device_id
    ),
    -- A finding on a case is named only if no pair has named that device already.
    by_finding AS (
        SELECT 'finding' AS verdict, device_id, count(case_id) AS cases, true AS is_regression,
            first(COLUMNS('^(node|case_id|impl|change_pct)$') ORDER BY rank),
            string_agg(DISTINCT cause, '; ' ORDER BY cause) AS reason
        FROM new_findings
        WHERE kind = 'health'
            OR device_id NOT IN (SELECT device_id FROM by_pair WHERE is_regression)
        GROUP BY device_id
    )
    FROM by_pair UNION ALL BY NAME FROM by_finding
    ORDER BY is_regression DESC, verdict, change_pct, node, device_id"""


@dataclass(frozen=True)
class Comparison:
    before: str
    after: str
    """Each is a run's id, or a tag that several runs share."""
    cases: Rows = field(hash=False)
    """For each SKU, case and implementation, the devices that have a rate in both runs."""
    devices: Rows = field(hash=False)
    """For each device and verdict but `same`, its worst case. A new finding has the verdict
    `finding`, with its cause as the `reason`."""
    pairs: Rows = field(hash=False)
    """Every device and case, if asked for."""
    notes: tuple[str, ...] = ()

    @property
    def damaged(self) -> tuple[Damage, ...]:
        return self.cases.damaged

    @property
    def ok(self) -> bool:
        is_worse = any(row["is_regression"] for row in self.devices)
        return bool(self.cases) and not (is_worse or self.damaged)


def compare_runs(database: Database, before: str, after: str, *, all_pairs: bool) -> Comparison:
    """The fleet is judged as it stood after each side, so that what is new stands out."""
    later = lookup.whole_runs(database, after)
    earlier = [run_id for run_id in lookup.whole_runs(database, before) if run_id not in later]
    if not earlier:
        raise InputError(f"both names mean run {later[-1]}; give two different runs")
    database.rewind_to(earlier)
    known = database.arrow("FROM open_findings")
    database.rewind_to(later)
    database.give("earlier_findings", known)
    database.keep("compared", "FROM pairs_of($earlier, $later)", earlier=earlier, later=later)
    sides = ((before, earlier), (after, later))
    names = (name if len(runs) > 1 else runs[0] for name, runs in sides)
    order = "FROM compared ORDER BY node, device_id, case_id, impl"
    return Comparison(
        next(names),
        next(names),
        database.fetch(_CASES),
        database.fetch(_DEVICES),
        database.fetch(order) if all_pairs else Rows(),
        tuple(which_runs(name, runs) for name, runs in sides if len(runs) > 1),
    )
