"""`prune`."""

from datetime import UTC, datetime, timedelta

from fleetbench.aggregator import prune as pruning
from fleetbench.aggregator.prune import Pruned
from fleetbench.aggregator.scope import parse_moment
from fleetbench.aggregator.store.files import open_store
from fleetbench.plumbing.errors import InputError
from fleetbench.plumbing.names import Location

_HOW = "give days, such as 90d, or a past date, such as 2026-12-01"


def prune(
    older_than: str | datetime,
    store: Location | None = None,
    *,
    dry_run: bool = False,
    only_health: bool = False,
) -> Pruned:
    """Removes the results from before then that no verdict needs, now or after later runs.

    `only_health` removes just the readings of `--op health` that repeat, and leaves tests whole.
    """
    return pruning.prune(open_store(store), _cut_off(older_than), dry_run, only_health)


def _cut_off(given: str | datetime) -> datetime:
    """What is removed cannot be had back, so `90`, `2026` and `6m` are taken for slips."""
    if str(given).strip().replace(".", "").isdecimal():
        raise InputError(f"older-than {given!r} has no unit; {_HOW}")
    cut_off = parse_moment(given, "older-than")
    if cut_off > datetime.now(UTC) - timedelta(days=1):
        means = f"means {cut_off:%Y-%m-%d %H:%M %Z}, which is not even a day ago"
        raise InputError(f"older-than {str(given)!r} {means}; {_HOW}")
    return cut_off
