"""`submit`, `run` and `schedule`."""

import contextlib
from collections.abc import Callable
from typing import Annotated, Any

import typer

import fleetbench
from fleetbench.aggregator.render.formats import Format
from fleetbench.cli.options import FormatOption, Text, option
from fleetbench.cli.output import FINDING, print_lines, print_rows, say
from fleetbench.cli.queries import conclude
from fleetbench.plumbing.errors import RunError

DryRunOption = Annotated[
    bool, option("--dry-run", None, "Show the plan and its duration, and write nothing.")
]
_WITH_NO_GPU = """
To test GPUs, try:
  fleetbench gate                                    on a GPU machine: is it fit for a job?
  fleetbench submit --all-nodes --address HOST:PORT  every GPU of a Ray cluster
  fleetbench doctor                                  if this machine should have shown one"""


def submit(
    dry_run: DryRunOption = False, format: FormatOption = Format.TABLE, **keywords: Any
) -> None:
    """Verify and time the GPUs of a Ray cluster.

    Choose them with --all-nodes, --node, --label, --exclude, --sku, --gpu or --suspects.
    """
    _measure(fleetbench.submit, dry_run, format, keywords)


def run(
    dry_run: DryRunOption = False, format: FormatOption = Format.TABLE, **keywords: Any
) -> None:
    """Verify and time the GPUs of this machine, without Ray."""
    _measure(fleetbench.run, dry_run, format, keywords)


def schedule(
    cron: Annotated[str, option("--cron", "EXPR", "When, such as '0 2 * * *' for 02:00 daily.")],
    timezone: Annotated[
        Text, option("--timezone", "ZONE", "Such as Europe/Berlin. Default: this machine's.")
    ] = None,
    dry_run: Annotated[
        bool, option("--dry-run", None, "Check the options, show the next times, and exit.")
    ] = False,
    format: FormatOption = Format.TABLE,
    **keywords: Any,
) -> None:
    """Run `submit` on a cron schedule, until SIGTERM or Ctrl-C."""
    from fleetbench.aggregator.render.text import Line
    from fleetbench.api.schedule import show
    from fleetbench.cli.progress import PlainLines

    class Reporting(PlainLines):
        def finished(self, report: "fleetbench.Report") -> None:
            with contextlib.suppress(typer.Exit):  # a finding does not end a schedule
                _conclude(report, format)

    progress = Reporting()
    try:
        times = fleetbench.schedule(
            cron, timezone=timezone, dry_run=dry_run, progress=progress, **keywords
        )
    except KeyboardInterrupt as stop:
        if isinstance(stop, fleetbench.Interrupted):
            progress.finished(stop.report)
        say("The schedule has stopped.")
        return
    if format is Format.TABLE:
        print_lines(Line(show(moment)) for moment in times)
    else:
        print_rows([{"time": moment.isoformat()} for moment in times], format)


def _measure(measure: Callable[..., Any], dry_run: bool, format: Format, keywords: Any) -> None:
    from fleetbench.cli.preview import print_preview
    from fleetbench.cli.progress import showing_progress

    try:
        with showing_progress() as progress:
            result = measure(dry_run=dry_run, progress=progress, **keywords)
    except fleetbench.Interrupted as interrupted:
        _conclude(interrupted.report, format)
        raise typer.Exit(FINDING) from None
    if dry_run:
        say("")
        print_preview(result, format)
    else:
        _conclude_and_exit(result, format)
        if not keywords.get("backend") and any(sku.is_cpu for sku in result.skus.values()):
            for line in _WITH_NO_GPU.splitlines():
                say(line)


def _conclude_and_exit(result: "fleetbench.Report", format: Format) -> None:
    try:
        _conclude(result, format)
    finally:
        if result.drain_error:  # the progress has shown it
            raise typer.Exit(RunError.exit_code)


def _conclude(result: "fleetbench.Report", format: Format) -> None:
    if result.run_id is None and not result.nothing_measured:  # nothing was due, as has been said
        print_rows([], format)
    else:
        say("")
        conclude(result, format)
