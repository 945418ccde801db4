"""`import`."""

from dataclasses import replace
from typing import Annotated, Any

import typer

import fleetbench
from fleetbench.aggregator.render.formats import Format
from fleetbench.cli.options import FormatOption
from fleetbench.cli.output import exit_if_damaged, print_rows, say
from fleetbench.jobs.options import Group, RunOptions, plain
from fleetbench.plumbing.text import plural

_COLUMNS = ("file", "rows", "added", "known", "not_ok", "runs", "devices")
OPTIONS = (
    plain("sku", "NAME", "The GPUs' SKU, where a file has none."),
    plain("measured_at", "TIME", "When, where a file does not say. UTC by default."),
    plain("node", "NAME", "The node, where a file has none."),
    plain("device", "ID", "The GPU's UUID or index, where a file has none."),
    plain("shape", "MxNxK", "Where a file has none. For gemm-flops on NVIDIA, 16384 cubed."),
    plain("tag", "TEXT", "A name for the imported runs."),
    plain("decimal", "MARK", "point or comma, if 1,234 could be either."),
    plain("date_order", "ORDER", "dmy or mdy, if 01/02/2025 could be either."),
    *(replace(each, group=Group.OTHER) for each in (RunOptions.skus, RunOptions.store)),
)


def import_(
    files: Annotated[
        list[str],
        typer.Argument(metavar="FILE...", help="Each is told by its content."),
    ],
    format: FormatOption = Format.TABLE,
    **keywords: Any,
) -> None:
    """Add results from nccl-tests, nvbandwidth, SuperBench, CUTLASS, hipblaslt-bench or CSV.

    Results that the store has already are skipped, and after an error nothing is stored. One import
    takes at most 512 MiB and 2,000,000 results.
    """
    imported = fleetbench.import_results(files, **keywords)
    print_rows(
        [{name: getattr(file, name) for name in _COLUMNS} for file in imported.files], format
    )
    for file in imported.files:
        for note in file.notes:
            say(f"{file.file}: {note}" if len(files) > 1 else f"note: {note}")
    if imported.stored_as:
        say(f"Stored {plural(imported.added, 'result')}. Next: fleetbench report findings")
    else:
        say("Nothing is new: the store has all of these results.")
    exit_if_damaged(imported.damaged)
