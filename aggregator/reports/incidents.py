"""The fleet's incidents, and what they add up to."""

from dataclasses import dataclass, field
from datetime import datetime

from fleetbench.aggregator.database import Database
from fleetbench.aggregator.lookup import stored_cards
from fleetbench.aggregator.rows import Rows
from fleetbench.aggregator.store.snapshot import Damage
from fleetbench.schemas.choices import Card, Choices

_CHOSEN = """chosen AS (
    FROM incidents
    WHERE ($ids::TEXT[] IS NULL OR device_id IN (SELECT unnest($ids::TEXT[])))
        AND ($since::TIMESTAMPTZ IS NULL OR coalesce(closed_at >= $since, true))
)"""
_ROWS = f"WITH {_CHOSEN} FROM chosen ORDER BY closed_at NOT NULL, opened_at DESC, device_id, kind"
# To accept or retire a card is no repair.
_BY_SKU = f"""
    WITH {_CHOSEN},
    known AS (
        SELECT sku, count(*) AS devices FROM devices
        WHERE $ids::TEXT[] IS NULL OR device_id IN (SELECT unnest($ids::TEXT[])) GROUP BY sku
    )
    SELECT sku, any_value(devices) AS devices, count(DISTINCT device_id) AS failed_devices,
        count(*) AS incidents, count(*) FILTER (closed_at IS NULL) AS open,
        median(epoch(closed_at - opened_at)) FILTER (closed_by IN ('passed', 'swapped'))
            AS median_repair_s
    FROM chosen LEFT JOIN known USING (sku)
    GROUP BY sku ORDER BY incidents DESC, sku"""
_REPEATS = f"""
    WITH {_CHOSEN}
    SELECT device_id, arg_max(node, opened_at) AS node, count(*) AS incidents,
        list_sort(list(DISTINCT kind)) AS kinds, max(opened_at) AS last_opened_at
    FROM chosen GROUP BY device_id HAVING count(*) > 1 ORDER BY incidents DESC, device_id"""


@dataclass(frozen=True)
class Incidents:
    rows: Rows = field(hash=False)
    """Of the view `incidents`: the open ones, and then the newest first."""
    by_sku: Rows = field(hash=False)
    repeat_offenders: Rows = field(hash=False)

    @property
    def damaged(self) -> tuple[Damage, ...]:
        return self.rows.damaged

    @property
    def ok(self) -> bool:
        return all(row["closed_at"] for row in self.rows) and not self.damaged


def incident_report(database: Database, choices: Choices, since: datetime | None) -> Incidents:
    """`since` leaves out the incidents that had closed by then."""
    ids = list(choices.among(_cards(database)).device_ids) if choices.flags else None
    return Incidents(
        *(database.fetch(sql, ids=ids, since=since) for sql in (_ROWS, _BY_SKU, _REPEATS))
    )


def _cards(database: Database) -> list[Card]:
    """A card may be chosen by where it is now, or by where it was when it failed."""
    past = database.fetch(
        "SELECT node, device_id, [sku] AS skus, NULL AS slot, pci_bus_id, serial FROM incidents"
    )
    return [*stored_cards(database), *(Card(**row) for row in past)]
