"""`doctor`."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import typer

import fleetbench
from fleetbench.aggregator.render.formats import Format
from fleetbench.aggregator.render.text import Line, Tone, wrap
from fleetbench.cli.options import FormatOption
from fleetbench.cli.output import FINDING, print_lines, print_rows
from fleetbench.plumbing.text import abridge, format_bytes, plural
from fleetbench.schemas.result import Status

if TYPE_CHECKING:
    from fleetbench.schemas.plan import Target

_MOST_NODES = 8
OPTIONS = ("address", "all_nodes", "node", "exclude", "wheels", "backend", "skus")


def doctor(format: FormatOption = Format.TABLE, **keywords: Any) -> None:
    """Show what nodes have and lack, with a cure for each fault.

    It examines this machine, or a cluster if given --address or a choice of nodes. It puts no load
    on any GPU.
    """
    from fleetbench.cli.progress import PlainLines

    found = fleetbench.doctor(progress=PlainLines(), **keywords)
    if format is Format.TABLE:
        print_lines([*_ready(found), *_faults(found), *_advice(found), *_verdict(found)])
    else:
        print_rows(found.rows, format)
    if not found.ok:
        raise typer.Exit(FINDING)


def _ready(found: "fleetbench.Diagnosis") -> Iterator[Line]:
    alike: dict[str, list[Target]] = {}
    for target in found.targets:
        if not target.device.fault:
            alike.setdefault(_describe(target), []).append(target)
    if not alike:
        return
    yield Line("Ready", Tone.HEADING)
    for description, targets in sorted(alike.items()):
        yield from wrap(f"{len(targets):,} x {description}", indent=2, hang=2)
        nodes = list(dict.fromkeys(target.node.name for target in targets))
        yield from wrap(f"on {abridge(nodes, _MOST_NODES)}", Tone.QUIET, indent=6, hang=2)
        sku, device = targets[0].sku, targets[0].device
        if sku and not sku.peaks and not device.is_cpu:
            note = "its peak rates are not in the catalogue; add them with --skus FILE"
            yield from wrap(note, Tone.QUIET, indent=6)
    yield Line()


def _faults(found: "fleetbench.Diagnosis") -> Iterator[Line]:
    if not found.faults:
        return
    yield Line("Not ready", Tone.HEADING)
    for fault, targets in found.faults.items():
        tone = Tone.PLAIN if fault.status is Status.UNSUPPORTED else Tone.BAD
        yield from wrap(f"{fault.status}: {fault.cause}", tone, indent=2, hang=2)
        yield from wrap(f"on {abridge(_places(targets), _MOST_NODES)}", indent=6, hang=2)
        yield from wrap(f"cure: {fault.cure}", indent=6, hang=2)
    yield Line()


def _advice(found: "fleetbench.Diagnosis") -> Iterator[Line]:
    for advice in found.advice:
        yield from wrap(f"Note: {advice}", hang=2)
        yield Line()


def _verdict(found: "fleetbench.Diagnosis") -> list[Line]:
    from fleetbench.jobs.fleet import no_gpu

    if not found.targets:
        return wrap(f"Not ready: {no_gpu(found.nodes)}.", Tone.BAD, hang=2)
    ready = sum(not target.device.fault for target in found.targets)
    nodes = plural(len({target.node.name for target in found.targets}), "node")
    text = f"Ready: {ready:,} of {plural(len(found.targets), 'device')} on {nodes}."
    return [Line(text, Tone.GOOD if found.ok else Tone.BAD)]


def _describe(target: "Target") -> str:
    device = target.device
    facts = (
        target.sku.name if target.sku else "unnamed device",
        device.arch,
        format_bytes(device.memory_bytes) if device.memory_bytes else None,
        f"driver {device.driver_version}" if device.driver_version else None,
        f"back end {device.backend}",
    )
    return ", ".join(filter(None, facts))


def _places(targets: Sequence["Target"]) -> list[str]:
    """Each node, with the cards meant unless that is all of them."""
    by_node: dict[str, list[Target]] = {}
    for target in targets:
        by_node.setdefault(target.node.name, []).append(target)
    places = []
    for name, found in by_node.items():
        cards = ", ".join(target.device.pci_bus_id or target.device_id for target in found)
        places.append(name if len(found) >= len(found[0].node.devices) else f"{name} ({cards})")
    return places
