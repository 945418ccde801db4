"""`prune`."""

from typing import Annotated

import fleetbench
from fleetbench.cli.options import StoreOption, option
from fleetbench.cli.output import print_text
from fleetbench.plumbing.text import format_bytes, plural


def prune(
    older_than: Annotated[
        str, option("--older-than", "TIME", "Such as 90d, or a date. At least a day ago.")
    ],
    only_health: Annotated[
        bool, option("--only-health", None, "Only the readings of `--op health` that repeat.")
    ] = False,
    dry_run: Annotated[bool, option("--dry-run", None, "Count, and change nothing.")] = False,
    store: StoreOption = None,
) -> None:
    """Remove old results that no verdict needs.

    Baselines, open findings and decisions keep theirs. It is safe beside a run or a report.
    """
    pruned = fleetbench.prune(older_than, store, dry_run=dry_run, only_health=only_health)
    print_text(
        f"{'Would remove' if dry_run else 'Removed'} {plural(pruned.removed, 'result')} from "
        f"{plural(pruned.files, 'file')}, {format_bytes(max(0, pruned.freed_bytes))}. "
        f"{pruned.kept:,} stay. The cut-off is {pruned.before:%Y-%m-%d %H:%M %Z}."
    )
