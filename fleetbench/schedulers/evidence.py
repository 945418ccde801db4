"""What the store says for and against each node's being in service."""

from dataclasses import dataclass
from typing import Any

from fleetbench.aggregator.database import Database

Row = dict[str, Any]

_GROUNDS = """
    SELECT DISTINCT ON (node) node, device_id, pci_bus_id, sku, run_id, action, cause_code, cause,
        trusted_time(measured_at, run_id) >= now() - max_age() AS is_fresh
    FROM findings
    WHERE severity = 'fail' AND action IN ('replace', 'reset', 'inspect') AND node IS NOT NULL
    ORDER BY is_fresh DESC, rowid"""
# Too little data to judge its speed keeps no node out: a new card may have neither past nor peers.
_OBSTACLES = """
    WITH obstacles AS (
        SELECT node, 1 AS rank, rowid AS place, device_id, cause AS what
        FROM findings WHERE severity = 'fail'
        UNION ALL SELECT node, 2, 0, device_id, concat_ws(': ', status, reason) FROM gaps
        UNION ALL SELECT node, 3, 0, device_id, 'no recent result' FROM device_status
        WHERE state <> 'retired' AND stale
    )
    SELECT DISTINCT ON (node) node, device_id, what FROM obstacles
    ORDER BY rank, place, device_id"""
_PASSES = """
    SELECT device_status.node, max(place_in(sort_key)) FILTER (
        last_rows.status = 'ok' AND last_rows.source = 'fleetbench'
    ) AS place
    FROM device_status JOIN last_rows USING (device)
    WHERE state <> 'retired' AND device_status.node IS NOT NULL
    GROUP BY ALL"""


@dataclass(frozen=True)
class Evidence:
    grounds: list[Row]
    """For each node that should be out, its worst finding. The worst node comes first."""
    obstacles: dict[str, Row]
    """For each node, what keeps it from passing."""
    last_passes: dict[str, int | None]
    """For every node of the fleet, the place of the last run in which it had a verified result."""
    runs: list[str]
    """Oldest first."""

    def has_passed_after(self, node: str, run_id: str) -> bool:
        # Ids begin with their time, which places a run that has since been deleted.
        is_known = run_id in self.runs
        place = self.runs.index(run_id) + 1 if is_known else sum(r < run_id for r in self.runs)
        return (self.last_passes[node] or 0) > place


def gather(database: Database) -> Evidence:
    return Evidence(
        grounds=database.fetch(_GROUNDS),
        obstacles={row["node"]: row for row in database.fetch(_OBSTACLES)},
        last_passes={row["node"]: row["place"] for row in database.fetch(_PASSES)},
        runs=[row["run_id"] for row in database.fetch("FROM run_order ORDER BY place")],
    )
