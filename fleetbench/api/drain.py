"""`drain`."""

from fleetbench.aggregator import incidents
from fleetbench.aggregator.store.files import open_store
from fleetbench.api.reports import open_database
from fleetbench.jobs.options import DEFAULT_MAX_AGE, DEFAULT_MAX_DRAINED
from fleetbench.notify.notifier import Notifier
from fleetbench.notify.progress import Progress
from fleetbench.notify.webhook import find_webhook
from fleetbench.plumbing.errors import RunError, describe
from fleetbench.plumbing.names import Location, Names
from fleetbench.schedulers import scheduler_named
from fleetbench.schedulers.drainer import Drainer
from fleetbench.schedulers.steps import Drained
from fleetbench.schemas.share import parse_share


def drain(
    via: str,
    *,
    max_drained: str | int = DEFAULT_MAX_DRAINED,
    dry_run: bool = False,
    max_age: str | float = DEFAULT_MAX_AGE,
    peer_by: Names = None,
    store: Location | None = None,
    webhook: str | None = None,
    progress: Progress | None = None,
) -> Drained:
    """Takes failing nodes out of "slurm" or "kubernetes", and returns those that are repaired.

    A scheduler that cannot list its nodes raises RunError. A step that it refuses is `failed`.
    """
    most, scheduler = parse_share(max_drained, "max-drained"), scheduler_named(via)
    notifier = Notifier(progress or Progress(), None if dry_run else find_webhook(webhook))
    with open_database(store, max_age, peer_by) as database:
        if not dry_run:
            incidents.log(open_store(store), database, notifier.progress.warning)
        try:
            drained = Drainer(scheduler, open_store(store), database, dry_run).drain(most)
        except RunError as error:
            notifier.post_draining([], describe(error))
            raise
    notifier.post_draining(drained.news(), drained.failure)
    return drained
