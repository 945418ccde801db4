"""`schedule`: a loop over `submit`."""

import time
from datetime import UTC, datetime
from typing import Any

from fleetbench.agent.cluster import address
from fleetbench.api.submit import submit
from fleetbench.jobs.cron import Cron, parse_cron
from fleetbench.jobs.job import Job
from fleetbench.jobs.options import RunOptions
from fleetbench.notify.notifier import Notifier
from fleetbench.notify.progress import Progress
from fleetbench.notify.webhook import find_webhook
from fleetbench.plumbing.errors import InputError, describe
from fleetbench.plumbing.names import Location

_TIMES_SHOWN = 5
_LONGEST_SLEEP_S = 30.0  # a sleep sees neither a suspended machine nor a clock that was set


def schedule(
    cron: str,
    suite: Location | None = None,
    *,
    timezone: str | None = None,
    dry_run: bool = False,
    progress: Progress | None = None,
    **keywords: Any,
) -> list[datetime]:
    """Calls `submit` at each time of `cron`, until KeyboardInterrupt, which it passes on.

    It takes the keywords of `submit`, except `resume`. `progress.finished` gets each report, and
    `progress.warning` each failure. With `dry_run`, it checks its input and returns the next times.
    """
    progress = progress or Progress()
    options = RunOptions({"suite": suite, **keywords}, is_cluster=True)
    if options.resume is not None:
        raise InputError("a schedule starts new runs; finish an old one with `submit --resume`")
    when = parse_cron(cron, timezone)
    # Refuse bad input now, rather than at the first scheduled time.
    address.check(options.address)
    Job(options, Notifier(progress, find_webhook(options.webhook)))
    times = when.upcoming(_now(), _TIMES_SHOWN)
    if dry_run:
        return times
    progress.message(f"The next runs, in {when.zone}:")
    for moment in times:
        progress.message(f"  {show(moment)}")
    due = times[0].astimezone(UTC)
    while True:
        while (left_s := (due - _now()).total_seconds()) > 0:
            time.sleep(min(left_s, _LONGEST_SLEEP_S))
        try:
            progress.finished(submit(progress=progress, **options.given))
        except Exception as error:
            progress.warning(f"the run failed: {describe(error)}")
        due = _next(when, due, progress)


def show(moment: datetime) -> str:
    return f"{moment:%a %Y-%m-%d %H:%M}{f':{moment:%S}' if moment.second else ''} {moment:%Z}"


def _next(when: Cron, last: datetime, progress: Progress) -> datetime:
    """Times that have passed are not made up for. None is used twice, if the clock was set back."""
    following, due = when.after(last), when.after(max(last, _now()))
    if following < due:
        missed = show(following.astimezone(when.zone))
        progress.message(f"The run lasted beyond {missed}; times that have passed are skipped.")
    progress.message(f"Next run: {show(due.astimezone(when.zone))}.")
    return due


def _now() -> datetime:
    return datetime.now(UTC)
