"""`accept`, `retire` and `undo`."""

from typing import Annotated

import typer

import fleetbench
from fleetbench.cli.options import PeerByOption, StoreOption, Text, Texts, option
from fleetbench.cli.output import say
from fleetbench.plumbing.text import plural

Devices = Annotated[
    Texts,
    typer.Argument(metavar="[ID]...", help="A device's id, its start, or its serial."),
]
NodeOption = Annotated[Texts, option("--node", "NAME", "Every device of this node.")]
ReasonOption = Annotated[Text, option("--reason", "TEXT", "Why, for the record.")]
ByOption = Annotated[Text, option("--by", "NAME", "Who decided. Default: your login.")]


def accept(
    device: Devices = None,
    node: NodeOption = None,
    sku: Annotated[Texts, option("--sku", "SKU", "This SKU's `fleet` findings.")] = None,
    case: Annotated[Text, option("--case", "CASE", "Only this case id or type.")] = None,
    reason: ReasonOption = None,
    by: ByOption = None,
    peer_by: PeerByOption = None,
    store: StoreOption = None,
) -> None:
    """Take what a finding shows as normal.

    A further slowdown, or another wrong result, is a new finding.
    """
    from fleetbench.aggregator.render.findings import cleared

    decision = fleetbench.accept(
        device, node=node, sku=sku, case=case, reason=reason, by=by, peer_by=peer_by, store=store
    )
    for line in cleared(decision.cleared):
        say(line.text)
    _confirm(f"Accepted the findings of {plural(decision.devices, 'device')}", decision.id)


def retire(
    device: Devices = None,
    node: NodeOption = None,
    run: Annotated[Texts, option("--run", "RUN", "A run: its id, its tag, or `latest`.")] = None,
    reason: ReasonOption = None,
    by: ByOption = None,
    store: StoreOption = None,
) -> None:
    """Stop expecting a device, or counting a run.

    Nothing is deleted, and a device counts again as soon as it answers.
    """
    decision = fleetbench.retire(device, node=node, run=run, reason=reason, by=by, store=store)
    counts = ((decision.devices, "device"), (decision.runs, "run"))
    _confirm(f"Retired {' and '.join(plural(*count) for count in counts if count[0])}", decision.id)


def undo(
    decision: Annotated[str, typer.Argument(metavar="DECISION", help="Its id.")],
    reason: ReasonOption = None,
    by: ByOption = None,
    store: StoreOption = None,
) -> None:
    """Take back an `accept` or a `retire`."""
    fleetbench.undo(decision, reason=reason, by=by, store=store)
    say(f"Decision {decision} is undone.")


def _confirm(what: str, decision_id: str) -> None:
    say(f"{what}. To take it back: fleetbench undo {decision_id}")
