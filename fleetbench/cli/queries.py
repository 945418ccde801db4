"""`query`, `runs`, `views` and `compare`."""

import itertools
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

import typer

import fleetbench
from fleetbench.aggregator.render.formats import Format
from fleetbench.aggregator.render.text import Line
from fleetbench.cli.options import FormatOption, StoreOption
from fleetbench.cli.output import FINDING, exit_if_damaged, print_lines, print_rows, print_text

if TYPE_CHECKING:
    from fleetbench.aggregator.rows import Rows


def query(
    sql: Annotated[str, typer.Argument(metavar="SQL", help="In DuckDB's dialect.")],
    store: StoreOption = None,
    format: FormatOption = Format.TABLE,
) -> None:
    """Run one SELECT over the views.

    The views are results, latest_results, runs, coverage, run_coverage, devices, standings,
    findings, regressions, nodes, decisions and incidents.
    """
    _print(fleetbench.query(sql, store), format)


def runs(store: StoreOption = None, format: FormatOption = Format.TABLE) -> None:
    """List the stored runs, oldest first."""
    rows = fleetbench.runs(store)
    if format is Format.TABLE:  # within 100 columns; the id holds the time of the start
        left_out = {"tag", "source", "started_at", "ended_at", "expected", "retired"}
        if not any(row["read"] for row in rows):
            left_out.add("read")
        rows.columns = (*(name for name in rows.columns if name not in left_out), "tag")
    _print(rows, format)


def views(store: StoreOption = None) -> None:
    """Print SQL that makes the views in your own DuckDB."""
    print_text(fleetbench.views(store))


def compare(
    before: Annotated[str, typer.Argument(metavar="BEFORE", help="A run's id or tag.")],
    after: Annotated[str, typer.Argument(metavar="AFTER", help="A run's id or tag, or `latest`.")],
    store: StoreOption = None,
    format: FormatOption = Format.TABLE,
) -> None:
    """Compare two runs on the same devices, as before and after an upgrade."""
    from fleetbench.aggregator.render.compare import conclusion, report

    compared = fleetbench.compare(before, after, store, all_pairs=format is not Format.TABLE)
    lines = report(compared), conclusion(compared)
    finish(compared.pairs, format, *lines, compared.ok)


def conclude(result: "fleetbench.Report", format: Format) -> None:
    """Prints a report, and exits as its findings demand."""
    from fleetbench.aggregator.render.burns import burns
    from fleetbench.aggregator.render.coverage import table
    from fleetbench.aggregator.render.run_summary import findings

    whole = itertools.chain(table(result), burns(result), findings(result))
    finish(result.coverage, format, whole, findings(result), result.ok)


def finish(
    rows: "Rows", format: Format, whole: Iterable[Line], aside: Iterable[Line], ok: bool
) -> None:
    """People get `whole`. Programs get the rows, with `aside` on stderr."""
    if format is Format.TABLE:
        print_lines(whole)
    else:
        print_rows(rows, format, rows.columns)
        print_lines(aside, err=True)
    if not ok:
        raise typer.Exit(FINDING)


def _print(rows: "Rows", format: Format) -> None:
    print_rows(rows, format, rows.columns)
    exit_if_damaged(rows.damaged)
