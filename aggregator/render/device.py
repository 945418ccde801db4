"""The evidence on one device, as text or as Markdown to paste into a ticket."""

import itertools
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from fleetbench.aggregator.render import vendor
from fleetbench.aggregator.render.coverage import case_name, format_rate
from fleetbench.aggregator.render.findings import damage, evidence
from fleetbench.aggregator.render.formats import Format, Row, escape_markdown, render
from fleetbench.aggregator.render.text import Line, Tone, printable, table_lines, wrap
from fleetbench.aggregator.reports.device import Dossier
from fleetbench.plumbing.text import abridge, format_bytes, format_minute, plural

_IDENTITY = {
    "device_id": "Id",
    "sku": "SKU",
    "serial": "Serial",
    "part_number": "Part number",
    "vbios": "VBIOS",
    "driver_version": "Driver",
    "node": "Node",
    "machine_serial": "Machine's serial",
    "pci_bus_id": "PCI address",
    "verdict": "Verdict",
    "state": "State",
    "replaced_by": "Replaced by",
    "first_seen_at": "First seen",
    "last_verified_at": "Last verified",
    "last_read_at": "Health last read",
    "runs": "Runs",
    "failures": "Failed cases",
    "ecc_corrected": "ECC errors, corrected",
    "ecc_uncorrected": "ECC errors, uncorrected",
    "ecc_corrected_lifetime": "In its life, corrected",
    "ecc_uncorrected_lifetime": "In its life, uncorrected",
    "remapped_rows": "Remapped rows",
    "sw_thermal_s": "Seconds throttled by heat",
    "hw_thermal_s": "Seconds overheated",
    "power_brake_s": "Seconds of power brake",
    "nvlink_recoveries": "NVLink recoveries",
    "nvlink_replays": "NVLink replays",
    "nvlink_crc_errors": "NVLink CRC errors",
    "xids": "Xids",
    "tested_bytes": "Memory tested",
    "tested_units": "SMs or CUs tested",
}
_SENSORS = {
    "clock_mhz": "MHz",
    "temperature_c": "°C",
    "power_w": "W",
    "power_limit_w": "limit",
}
_NUMBERS = ("rate", "own level", "peers", "vs peers", *_SENSORS.values())


class _Section(NamedTuple):
    heading: str
    rows: Sequence[dict[str, str]] = ()
    sentences: Sequence[str] = ()


def text(dossier: Dossier) -> Iterator[Line]:
    for heading, rows, sentences in _sections(dossier):
        yield Line(printable(heading), Tone.HEADING)
        if rows:
            lines = table_lines(_filled(rows), _NUMBERS, indent=2)
            yield from (line for line in lines if line.text.strip())  # a header may be blank
        for sentence in sentences:
            yield from wrap(sentence, indent=2, hang=2)
        yield Line()
    yield Line("To reproduce it, on that node", Tone.HEADING)
    yield Line(f"  {printable(dossier.command)}")
    yield from damage(dossier.damaged)


def markdown(dossier: Dossier) -> Iterator[Line]:
    for heading, rows, sentences in _sections(dossier):
        yield Line(f"## {escape_markdown(heading)}\n")
        if rows:
            yield Line(render(rows, list(_filled(rows)[0]), Format.MARKDOWN))
        yield from (Line(f"- {escape_markdown(sentence)}") for sentence in sentences)
        yield Line()
    yield Line(f"## To reproduce it, on that node\n\n    {printable(dossier.command)}")
    yield from (Line(f"\n{escape_markdown(f'damaged: {each}')}") for each in dossier.damaged)


def _sections(dossier: Dossier) -> Iterator[_Section]:
    identity = {**dossier.identity, **vars(dossier.vendor)}
    identity["tested_bytes"] = identity["tested_bytes"] and format_bytes(identity["tested_bytes"])
    facts = ((label, _plain(identity[name])) for name, label in _IDENTITY.items())
    yield _Section("Device", [{"": label, " ": value} for label, value in facts if value])
    findings = [*map(_finding, dossier.findings), *map(_gap, dossier.gaps)]
    yield _Section("Findings", sentences=findings or ["None."])
    if dossier.faulty_units:
        yield _Section("SMs or CUs that erred", [_unit(row) for row in dossier.faulty_units[:12]])
    tried = [row for row in dossier.latest if row["status"] != "unsupported"]
    notes = []
    if all(row["impl"] == "fleetbench" for row in tried):
        notes.append("The vendor's library has not run on it. The command below runs that too.")
    yield _Section("Latest results", [_latest(row) for row in tried], notes)
    series = [row for row in dossier.history if (row["case_id"], row["impl"]) == dossier.worst]
    if series:
        unit = series[-1]["unit"]
        heading = f"History of {case_name(*dossier.worst)}" + (f", in {unit}" if unit else "")
        yield _Section(heading, [_past(row) for row in series])
    if dossier.decisions:
        yield _Section("Decisions", sentences=[_decision(row) for row in dossier.decisions])
    yield from itertools.starmap(_Section, vendor.sections(dossier.vendor))


def _finding(row: Row) -> str:
    what = f"{row['severity']}, {row['kind']}"
    if row["case_id"]:
        what += f": {case_name(row['case_id'], row['impl'])}"
    if row["change_pct"] is not None:
        what += f" is {-row['change_pct']:.1f}% slow ({row['unit']}: {evidence(row)})"
    return f"{what}, since {row['since']:%Y-%m-%d}; {row['cause']}. Action: {row['action']}."


def _gap(row: Row) -> str:
    what = f"{row['status']}: {case_name(row['case_id'], row['impl'])}"
    return f"{what}; {row['reason']}" if row["reason"] else what


def _unit(row: Row) -> dict[str, str]:
    return {
        "unit": str(row["unit_id"]),
        "wrong results": f"{row['results']} in {plural(row['runs'], 'run')}",
        "first": f"{row['first_at']:%Y-%m-%d}",
        "last": f"{row['last_at']:%Y-%m-%d}",
        "cases": abridge(row["cases"], 2),
    }


def _latest(row: Row) -> dict[str, str]:
    return {
        "case": case_name(row["case_id"], row["impl"]),
        "status": row["status"],
        "rate": _rate(row["rate"]),
        "own level": _rate(row["own_rate"]),
        "peers": _rate(row["peer_rate"]),
        "unit": row["unit"] or "",
        "measured": f"{row['measured_at']:%Y-%m-%d}",
    }


def _past(row: Row) -> dict[str, str]:
    rate, peer_rate = row["rate"], row["peer_rate"]
    return {
        "measured": _plain(row["measured_at"]),
        "status": row["status"],
        "rate": _rate(rate),
        "peers": _rate(peer_rate),
        "vs peers": f"{rate / peer_rate - 1:+.1%}" if rate and peer_rate else "",
        **{label: _plain(row[name]) for name, label in _SENSORS.items()},
        "driver": _plain(row["driver_version"]),
        "throttled by": _plain(row["throttle_reasons"]),
    }


def _decision(row: Row) -> str:
    what = f"{row['action']} by {row['decided_by']} on {row['decided_at']:%Y-%m-%d}"
    return f"{what} ({row['decision_id']})" + (f": {row['reason']}" if row["reason"] else "")


def _filled(rows: Sequence[dict[str, str]]) -> list[dict[str, str]]:
    """Without the columns that are empty."""
    return [{name: row[name] for name in row if any(r[name] for r in rows)} for row in rows]


def _rate(rate: float | None) -> str:
    return "" if rate is None else format_rate(rate)


def _plain(value: Any) -> str:
    match value:
        case None:
            return ""
        case datetime():
            return format_minute(value)
        case float():
            return f"{value:.0f}"
        case list():
            return ", ".join(map(str, value))
    return str(value)
