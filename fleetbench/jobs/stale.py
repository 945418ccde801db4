"""`--stale`: the part of a plan that has not been verified of late."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence

from fleetbench.aggregator.database import Database
from fleetbench.schemas.ops.links import LinkCase
from fleetbench.schemas.plan import Plan, Target

# When the least recent of the cases last passed. A device has no row if any of them has never
# passed, or has failed since: a card that was mended must not wait a week to show it. A link case
# has a row for each partner and round, and those of one run count as the worst of them.
_COVERED = """
    WITH answers AS (
        SELECT
            device_id, place, trusted_at, status NOT IN ('ok', 'unsupported') AS has_failed,
            if(link_round IS NULL, case_id || ' ' || impl, op || ' ' || link_bytes) AS series
        FROM counted
        WHERE status NOT IN ('busy', 'pending') AND source = 'fleetbench'
    ),
    passes AS (
        SELECT device_id, arg_max(trusted_at, place) AS passed_at
        FROM answers WHERE series IN (SELECT unnest($series))
        GROUP BY device_id, series
        HAVING (max(place) FILTER (has_failed) = max(place)) IS NOT true
    )
    SELECT device_id, epoch(min(passed_at)) AS covered_at FROM passes
    GROUP BY device_id HAVING count(*) = len($series)"""


def only_stale(plan: Plan, stale_s: float, database: Database) -> Plan:
    """The devices on which any planned case has not passed within `stale_s`, most overdue first.

    So neither a run that was cut short nor a smaller suite makes a device look fresh. One with a
    fault stays in the plan: it costs no time, and is a finding today.
    """
    alike: defaultdict[object, list[Target]] = defaultdict(list)
    for target in plan:  # planning gives devices of one kind the same tuple
        if not target.device.fault:
            alike[id(target.cases)].append(target)
    covered_at: dict[str, float] = {}
    for targets in alike.values():
        covered_at |= _covered_at(targets, database)

    def age_s(target: Target) -> float:
        return now - covered_at.get(target.device_id, -math.inf)

    now = time.time()
    return tuple(sorted((t for t in plan if age_s(t) > stale_s), key=age_s, reverse=True))


def _covered_at(alike: Sequence[Target], database: Database) -> dict[str, float]:
    series = [
        f"{case.op} {case.link_bytes}"
        if isinstance(case, LinkCase)
        else f"{case.id} {alike[0].impl_of(case)}"
        for case in alike[0].cases
    ]
    ids = {target.device_id for target in alike}
    rows = database.fetch(_COVERED, series=series)
    return {row["device_id"]: row["covered_at"] for row in rows if row["device_id"] in ids}
