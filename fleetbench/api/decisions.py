"""Telling the store what people have decided."""

from fleetbench.aggregator import decisions
from fleetbench.aggregator.decisions import Decision
from fleetbench.aggregator.store.files import open_store
from fleetbench.api.reports import open_database
from fleetbench.plumbing.errors import InputError
from fleetbench.plumbing.names import Location, Names, as_names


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
    """Takes the open findings of devices or nodes, or the `fleet` findings of SKUs, as normal."""
    devices, nodes, skus = map(as_names, (device, node, sku))
    if not (devices or nodes or skus):
        raise InputError("name what to accept: a device, --node or --sku")
    _check_text(*nodes, *skus, case, reason, by)
    with open_database(store, peer_by=peer_by) as database:
        subjects = decisions.findings_of(database, devices, nodes, case)
        subjects += (decisions.moves_of(database, name, case) for name in skus)
    return decisions.record(open_store(store), "accept", subjects, reason, by)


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
    with open_database(store) as database:
        subjects = decisions.devices_to_retire(database, devices, nodes)
        subjects += (decisions.run_to_retire(database, name) for name in runs)
    return decisions.record(open_store(store), "retire", subjects, reason, by)


def undo(
    decision: str,
    *,
    reason: str | None = None,
    by: str | None = None,
    store: Location | None = None,
) -> Decision:
    """Takes back an `accept` or a `retire`, by its id."""
    _check_text(decision, reason, by)
    with open_database(store) as database:
        subject = decisions.to_undo(database, decision)
    return decisions.record(open_store(store), "undo", [subject], reason, by)


def _check_text(*texts: str | None) -> None:
    for text in filter(None, texts):
        if not text.isprintable():
            raise InputError(f"{text!r} holds a character that cannot be printed")
