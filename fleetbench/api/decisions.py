"""Telling the store what people have decided."""

from collections.abc import Callable

import pyarrow as pa

from fleetbench.aggregator import decisions, incidents
from fleetbench.aggregator.database import Database
from fleetbench.aggregator.decisions import Decision
from fleetbench.aggregator.store.files import open_store
from fleetbench.api.reports import open_database
from fleetbench.notify.progress import Progress
from fleetbench.plumbing.errors import InputError
from fleetbench.plumbing.names import Location, Names, as_names
from fleetbench.schedulers import repeat_drains


def accept(
    device: Names = None,
    *,
    node: Names = None,
    sku: Names = None,
    case: str | None = None,
    reason: str | None = None,
    by: str | None = None,
    peer_by: Names = None,
    store: Location | None = None,
) -> Decision:
    """Takes the open findings of devices or nodes, or the `fleet` findings of SKUs, as normal.

    It also lets a node return that was drained a second time for one GPU.
    """
    devices, nodes, skus = map(as_names, (device, node, sku))
    if not (devices or nodes or skus):
        raise InputError("name what to accept: a device, --node or --sku")
    _check_text(*nodes, *skus, case, reason, by)

    def subjects(database: Database) -> list[pa.Table]:
        drains, other_devices, other_nodes = repeat_drains.to_accept(database, devices, nodes)
        own = decisions.findings_of(database, other_devices, other_nodes, case)
        return [*own, *(decisions.moves_of(database, name, case) for name in skus), *drains]

    return _decide(store, "accept", subjects, reason, by, peer_by)


def retire(
    device: Names = None,
    *,
    node: Names = None,
    run: Names = None,
    reason: str | None = None,
    by: str | None = None,
    store: Location | None = None,
) -> Decision:
    """Stops expecting devices until they answer again, or stops counting runs."""
    devices, nodes, runs = map(as_names, (device, node, run))
    if not (devices or nodes or runs):
        raise InputError("name what to retire: a device, --node or --run")
    _check_text(*nodes, reason, by)

    def subjects(database: Database) -> list[pa.Table]:
        gone = decisions.devices_to_retire(database, devices, nodes)
        return [*gone, *(decisions.run_to_retire(database, name) for name in runs)]

    return _decide(store, "retire", subjects, reason, by)


def undo(
    decision: str,
    *,
    reason: str | None = None,
    by: str | None = None,
    store: Location | None = None,
) -> Decision:
    """Takes back an `accept` or a `retire`, by its id."""
    _check_text(decision, reason, by)
    return _decide(store, "undo", lambda past: [decisions.to_undo(past, decision)], reason, by)


def _decide(
    location: Location | None,
    action: str,
    find_subjects: Callable[[Database], list[pa.Table]],
    reason: str | None,
    by: str | None,
    peer_by: Names = None,
) -> Decision:
    """Logs the incidents that are open before the decision, and those that it ends or reopens."""
    store, warn = open_store(location), Progress().warning
    with open_database(location, peer_by=peer_by) as database:
        subjects = find_subjects(database)
        # Other devices are left to the runs, whose --peer-by may judge them otherwise.
        ids = {row.get("device_id") for table in subjects for row in table.to_pylist()}
        device_ids = None if None in ids else ids
        incidents.log(store, database, warn, device_ids)
    decision = decisions.record(store, action, subjects, reason, by)
    with Database(store, peer_by=as_names(peer_by)) as database:
        incidents.log(store, database, warn, device_ids)
    return decision


def _check_text(*texts: str | None) -> None:
    for text in filter(None, texts):
        if not text.isprintable():
            raise InputError(f"{text!r} holds a character that cannot be printed")
