"""`report incidents`."""

from fleetbench.aggregator.reports.incidents import Incidents, incident_report
from fleetbench.aggregator.scope import parse_since
from fleetbench.api.reports import Moment, open_database
from fleetbench.plumbing.names import Location, Names, as_names
from fleetbench.schemas.choices import Choices


def incidents(
    store: Location | None = None,
    *,
    peer_by: Names = None,
    node: Names = None,
    sku: Names = None,
    gpu: Names = None,
    since: Moment = None,
) -> Incidents:
    """The view `incidents`, with failures and repair times by SKU, and the repeat offenders."""
    choices = Choices(nodes=as_names(node), skus=as_names(sku), gpus=as_names(gpu))
    moment = parse_since(since)
    with open_database(store, peer_by=peer_by) as database:
        return incident_report(database, choices, moment)
