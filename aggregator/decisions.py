"""Accepting, retiring and the log of `drain`. Each decision is a new file."""

import getpass
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from fleetbench.aggregator.database import Database
from fleetbench.aggregator.lookup import find_device, find_run
from fleetbench.aggregator.store import parquet
from fleetbench.aggregator.store.files import DECISIONS, Store
from fleetbench.plumbing.errors import InputError, unknown
from fleetbench.schemas.arrow import DECISION_SCHEMA
from fleetbench.schemas.result import SCHEMA_VERSION

_SERIES = "node, device_id, sku, run_id, case_id, impl, kernel_id, source, method_version"
_OF_CASE = "($case IS NULL OR $case IN (case_id, dtype))"
# A device that is gone is retired, not accepted.
_OWN_FINDINGS = f"""
    SELECT kind, {_SERIES}, measured_at, observed AS rate, cause_code, cause FROM open_findings
    WHERE device_id IN (SELECT unnest($ids)) AND kind NOT IN ('fleet', 'missing') AND {_OF_CASE}
    ORDER BY kind_rank(kind), change_pct, device_id, case_id, impl, kind"""
# A member that is slow on its own account is accepted only as far as its cohort moved.
_MOVES = f"""
    SELECT if(is_slower_than_peers, 'history', 'fleet') AS kind, {_SERIES}, measured_at,
        if(is_slower_than_before, level * (1 - coalesce(shared_loss, 0)), observed) AS rate,
        cause_code, cause
    FROM open_findings JOIN (
        SELECT device_id, comparison_key, is_slower_than_before, is_slower_than_peers, level,
            shared_loss
        FROM speed_checks
    ) USING (device_id, comparison_key)
    WHERE open_findings.kind = 'fleet' AND lower(sku) = lower($sku) AND {_OF_CASE}
    ORDER BY device_id, case_id, impl"""


@dataclass(frozen=True)
class Decision:
    id: str
    """What `undo` takes."""
    action: str
    devices: int
    runs: int
    cleared: tuple[Mapping[str, Any], ...] = field(default=(), hash=False)
    """The findings that an `accept` cleared, corruption first."""


def findings_of(
    database: Database, devices: Sequence[str], nodes: Sequence[str], case: str | None
) -> list[pa.Table]:
    if not (ids := _ids(database, devices, nodes)):
        return []
    rows = database.arrow(_OWN_FINDINGS, ids=ids, case=case)
    flagged = set(rows["device_id"].to_pylist())
    named = [find_device(database, name) for name in devices]
    if clean := [name for name in named if name not in flagged] or ([] if flagged else nodes):
        raise InputError(
            f"{clean[0]} has no finding of its own{_in(case)} to accept; "
            "a `fleet` finding is accepted with --sku, and a device that is gone is retired"
        )
    return [rows]


def moves_of(database: Database, sku: str, case: str | None) -> pa.Table:
    rows = database.arrow(_MOVES, sku=sku, case=case)
    if not len(rows):
        skus = database.fetch(
            "SELECT DISTINCT sku FROM device_status WHERE sku NOT NULL ORDER BY 1"
        )
        if sku.lower() not in (row["sku"].lower() for row in skus):
            raise unknown("SKU", sku, (row["sku"] for row in skus))
        raise InputError(f"{sku} has no `fleet` finding{_in(case)} to accept")
    return rows


def devices_to_retire(
    database: Database, devices: Sequence[str], nodes: Sequence[str]
) -> list[pa.Table]:
    if not (ids := _ids(database, devices, nodes)):
        return []
    rows = database.arrow(
        """SELECT 'device' AS kind, node, device_id, sku, source,
               greatest(now(), last_seen_at, if(sku IS NULL, measured_at, NULL)) AS measured_at
           FROM device_status WHERE device_id IN (SELECT unnest($ids)) AND state <> 'retired'""",
        ids=ids,
    )
    if not len(rows):
        raise InputError(f"{[*devices, *nodes][0]} is retired already")
    return [rows]


def run_to_retire(database: Database, name: str) -> pa.Table:
    run_id = find_run(database, name)
    if database.fetch("FROM retired_runs WHERE run_id = $run_id", run_id=run_id):
        raise InputError(f"run {run_id} is retired already")
    return pa.table({"kind": ["run"], "run_id": [run_id]})


def to_undo(database: Database, decision_id: str) -> pa.Table:
    found = database.fetch(
        "SELECT action, in_force FROM decisions WHERE decision_id = $id LIMIT 1", id=decision_id
    )
    if not found or found[0]["action"] == "undo":
        raise InputError(f"there is no decision {decision_id!r}; the view `decisions` lists them")
    if found[0]["action"] not in ("accept", "retire"):
        raise InputError(f"{decision_id} records a step of `drain`; undo that in the scheduler")
    if not found[0]["in_force"]:
        raise InputError(f"decision {decision_id} is undone already")
    return pa.table({"undoes": [decision_id]})


def record(
    store: Store, action: str, subjects: Sequence[pa.Table], reason: str | None, by: str | None
) -> Decision:
    now = datetime.now(UTC)
    decision_id = f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
    same = {
        "schema_version": SCHEMA_VERSION,
        "decision_id": decision_id,
        "decided_at": now,
        "decided_by": by or _user(),
        "action": str(action),
        "reason": reason,
    }
    rows = pa.concat_tables(_complete(table, same) for table in subjects)
    store.check_writable(DECISIONS)
    store.create(f"{DECISIONS}/{decision_id}.parquet", parquet.encode(rows))
    devices = len(rows["device_id"].unique().drop_null())
    cleared = tuple(row for table in subjects if action == "accept" for row in table.to_pylist())
    return Decision(decision_id, action, devices, rows["kind"].to_pylist().count("run"), cleared)


def _complete(rows: pa.Table, same: dict[str, object]) -> pa.Table:
    columns = [
        rows[each.name].cast(each.type)
        if each.name in rows.column_names
        else pa.repeat(pa.scalar(same.get(each.name), each.type), len(rows))
        for each in DECISION_SCHEMA
    ]
    return pa.table(columns, schema=DECISION_SCHEMA)


def _ids(database: Database, devices: Sequence[str], nodes: Sequence[str]) -> list[str]:
    ids = [find_device(database, name) for name in devices]
    for node in nodes:
        rows = database.fetch("SELECT device_id FROM device_status WHERE node = $node", node=node)
        if not rows:
            raise InputError(f"the store knows no node {node!r}; `report nodes` lists them")
        ids += (row["device_id"] for row in rows)
    return ids


def _in(case: str | None) -> str:
    return f" in {case}" if case else ""


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"
