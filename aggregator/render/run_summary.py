"""What follows the coverage table: the cases that did not pass, the findings, and the verdict."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from fleetbench.aggregator.render import findings as by_device
from fleetbench.aggregator.render.coverage import case_name
from fleetbench.aggregator.render.figures import with_ranges, wording
from fleetbench.aggregator.render.formats import Row
from fleetbench.aggregator.render.text import (
    Line,
    Tone,
    align,
    column_widths,
    printable,
    text_width,
    wrap,
)
from fleetbench.aggregator.reports.coverage import Affected, Finding, Report
from fleetbench.aggregator.reports.findings import FAIL
from fleetbench.plumbing.text import abridge, plural
from fleetbench.schemas.result import Status

# A fault of the whole fleet must not scroll the others away.
_MOST_FINDINGS, _MOST_DEVICES = 20, 8
_UNFINISHED = "the run is under way or was cut off"


def findings(report: Report) -> Iterator[Line]:
    if report.findings or report.damaged or report.nothing_measured:
        yield Line("Findings", Tone.HEADING)
        yield from by_device.damage(report.damaged)
        if report.nothing_measured:
            yield from wrap(f"nothing measured: {report.nothing_measured}", Tone.BAD, 2, hang=2)
        yield from _list(_merged(report.findings), Tone.BAD, report.run_id)
        yield Line()
    if report.excused:
        yield Line("Busy, but verified recently", Tone.HEADING)
        yield from _list(_merged(report.excused), Tone.PLAIN, report.run_id)
        yield Line()
    if further := _further_findings(report):
        yield Line("Devices", Tone.HEADING)
        yield from by_device.summary(further, _MOST_FINDINGS)
    yield from by_device.notes(report.notes)
    for text in _verdict(report):
        yield from wrap(text, Tone.GOOD if report.ok else Tone.BAD, hang=2)


def _further_findings(report: Report) -> list[Row]:
    """All but those that only repeat a status from above."""
    listed = {(d.device_id, f.status) for f in report.findings for d in f.devices}
    return [row for row in report.device_findings if (row["device_id"], _status(row)) not in listed]


def _status(row: Row) -> str | None:
    if row["cause"].startswith("wrong result"):
        return Status.WRONG
    # A driver's fault has a cure that its status does not give.
    if row["kind"] == "failure" and (row["cause_code"], row["action"]) != (Status.ERROR, "reset"):
        return str(row["cause_code"])
    return Status.LOST if row["kind"] == "missing" else None


def _verdict(report: Report) -> tuple[str, ...]:
    """The counts of results, and then those of devices."""
    names = ("verified", "read", "unsupported", "failed", "missing")
    totals = {name: sum(row[name] for row in report.coverage) for name in names}
    always = "read" if totals["read"] else "verified"
    counts = [f"{n:,} {name}" for name, n in totals.items() if n or name == always]
    subject = f"Run {report.run_id}" if report.run_id else "Latest results"
    summary = f"{subject}: {', '.join(counts)}" if report.coverage else "No results"
    failing = {row["device_id"] for row in report.device_findings if row["severity"] == FAIL}
    unmeasured = {each.device_id for found in report.findings for each in found.devices} - failing
    troubles = (
        failing and f"{plural(len(failing), 'device')} to act on",
        unmeasured and f"{plural(len(unmeasured), 'device')} not measured",
        report.damaged and plural(len(report.damaged), "damaged file"),
    )
    if found := ", ".join(text for text in troubles if text):
        return f"{summary}.", f"{found}."
    return (f"{summary}. {'Nothing was measured' if report.nothing_measured else 'No findings'}.",)


def _merged(found: Sequence[Finding]) -> list[Finding]:
    """Reasons that differ only in their figures become one, with the range of each figure."""
    alike: defaultdict[object, list[Finding]] = defaultdict(list)
    for finding in found:
        alike[finding.status, wording(finding.reason or "")].append(finding)
    merged = []
    for group in alike.values():
        devices: dict[str, Affected] = {}
        for device in (device for finding in group for device in finding.devices):
            earlier = devices[device.device_id].cases if device.device_id in devices else ()
            devices[device.device_id] = device._replace(cases=(*earlier, *device.cases))
        reason = with_ranges([finding.reason or "" for finding in group])
        merged.append(Finding(group[0].status, reason, tuple(devices.values())))
    return merged


def _list(found: Sequence[Finding], tone: Tone, run_id: str | None) -> Iterator[Line]:
    for finding in found[:_MOST_FINDINGS]:
        reason = finding.reason or (_UNFINISHED if finding.status == Status.PENDING else "")
        yield from wrap(f"{finding.status}: {reason}".rstrip(": "), tone, indent=2, hang=2)
        yield from _devices(finding.devices)
    if len(found) > _MOST_FINDINGS:
        yield Line(f"  and {plural(len(found) - _MOST_FINDINGS, 'more reason')}", tone)
    if len(found) > _MOST_FINDINGS or any(len(f.devices) > _MOST_DEVICES for f in found):
        rows = f"results WHERE run_id = '{run_id}' AND" if run_id else "latest_results WHERE"
        yield Line("  To list them all, give this to `fleetbench query`:", Tone.QUIET)
        yield Line("    SELECT node, device_id, case_id, status, reason", Tone.QUIET)
        yield Line(printable(f"    FROM {rows} status NOT IN ('ok', 'unsupported')"), Tone.QUIET)


def _devices(devices: Sequence[Affected]) -> Iterator[Line]:
    shown, rest = devices[:_MOST_DEVICES], devices[_MOST_DEVICES:]
    names = [[printable(d.node or ""), printable(_which(d))] for d in shown]
    widths = column_widths(names)
    for device, cells in zip(shown, names, strict=True):
        where = " " * 6 + align(cells, widths, right=())
        cases = [case_name(*case) for case in device.cases]
        what = ", ".join(cases) if len(cases) <= 2 else plural(len(cases), "case")
        if cell_len(f"{where}  {what}") <= text_width():
            yield Line(f"{where}  {what}")
        else:
            yield Line(where)
            yield from wrap(what, indent=8)
    if rest:
        nodes = list(dict.fromkeys(device.node or device.device_id for device in rest))
        yield from wrap(f"and {len(rest):,} more on {abridge(nodes, 8)}", indent=6, hang=2)


def _which(device: Affected) -> str:
    name = device.device_id.removeprefix(f"{device.node}/")
    address = device.pci_bus_id
    return f"{name} at {address}" if address and address not in name else name
