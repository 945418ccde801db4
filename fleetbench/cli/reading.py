"""`query`, `runs` and `report`."""

from typing import TYPE_CHECKING, Annotated

import typer

import fleetbench
from fleetbench.aggregator.render.formats import Format
from fleetbench.api import defaults
from fleetbench.cli.options import FormatOption, MaxAgeOption, StoreOption
from fleetbench.cli.output import FINDING, print_lines, print_rows, say

if TYPE_CHECKING:
    from fleetbench.aggregator.database import Rows

report = typer.Typer(help="Report on stored results.")


def query(
    sql: Annotated[str, typer.Argument(metavar="SQL", help="In DuckDB's dialect.")],
    store: StoreOption = None,
    format: FormatOption = Format.TABLE,
) -> None:
    """Run one SELECT over the views.

    The views are results, latest_results, runs, coverage and run_coverage.
    """
    _print(fleetbench.query(sql, store), format)


def runs(store: StoreOption = None, format: FormatOption = Format.TABLE) -> None:
    """List the stored runs, oldest first."""
    rows = fleetbench.runs(store)
    if format is Format.TABLE:  # within 100 columns; the id holds the time of the start
        left_out = ("tag", "source", "started_at", "ended_at", "expected")
        rows.columns = (*(name for name in rows.columns if name not in left_out), "tag")
    _print(rows, format)


@report.command()
def coverage(
    run: Annotated[
        str | None,
        typer.Option("--run", metavar="RUN", help="One run: its id, its tag, or `latest`."),
    ] = None,
    max_age: MaxAgeOption = defaults.MAX_AGE,
    store: StoreOption = None,
    format: FormatOption = Format.TABLE,
) -> None:
    """Show how many GPUs were verified, and their rates, by SKU and case.

    It counts each device's latest result for each case, unless --run is given.
    """
    conclude(fleetbench.coverage(store, run=run, max_age=max_age), format)


def conclude(result: "fleetbench.Report", format: Format) -> None:
    """Prints a report, and exits as its findings demand."""
    from fleetbench.aggregator.render.burns import burns
    from fleetbench.aggregator.render.coverage import table
    from fleetbench.aggregator.render.findings import findings

    if format is Format.TABLE:
        print_lines([*table(result), *burns(result), *findings(result)])
    else:
        print_rows(result.coverage, format, result.coverage.columns)
        print_lines(findings(result), err=True)
    if not result.ok:
        raise typer.Exit(FINDING)


def _print(rows: "Rows", format: Format) -> None:
    print_rows(rows, format, rows.columns)
    for damage in rows.damaged:
        say(f"damaged: {damage}")
    if rows.damaged:
        raise typer.Exit(FINDING)
