"""The sheet for a delivery: in a terminal, as Markdown, as rows, and as a page to print."""

import html
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from string import Template

from fleetbench.aggregator.render import acceptance_content as content
from fleetbench.aggregator.render.acceptance_content import NUMBERS, Cells, Section, Trouble
from fleetbench.aggregator.render.acceptance_content import conclusion as conclusion
from fleetbench.aggregator.render.formats import Format, Row, escape_markdown, render
from fleetbench.aggregator.render.html.files import read
from fleetbench.aggregator.render.text import Line, Tone, printable, table_lines, wrap
from fleetbench.aggregator.reports.acceptance import GPU_COLUMNS, RATE_COLUMNS, Acceptance
from fleetbench.plumbing.text import format_minute

COLUMNS = (*GPU_COLUMNS, *RATE_COLUMNS, "unchecked")
_MARKS = dict.fromkeys(NUMBERS, ' class="number"') | dict.fromkeys(("GPU", "case"), ' class="name"')
_TROUBLES, _NO_TROUBLES = "Failures and warnings", "No GPU has a failure or a warning."


def rows(sheet: Acceptance) -> list[Row]:
    """One for each GPU and case."""
    cases: defaultdict[str, list[Row]] = defaultdict(list)
    for row in sheet.rates:
        cases[row["device_id"]].append(row)
    return [
        {name: gpu[name] for name in GPU_COLUMNS}
        | {name: case.get(name) for name in RATE_COLUMNS}
        | {"unchecked": ", ".join(sheet.unchecked) or None}
        for gpu in sheet.gpus
        for case in cases[gpu["device_id"]] or [{}]
    ]


def text(sheet: Acceptance) -> Iterator[Line]:
    """A terminal shows the last lines, so the failures and the verdict come last."""
    for title, sentences, table in content.sections(sheet):
        yield from wrap(title, Tone.HEADING, hang=2)
        yield from table_lines(table, NUMBERS, indent=2) if table else ()
        for sentence in sentences:
            yield from wrap(sentence, Tone.QUIET, indent=2)
        yield Line()
    for name, fact in content.facts(sheet).items():
        yield from wrap(f"{name}: {fact}", hang=2)
    yield Line()
    for trouble in content.troubles(sheet):
        tone = Tone.BAD if trouble.level == "fail" else Tone.PLAIN
        yield from wrap(f"{_heading(trouble)}: {trouble.why}.", tone, hang=2)
    yield from wrap(conclusion(sheet), Tone.GOOD if sheet.ok else Tone.BAD, hang=2)


def markdown(sheet: Acceptance) -> Iterator[Line]:
    yield Line(f"# Acceptance sheet\n\n{escape_markdown(conclusion(sheet))}\n")
    for name, fact in content.facts(sheet).items():
        yield Line(f"- **{name}:** {escape_markdown(fact)}")
    yield Line(f"\n## {_TROUBLES}\n")
    troubles = [f"{_heading(trouble)}: {trouble.why}." for trouble in content.troubles(sheet)]
    yield from (Line(f"- {escape_markdown(line)}") for line in troubles or [_NO_TROUBLES])
    for title, sentences, table in content.sections(sheet):
        yield Line(f"\n## {escape_markdown(title)}\n")
        yield from (Line(f"{escape_markdown(sentence)}\n") for sentence in sentences)
        if table:
            yield Line(render(table, list(table[0]), Format.MARKDOWN))


def page(sheet: Acceptance) -> str:
    facts = content.facts(sheet)
    troubles = "\n".join(
        f'<li class="{each.level}"><b>{_escaped(_heading(each))}:</b> {_escaped(each.why)}.</li>'
        for each in content.troubles(sheet)
    )
    foot = f"Acceptance sheet. {content.verdict(sheet)}. {content.run_name(sheet)}."
    return Template(read("acceptance.html")).substitute(
        level="pass" if sheet.ok else "fail",
        verdict=content.verdict(sheet),
        tally=content.tally(sheet.gpus),
        facts="\n".join(
            f"<dt>{name}</dt><dd>{_escaped(fact)}</dd>" for name, fact in facts.items()
        ),
        troubles=f"<h2>{_TROUBLES}</h2><ul>{troubles}</ul>"
        if troubles
        else f"<p>{_NO_TROUBLES}</p>",
        sections="\n".join(map(_html_section, content.sections(sheet))),
        conclusion=_escaped(conclusion(sheet)),
        order=_escaped(facts["Order"]),
        made_at=format_minute(datetime.now(UTC)),
        # In a CSS string, every character can be written as its number.
        foot="".join(f"\\{ord(char):06x}" for char in printable(foot)),
    )


def _heading(trouble: Trouble) -> str:
    return f"{trouble.level.upper()}: {trouble.who}"


def _html_section(section: Section) -> str:
    sentences = "".join(
        f'<p class="note">{_escaped(sentence)}</p>' for sentence in section.sentences
    )
    return f"<h2>{_escaped(section.title)}</h2>{sentences}{_html_table(section.table)}"


def _html_table(table: Sequence[Cells]) -> str:
    """A reason has a line of its own, under its GPU's."""
    if not table:
        return ""
    names = [name for name in table[0] if name != "reason"]

    def line(tag: str, cells: Cells) -> str:
        marks = (_MARKS.get(name, "") for name in names)
        texts = (_escaped(cells[name]) for name in names)
        marked = (f"<{tag}{mark}>{text}</{tag}>" for mark, text in zip(marks, texts, strict=True))
        return f"<tr>{''.join(marked)}</tr>"

    def body(cells: Cells) -> str:
        why = f'<tr><td><td colspan="{len(names) - 1}" class="reason">'
        why = f"{why}{_escaped(cells['reason'])}</tr>" if "reason" in cells else ""
        return f'<tbody class="{cells.get("verdict", "")}">{line("td", cells)}{why}</tbody>\n'

    header = line("th", {name: name for name in names})
    bodies = "".join(map(body, table))
    return f'<div class="scroll"><table><thead>{header}</thead>{bodies}</table></div>'


def _escaped(text: str) -> str:
    return html.escape(printable(text))
