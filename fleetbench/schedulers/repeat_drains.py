"""`accept` of a second drain for one GPU, which by then may have no finding left to accept."""

from collections.abc import Sequence

import pyarrow as pa

from fleetbench.aggregator.database import Database
from fleetbench.aggregator.lookup import find_device

_AWAITING = """
    SELECT DISTINCT 'drain' AS kind, node, device_id, NULL::TEXT AS case_id, NULL::TEXT AS impl,
        'drained_again' AS cause_code, 'its node was drained for it again within 30 days' AS cause
    FROM repeat_drains
    WHERE device_id IN (SELECT unnest($ids::TEXT[])) OR node IN (SELECT unnest($nodes::TEXT[]))
    ORDER BY node, device_id"""
_FLAGGED = "SELECT node, device_id FROM findings WHERE kind NOT IN ('fleet', 'missing')"


def to_accept(
    database: Database, devices: Sequence[str], nodes: Sequence[str]
) -> tuple[list[pa.Table], Sequence[str], Sequence[str]]:
    """The drains that await it, then the devices and nodes that have more to accept."""
    ids = [find_device(database, name) for name in devices]
    awaiting = database.arrow(_AWAITING, ids=ids, nodes=list(nodes))
    if not len(awaiting):
        return [], devices, nodes
    flagged = {name for row in database.fetch(_FLAGGED) for name in row.values()}
    settled = {*awaiting["node"].to_pylist(), *awaiting["device_id"].to_pylist()} - flagged
    return [awaiting], [i for i in ids if i not in settled], [n for n in nodes if n not in settled]
