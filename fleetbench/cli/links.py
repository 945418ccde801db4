"""`report links`."""

import fleetbench
from fleetbench.aggregator.render.formats import Format
from fleetbench.cli.options import (
    GpuOption,
    LabelOption,
    NodeOption,
    PeerByOption,
    SkuOption,
    StoreOption,
)
from fleetbench.cli.queries import finish
from fleetbench.cli.reports import (
    NodeFormat,
    NodeFormatOption,
    RunOption,
    SinceOption,
    failing_nodes,
    print_names,
)


def links(
    node: NodeOption = None,
    sku: SkuOption = None,
    gpu: GpuOption = None,
    label: LabelOption = None,
    run: RunOption = None,
    since: SinceOption = None,
    peer_by: PeerByOption = None,
    store: StoreOption = None,
    format: NodeFormatOption = NodeFormat.TABLE,
) -> None:
    """Show the paths between each node's GPUs, and the pairs of nodes, with the bad ones marked."""
    from fleetbench.aggregator.render.links import conclusion, report

    found = fleetbench.links(
        store, peer_by=peer_by, node=node, sku=sku, gpu=gpu, label=label, run=run, since=since
    )
    if format is NodeFormat.NAMES:
        print_names(failing_nodes(found.findings), conclusion(found), found.ok)
    else:
        finish(found.rows, Format(format), report(found), conclusion(found), found.ok)
