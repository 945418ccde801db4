"""`submit` and `run`."""

from collections.abc import Callable
from typing import Any

import typer

import fleetbench
from fleetbench.aggregator.render.formats import Format
from fleetbench.cli.options import (
    AddressOption,
    AllNodesOption,
    ExcludeOption,
    NodeOption,
    with_measuring_options,
)
from fleetbench.cli.output import FINDING, say
from fleetbench.cli.reading import conclude


@with_measuring_options
def submit(
    address: AddressOption = None,
    all_nodes: AllNodesOption = False,
    node: NodeOption = None,
    exclude: ExcludeOption = None,
    **keywords: Any,
) -> None:
    """Verify and time the GPUs of a Ray cluster.

    Choose them with --all-nodes, --node, --exclude, --sku or --gpu.
    """
    where = {"address": address, "all_nodes": all_nodes, "node": node, "exclude": exclude}
    _measure(fleetbench.submit, **where, **keywords)


@with_measuring_options
def run(**keywords: Any) -> None:
    """Verify and time the GPUs of this machine, without Ray."""
    _measure(fleetbench.run, **keywords)


def _measure(measure: Callable[..., "fleetbench.Report"], **keywords: Any) -> None:
    from fleetbench.cli.progress import showing_progress

    format: Format = keywords.pop("format")
    try:
        with showing_progress() as progress:
            result = measure(progress=progress, **keywords)
    except fleetbench.Interrupted as interrupted:
        say("Interrupted. What had arrived is stored, and the rest is pending.")
        conclude(interrupted.report, format)
        raise typer.Exit(FINDING) from None
    say("")
    conclude(result, format)
