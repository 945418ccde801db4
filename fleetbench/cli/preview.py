"""What `--dry-run` prints."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from fleetbench.aggregator.render.formats import Format
from fleetbench.aggregator.render.text import Line, Tone, wrap
from fleetbench.cli.output import print_lines, print_rows
from fleetbench.jobs.preview import COLUMNS, Preview
from fleetbench.plumbing.text import abridge, format_duration, plural
from fleetbench.schemas.result import Status

_MOST_NODES, _MOST_REASONS = 12, 20


def print_preview(preview: Preview, format: Format) -> None:
    if format is Format.TABLE:
        print_lines([*_groups(preview), *_summary(preview)])
    else:
        print_rows(preview.devices, format, COLUMNS)
        print_lines(_summary(preview), err=True)


def _groups(preview: Preview) -> Iterator[Line]:
    planned: defaultdict[tuple[str | None, ...], list[dict[str, Any]]] = defaultdict(list)
    faulty: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
    for device in preview.devices:
        if device["status"] == Status.PENDING:
            planned[device["sku"], *device["cases"]].append(device)
        else:
            faulty[f"{device['status']}: {device['reason']}"].append(device)
    for (sku, *cases), devices in sorted(planned.items(), key=lambda group: str(group[0])):
        duration = format_duration(devices[0]["estimated_s"])
        each = f"{plural(len(cases), 'case')} and about {duration} each"
        yield from wrap(
            f"{sku or 'Unknown'}: {plural(len(devices), 'device')}, {each}", Tone.HEADING
        )
        yield from wrap(f"on {_nodes(devices)}", indent=2, hang=3)
        for case in cases:
            yield from wrap(str(case), Tone.QUIET, indent=2)
        yield Line()
    for heading, devices in list(faulty.items())[:_MOST_REASONS]:
        yield from wrap(heading, Tone.BAD, hang=2)
        yield from wrap(f"{plural(len(devices), 'device')} on {_nodes(devices)}", indent=2, hang=2)
        yield Line()
    if len(faulty) > _MOST_REASONS:
        yield Line(f"And {plural(len(faulty) - _MOST_REASONS, 'more reason')}.", Tone.BAD)


def _summary(preview: Preview) -> Iterator[Line]:
    devices = [device for device in preview.devices if device["status"] == Status.PENDING]
    if not devices:
        yield Line("Nothing would be measured.")
        return
    nodes = len({device["node"] for device in devices})
    cases = plural(sum(len(device["cases"]) for device in devices), "case")
    pace = f", {preview.max_nodes:,} at a time" if nodes > preview.max_nodes else ""
    where = f"{plural(len(devices), 'device')} of {plural(nodes, 'node')}{pace}"
    yield Line(f"Would run {cases} on {where}: about {format_duration(preview.estimated_s)}.")
    if not preview.fits_deadline:
        yield Line("That is more than --deadline leaves, so some would stay pending.", Tone.BAD)


def _nodes(devices: list[dict[str, Any]]) -> str:
    return abridge(sorted({device["node"] for device in devices}), _MOST_NODES)
