"""`report incidents`."""

from typing import Annotated

import fleetbench
from fleetbench.aggregator.render.formats import Format
from fleetbench.cli.options import (
    FormatOption,
    GpuOption,
    LabelOption,
    NodeOption,
    PeerByOption,
    SkuOption,
    StoreOption,
    Text,
    option,
)
from fleetbench.cli.queries import finish


def incidents(
    node: NodeOption = None,
    sku: SkuOption = None,
    gpu: GpuOption = None,
    label: LabelOption = None,
    since: Annotated[
        Text, option("--since", "TIME", "Not those that had closed by then: 30d, or a date.")
    ] = None,
    peer_by: PeerByOption = None,
    store: StoreOption = None,
    format: FormatOption = Format.TABLE,
) -> None:
    """Show each fault, when it opened and how it closed.

    The table adds failures and repair times by SKU, and the GPUs that failed more than once.
    """
    from fleetbench.aggregator.render.incidents import conclusion, report

    found = fleetbench.incidents(
        store, peer_by=peer_by, node=node, sku=sku, gpu=gpu, label=label, since=since
    )
    finish(found.rows, format, report(found), conclusion(found), found.ok)
