"""The log of incidents. Findings are computed, so without it a repaired fault would leave no trace.

The view `incidents` also shows what the log lacks. So a command that fails to log, or is not meant
to, loses only a fault that ends before the next one logs.
"""

import secrets
from collections.abc import Callable, Collection
from datetime import UTC, datetime

from fleetbench.aggregator.database import Database
from fleetbench.aggregator.store import parquet
from fleetbench.aggregator.store.files import INCIDENTS, Store
from fleetbench.plumbing.errors import FleetbenchError
from fleetbench.schemas.arrow import INCIDENT_LOG_SCHEMA
from fleetbench.schemas.result import SCHEMA_VERSION

# A damaged file may hide a finding, which has then not ended.
_EVENTS = f"""
    SELECT {SCHEMA_VERSION} AS schema_version, * FROM unlogged_events
    WHERE (event = 'open' OR NOT $is_damaged)
        AND ($device_ids::TEXT[] IS NULL OR device_id IN (SELECT unnest($device_ids::TEXT[])))"""


def has_unseen_gate(database: Database) -> bool:
    return bool(database.fetch("FROM outages WHERE action = 'gate' AND ended_at IS NULL LIMIT 1"))


def log(
    store: Store,
    database: Database,
    warn: Callable[[str], None],
    device_ids: Collection[str] | None = None,
) -> None:
    """Adds what has opened and closed, on these devices or all. A failure is only a warning."""
    ids = None if device_ids is None else list(device_ids)
    events = database.arrow(_EVENTS, is_damaged=bool(database.damaged), device_ids=ids)
    if not len(events):
        return
    rows = events.select(INCIDENT_LOG_SCHEMA.names).cast(INCIDENT_LOG_SCHEMA)
    name = f"{INCIDENTS}/{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}.parquet"
    try:
        store.create(name, parquet.encode(rows))
    except FleetbenchError as error:
        warn(f"the incidents were not logged: {error}")
