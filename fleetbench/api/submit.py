"""`submit` and `run`."""

from typing import Any, Literal, overload

from fleetbench.aggregator.reports.coverage import Report
from fleetbench.jobs.job import Job
from fleetbench.jobs.options import RunOptions, document_keywords
from fleetbench.jobs.preview import Preview
from fleetbench.notify.notifier import Notifier
from fleetbench.notify.progress import Progress
from fleetbench.notify.webhook import find_webhook
from fleetbench.plumbing.errors import describe
from fleetbench.plumbing.names import Location


@overload
def submit(suite: Location | None = ..., *, dry_run: Literal[False] = ..., **_: Any) -> Report: ...
@overload
def submit(suite: Location | None = ..., *, dry_run: Literal[True], **_: Any) -> Preview: ...
@document_keywords(is_cluster=True)
def submit(
    suite: Location | None = None,
    *,
    dry_run: bool = False,
    progress: Progress | None = None,
    **keywords: Any,
) -> Report | Preview:
    """Measures the chosen GPUs of a Ray cluster, stores the results, and reports on them."""
    return _measure(RunOptions({"suite": suite, **keywords}, is_cluster=True), dry_run, progress)


@overload
def run(suite: Location | None = ..., *, dry_run: Literal[False] = ..., **_: Any) -> Report: ...
@overload
def run(suite: Location | None = ..., *, dry_run: Literal[True], **_: Any) -> Preview: ...
@document_keywords(is_cluster=False)
def run(
    suite: Location | None = None,
    *,
    dry_run: bool = False,
    progress: Progress | None = None,
    **keywords: Any,
) -> Report | Preview:
    """Like `submit`, but on this machine only, and without Ray."""
    return _measure(RunOptions({"suite": suite, **keywords}, is_cluster=False), dry_run, progress)


def _measure(options: RunOptions, dry_run: bool, progress: Progress | None) -> Report | Preview:
    notifier = Notifier(progress or Progress(), find_webhook(options.webhook))
    if dry_run:
        return Job(options, notifier).preview()
    try:
        return Job(options, notifier).run()
    except Exception as error:
        notifier.post_failure(describe(error))
        raise
