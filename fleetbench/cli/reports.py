"""The commands under `report`."""

from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

import fleetbench
from fleetbench.aggregator.render.formats import Format
from fleetbench.aggregator.render.text import Line, printable
from fleetbench.cli.options import (
    FormatOption,
    GpuOption,
    LabelOption,
    MaxAgeOption,
    NodeOption,
    PeerByOption,
    SkuOption,
    StoreOption,
    Text,
    Texts,
    flag,
    option,
)
from fleetbench.cli.output import FINDING, exit_if_damaged, print_lines, print_rows, print_text, say
from fleetbench.cli.queries import conclude, finish
from fleetbench.jobs.options import DEFAULT_MAX_AGE, RunOptions
from fleetbench.plumbing.errors import unknown

if TYPE_CHECKING:
    from fleetbench.aggregator.scope import Scope

app = typer.Typer(help="Report on stored results.")


class NodeFormat(StrEnum):
    TABLE = Format.TABLE
    JSON = Format.JSON
    CSV = Format.CSV
    MARKDOWN = Format.MARKDOWN
    NAMES = "names"


class MetricFormat(StrEnum):
    TABLE = Format.TABLE
    JSON = Format.JSON
    CSV = Format.CSV
    MARKDOWN = Format.MARKDOWN
    NAMES = "names"
    PROMETHEUS = "prometheus"


class SheetFormat(StrEnum):
    TABLE = Format.TABLE
    JSON = Format.JSON
    CSV = Format.CSV
    MARKDOWN = Format.MARKDOWN
    HTML = "html"


def _format(choices: str) -> Any:
    help = f"table (the default), json, csv, markdown, {choices}."
    return option("--format", "FORMAT", help, case_sensitive=False)


def _since(what: str) -> Any:
    return option("--since", "TIME", f"{what} since then: 7d, or a date such as 2026-12-01.")


NodeFormatOption = Annotated[NodeFormat, _format("or names for the nodes alone")]
MetricFormatOption = Annotated[MetricFormat, _format("names for the nodes alone, or prometheus")]
RunOption = Annotated[
    Text, option("--run", "RUN", "As it stood after this run: its id, its tag, or `latest`.")
]
SinceOption = Annotated[Text, _since("Only what has been measured")]
BeganOption = Annotated[Text, _since("Only the findings that began")]


@app.command()
def findings(
    node: NodeOption = None,
    sku: SkuOption = None,
    gpu: GpuOption = None,
    label: LabelOption = None,
    run: RunOption = None,
    since: BeganOption = None,
    max_age: MaxAgeOption = DEFAULT_MAX_AGE,
    peer_by: PeerByOption = None,
    store: StoreOption = None,
    format: NodeFormatOption = NodeFormat.TABLE,
) -> None:
    """Show what is wrong with each device, and what to do, worst first."""
    from fleetbench.aggregator.render.findings import conclusion, report

    judged = fleetbench.findings(
        store,
        max_age=max_age,
        peer_by=peer_by,
        node=node,
        sku=sku,
        gpu=gpu,
        label=label,
        run=run,
        since=since,
    )
    if format is NodeFormat.NAMES:
        print_names(failing_nodes(judged.findings), conclusion(judged), judged.ok)
    else:
        finish(judged.rows, Format(format), report(judged), conclusion(judged), judged.ok)


@app.command()
def coverage(
    node: NodeOption = None,
    sku: SkuOption = None,
    gpu: GpuOption = None,
    label: LabelOption = None,
    run: RunOption = None,
    since: SinceOption = None,
    max_age: MaxAgeOption = DEFAULT_MAX_AGE,
    store: StoreOption = None,
    format: MetricFormatOption = MetricFormat.TABLE,
) -> None:
    """Show how many GPUs were verified, and their rates, by SKU and case.

    It counts each device's latest result for each case, unless --run is given.
    """
    from fleetbench.aggregator.render.run_summary import findings
    from fleetbench.api.reports import of_nodes

    if format is MetricFormat.PROMETHEUS:
        _print_metrics(
            "coverage", store, max_age, None, of_nodes(node, sku, gpu, label, run, since)
        )
        return
    covered = fleetbench.coverage(
        store, max_age=max_age, node=node, sku=sku, gpu=gpu, label=label, run=run, since=since
    )
    if format is MetricFormat.NAMES:
        names = [device.node for finding in covered.findings for device in finding.devices]
        names += failing_nodes(covered.device_findings)
        print_names(names, findings(covered), covered.ok)
    else:
        conclude(covered, Format(format))


@app.command()
def regressions(
    node: NodeOption = None,
    sku: SkuOption = None,
    gpu: GpuOption = None,
    label: LabelOption = None,
    run: RunOption = None,
    since: BeganOption = None,
    peer_by: PeerByOption = None,
    store: StoreOption = None,
    format: MetricFormatOption = MetricFormat.TABLE,
) -> None:
    """Show which devices are wrong or slow, and why, worst first."""
    from fleetbench.aggregator.render.regressions import conclusion, report
    from fleetbench.api.reports import of_nodes

    if format is MetricFormat.PROMETHEUS:
        scope = of_nodes(node, sku, gpu, label, run, since)
        _print_metrics("regressions", store, DEFAULT_MAX_AGE, peer_by, scope)
        return
    judged = fleetbench.regressions(
        store, peer_by=peer_by, node=node, sku=sku, gpu=gpu, label=label, run=run, since=since
    )
    if format is MetricFormat.NAMES:
        names = (name for row in judged.rows for name in row["nodes"] or [row["node"]])
        print_names(names, conclusion(judged), judged.ok)
    else:
        finish(judged.rows, Format(format), report(judged), conclusion(judged), judged.ok)


@app.command()
def nodes(
    verdict: Annotated[
        Texts, option("--verdict", "VERDICT", "Only pass, fail or incomplete. Repeatable.")
    ] = None,
    node: NodeOption = None,
    sku: SkuOption = None,
    gpu: GpuOption = None,
    label: LabelOption = None,
    run: RunOption = None,
    since: SinceOption = None,
    max_age: MaxAgeOption = DEFAULT_MAX_AGE,
    peer_by: PeerByOption = None,
    store: StoreOption = None,
    format: NodeFormatOption = NodeFormat.TABLE,
) -> None:
    """Show each node as pass, fail or incomplete, with the reason."""
    from fleetbench.aggregator.render import regressions as render

    scope: dict[str, Any] = {
        "node": node,
        "sku": sku,
        "gpu": gpu,
        "label": label,
        "run": run,
        "since": since,
    }
    judged = fleetbench.nodes(store, max_age=max_age, peer_by=peer_by, verdict=verdict, **scope)
    conclusion = render.node_conclusion(judged)
    if format is NodeFormat.NAMES:
        print_names((row["node"] for row in judged.rows), conclusion, judged.ok)
    else:
        finish(judged.rows, Format(format), render.nodes(judged), conclusion, judged.ok)


@app.command()
def skus(
    show: Annotated[
        str, option("--show", "FIGURE", "rate (the default), time, bandwidth or per-watt.")
    ] = "rate",
    node: NodeOption = None,
    sku: SkuOption = None,
    gpu: GpuOption = None,
    label: LabelOption = None,
    run: RunOption = None,
    since: SinceOption = None,
    skus: Annotated[Text, flag(RunOptions.skus)] = None,
    store: StoreOption = None,
    format: FormatOption = Format.TABLE,
) -> None:
    """Show SKUs side by side on the same cases.

    A table or Markdown shows one figure. JSON and CSV have all, in a row for each case and SKU.
    """
    from fleetbench.aggregator.render.skus import FIGURES, table

    if show not in FIGURES:
        raise unknown("figure", show, FIGURES)
    rows = fleetbench.skus(
        store, node=node, sku=sku, gpu=gpu, label=label, run=run, since=since, skus=skus
    )
    if format in (Format.TABLE, Format.MARKDOWN):
        print_lines(table(rows, show, format))
    else:
        print_rows(rows, format, rows.columns)
    exit_if_damaged(rows.damaged, is_finding=not rows)


@app.command()
def acceptance(
    run: Annotated[str, option("--run", "RUN", "The delivery's: its id, its tag, or `latest`.")],
    expect: Annotated[
        Text, option("--expect", "FILE", "What was ordered. Default: the file that the run had.")
    ] = None,
    node: NodeOption = None,
    sku: SkuOption = None,
    gpu: GpuOption = None,
    label: LabelOption = None,
    peer_by: PeerByOption = None,
    store: StoreOption = None,
    format: Annotated[SheetFormat, _format("or html for a page to print")] = SheetFormat.TABLE,
) -> None:
    """Show the sheet for a delivery: each GPU, its rates beside their limits, and its verdict."""
    from fleetbench.aggregator.render import acceptance as render

    sheet = fleetbench.acceptance(
        run, store, expect=expect, node=node, sku=sku, gpu=gpu, label=label, peer_by=peer_by
    )
    if format is SheetFormat.HTML:
        print_text(render.page(sheet).encode("ascii", "xmlcharrefreplace").decode())
    elif format in (SheetFormat.JSON, SheetFormat.CSV):
        print_rows(render.rows(sheet), Format(format), render.COLUMNS)
        say(render.conclusion(sheet))
    else:
        print_lines((render.text if format is SheetFormat.TABLE else render.markdown)(sheet))
    if not sheet.ok:
        raise typer.Exit(FINDING)


@app.command()
def device(
    name: Annotated[
        str, typer.Argument(metavar="ID", help="Its id, its start, its serial, or NODE/INDEX.")
    ],
    run: RunOption = None,
    since: Annotated[Text, _since("Show all its history")] = None,
    peer_by: PeerByOption = None,
    store: StoreOption = None,
    format: FormatOption = Format.TABLE,
) -> None:
    """Show the evidence on one device, as a vendor wants it for a return.

    Markdown gives the same page, and JSON or CSV the rows of its history.
    """
    from fleetbench.aggregator.render.device import markdown, text
    from fleetbench.aggregator.render.findings import damage

    found = fleetbench.device(name, store, peer_by=peer_by, run=run, since=since)
    if format is Format.MARKDOWN:
        finish(found.history, Format.TABLE, markdown(found), (), found.ok)
    else:
        finish(found.history, format, text(found), damage(found.damaged), found.ok)


@app.command()
def html(
    out: Annotated[str, option("--out", "FILE", "Where to write the page.")],
    node: NodeOption = None,
    sku: SkuOption = None,
    gpu: GpuOption = None,
    label: LabelOption = None,
    run: RunOption = None,
    since: SinceOption = None,
    max_age: MaxAgeOption = DEFAULT_MAX_AGE,
    peer_by: PeerByOption = None,
    store: StoreOption = None,
) -> None:
    """Write the state of the fleet as one web page, which works offline.

    The page is written whatever it finds, and a finding gives exit code 1.
    """
    from fleetbench.api.reports import html_page, of_nodes
    from fleetbench.notify import report_files

    report_files.check_target(out)
    page = html_page(store, max_age, peer_by, of_nodes(node, sku, gpu, label, run, since))
    report_files.write_whole(out, page.text.encode())
    say(f"Wrote {out}. {page.verdict.headline}.")
    exit_if_damaged(page.damaged, page.verdict.is_finding)


@app.command()
def metrics(
    out: Annotated[str, option("--out", "FILE", "Where to write the metrics.")],
    node: NodeOption = None,
    sku: SkuOption = None,
    gpu: GpuOption = None,
    label: LabelOption = None,
    max_age: MaxAgeOption = DEFAULT_MAX_AGE,
    peer_by: PeerByOption = None,
    store: StoreOption = None,
) -> None:
    """Write the file for Prometheus that `submit --prometheus` refreshes, with no run."""
    from fleetbench.aggregator.render.prometheus import REPORTS
    from fleetbench.api.reports import metrics_of, of_nodes
    from fleetbench.notify import report_files

    report_files.check_target(out)
    text, found = metrics_of(
        REPORTS, store, max_age, peer_by, of_nodes(node, sku, gpu, label, None, None)
    )
    report_files.write_whole(out, text.encode())
    say(f"Wrote {out}.")
    exit_if_damaged(found.damaged, not found.ok)


def _print_metrics(what: str, store: Text, max_age: str, peer_by: Texts, scope: "Scope") -> None:
    from fleetbench.api.reports import metrics_of

    text, found = metrics_of([what], store, max_age, peer_by, scope)
    print_text(text)
    exit_if_damaged(found.damaged, not found.ok)


def failing_nodes(found: Sequence[Mapping[str, Any]]) -> list[Text]:
    return [row["node"] for row in found if row["severity"] == "fail"]


def print_names(names: Iterable[Text], aside: Iterable[Line], ok: bool) -> None:
    if lines := [Line(printable(name)) for name in dict.fromkeys(names) if name]:
        print_lines(lines)
    print_lines(aside, err=True)
    if not ok:
        raise typer.Exit(FINDING)
