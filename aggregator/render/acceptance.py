"""The sheet for a delivery: in a terminal, as Markdown, as rows, and as a page to print."""

import html
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from importlib import resources
from string import Template

from fleetbench.aggregator.render.coverage import case_name, format_rate
from fleetbench.aggregator.render.findings import damage, short_id
from fleetbench.aggregator.render.formats import Format, Row, escape_markdown, render
from fleetbench.aggregator.render.text import Line, Tone, printable, table_lines, wrap
from fleetbench.aggregator.reports.acceptance import GPU_COLUMNS, RATE_COLUMNS, Acceptance
from fleetbench.plumbing.text import format_bytes, plural

COLUMNS = (*GPU_COLUMNS, *RATE_COLUMNS, "unchecked")
_NUMBERS = ("rate", "limit")
_TONES = {"pass": Tone.GOOD, "incomplete": Tone.PLAIN, "fail": Tone.BAD}

Cells = dict[str, str]


def rows(sheet: Acceptance) -> list[Row]:
    """One for each GPU and case."""
    return [
        {name: gpu[name] for name in GPU_COLUMNS}
        | {name: case.get(name) for name in RATE_COLUMNS}
        | {"unchecked": ", ".join(sheet.unchecked) or None}
        for gpu, cases in _with_cases(sheet)
        for case in cases or [{}]
    ]


def text(sheet: Acceptance) -> Iterator[Line]:
    for gpu, cases in _with_cases(sheet):
        yield Line(printable(_heading(gpu)), _TONES[gpu["verdict"]])
        for sentence in _sentences(gpu):
            yield from wrap(sentence, indent=2, hang=2)
        if cells := _rates(cases):
            yield from table_lines(cells, _NUMBERS, indent=2)
        yield Line()
    yield from damage(sheet.damaged)
    yield from wrap(conclusion(sheet), Tone.GOOD if sheet.ok else Tone.BAD, hang=2)


def markdown(sheet: Acceptance) -> Iterator[Line]:
    yield Line(f"# Acceptance sheet\n\n{escape_markdown(conclusion(sheet))}\n")
    for gpu, cases in _with_cases(sheet):
        yield Line(f"## {escape_markdown(_heading(gpu))}\n")
        yield from (Line(f"{escape_markdown(sentence)}\n") for sentence in _sentences(gpu))
        if cells := _rates(cases):
            yield Line(render(cells, list(cells[0]), Format.MARKDOWN) + "\n")


def page(sheet: Acceptance) -> str:
    overview = [
        {"verdict": gpu["verdict"], "node": gpu["node"] or "-", "slot": gpu["pci_bus_id"] or "-"}
        | {"serial": gpu["serial"] or "-", "reason": gpu["reason"] or ""}
        for gpu in sheet.gpus
    ]
    sections = (
        f'<section><h2 class="{gpu["verdict"]}">{_escaped(_heading(gpu))}</h2>'
        + "".join(f"<p>{_escaped(sentence)}</p>" for sentence in _sentences(gpu))
        + f"{_html_table(_rates(cases))}</section>"
        for gpu, cases in _with_cases(sheet)
    )
    template = (resources.files(__package__) / "html" / "acceptance.html").read_text("utf-8")
    return Template(template).substitute(
        conclusion=_escaped(conclusion(sheet)),
        overview=_html_table(overview),
        sections="\n".join(sections),
    )


def conclusion(sheet: Acceptance) -> str:
    counts = Counter(gpu["verdict"] for gpu in sheet.gpus)
    tally = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in _TONES if counts[verdict])
    damaged = f"; {plural(len(sheet.damaged), 'damaged file')}" if sheet.damaged else ""
    verdict = "Accepted" if sheet.ok else "Not accepted"
    gpus = plural(len(sheet.gpus), "GPU")
    unchecked = f" Not checked: the order's {', '.join(sheet.unchecked)}." * bool(sheet.unchecked)
    runs = "Runs up to" if sheet.notes else "Run"
    summary = f"{verdict}. {runs} {sheet.run_id}, {gpus}: {tally}{damaged}.{unchecked}"
    return " ".join((summary, *sheet.notes))


def _with_cases(sheet: Acceptance) -> Iterator[tuple[Row, list[Row]]]:
    cases: defaultdict[str, list[Row]] = defaultdict(list)
    for row in sheet.rates:
        cases[row["device_id"]].append(row)
    return ((gpu, cases[gpu["device_id"]]) for gpu in sheet.gpus)


def _heading(gpu: Row) -> str:
    names = (gpu["node"], gpu["pci_bus_id"], gpu["sku"], short_id(gpu["device_id"] or ""))
    return f"{gpu['verdict'].upper()}: {' '.join(filter(None, names))}"


def _sentences(gpu: Row) -> Iterator[str]:
    if gpu["reason"]:
        yield f"Why: {gpu['reason']}."
    facts = {
        "Serial": gpu["serial"],
        "VBIOS": gpu["vbios"],
        "driver": gpu["driver_version"],
        "PCIe": gpu["pcie_width"] and f"{gpu['pcie_gen'] or '?'} x{gpu['pcie_width']}",
        "power limit": gpu["power_limit_w"] and f"{gpu['power_limit_w']:.0f} W",
        "ECC": {True: "on", False: "off"}.get(gpu["ecc_enabled"]),
    }
    if gpu["memory_bytes"]:
        facts["memory"] = format_bytes(gpu["memory_bytes"])
    if gpu["nvlinks"] is not None:
        facts["NVLinks"] = str(gpu["nvlinks"])
    if gpu["device_id"]:
        yield ", ".join(f"{name} {value or 'unknown'}" for name, value in facts.items()) + "."


def _rates(cases: Sequence[Row]) -> list[Cells]:
    return [
        {
            "case": case_name(row["case_id"], row["impl"]),
            "rate": format_rate(row["rate"]) if row["rate"] else row["status"],
            "limit": format_rate(row["limit"]),
            "unit": (row["rate"] and row["unit"]) or "",
            "limit from": row["limit_from"] or "",
        }
        for row in cases
        if row["status"] != "unsupported"
    ]


def _html_table(table: Sequence[Cells]) -> str:
    def line(tag: str, cells: Cells) -> str:
        marked = (
            f'<{tag} class="{"number" if name in _NUMBERS else name.split()[0]}">'
            f"{_escaped(cell)}</{tag}>"
            for name, cell in cells.items()
        )
        return f'<tr class="{cells.get("verdict", "")}">{"".join(marked)}</tr>'

    if not table:
        return ""
    header = line("th", {name: name for name in table[0]})
    body = "\n".join(line("td", cells) for cells in table)
    return f"<table><thead>{header}</thead><tbody>{body}</tbody></table>"


def _escaped(text: str) -> str:
    return html.escape(printable(text))
