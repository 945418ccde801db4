"""`prune`."""

from datetime import datetime

from fleetbench.aggregator import prune as pruning
from fleetbench.aggregator.prune import Pruned
from fleetbench.aggregator.scope import parse_moment
from fleetbench.aggregator.store.files import open_store
from fleetbench.plumbing.names import Location


def prune(
    older_than: str | float | datetime, store: Location | None = None, *, dry_run: bool = False
) -> Pruned:
    """Removes the results from before then that no verdict needs, now or after later runs."""
    return pruning.prune(open_store(store), parse_moment(older_than, "older-than"), dry_run)
