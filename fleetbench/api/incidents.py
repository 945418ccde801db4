"""`report incidents`."""

from fleetbench.aggregator.reports.incidents import Incidents, incident_report
from fleetbench.aggregator.scope import parse_since
from fleetbench.api.reports import Moment, choices_of, open_database
from fleetbench.plumbing.names import Location, Names


def incidents(
    store: Location | None = None,
    *,
    peer_by: Names = None,
    node: Names = None,
    sku: Names = None,
    gpu: Names = None,
    label: Names = None,
    since: Moment = None,
) -> Incidents:
    """The view `incidents`, with failures and repair times by SKU, and the repeat offenders."""
    choices = choices_of(node, sku, gpu, label)
    moment = parse_since(since)
    with open_database(store, peer_by=peer_by) as database:
        return incident_report(database, choices, moment)
