"""`report links`."""

from fleetbench.aggregator.reports.links import Links, link_report
from fleetbench.aggregator.scope import narrow
from fleetbench.api.reports import Moment, of_nodes, open_database
from fleetbench.plumbing.names import Location, Names


def links(
    store: Location | None = None,
    *,
    peer_by: Names = None,
    node: Names = None,
    sku: Names = None,
    gpu: Names = None,
    label: Names = None,
    run: str | None = None,
    since: Moment = None,
) -> Links:
    """Each path between GPUs, node and pair of nodes as last tried, and the findings on links."""
    scope = of_nodes(node, sku, gpu, label, run, since)
    with open_database(store, peer_by=peer_by) as database:
        return link_report(narrow(database, scope))
