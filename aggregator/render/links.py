"""`report links`: a matrix of each node's paths, and one of the pairs of nodes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from fleetbench.aggregator.render import findings
from fleetbench.aggregator.render.formats import Row
from fleetbench.aggregator.render.text import Line, Tone, table_lines, wrap
from fleetbench.aggregator.reports.findings import FAIL
from fleetbench.aggregator.reports.links import Links
from fleetbench.plumbing.text import abridge, plural

MARK = "*"
# A large fleet's good cells must not scroll its bad ones away.
_MOST_MATRICES, _MOST_NODES_IN_A_MATRIX, _MOST_LINES = 4, 32, 24
_NOUNS = {"path": "path", "node": "node", "pair": "pair", "group": "set"}


def report(links: Links) -> Iterator[Line]:
    lines = list(_tests(_by(links.rows, lambda row: row["test"])))
    yield from lines
    if lines and lines[-1].text:
        yield Line()
    yield from findings.table(links.findings)
    yield from conclusion(links)


def _tests(tests: Mapping[str, Sequence[Row]]) -> Iterator[Line]:
    for test, cells in tests.items():
        yield from wrap(f"{test}: {_summary(cells)}", Tone.HEADING, hang=4)
        scope, has_bad = cells[0]["scope"], any(cell["fault"] for cell in cells)
        if scope == "path":
            yield from _paths(cells)
        # Each rail has the pairs of the whole test, so a good one needs no table.
        elif has_bad or cells[0]["rail"] is None or len(tests) == 1:
            nodes = list(dict.fromkeys(node for cell in cells for node in cell["nodes"]))
            is_dense = scope == "pair" and len(nodes) <= _MOST_NODES_IN_A_MATRIX
            yield from _pairs(cells, sorted(nodes)) if is_dense else _list(cells)


def conclusion(links: Links) -> Iterator[Line]:
    yield from findings.damage(links.damaged)
    yield from findings.gaps(links.gaps)
    yield from findings.notes(links.notes)
    if not links.rows:
        text = "No link has been measured: run `fleetbench submit --suite links`, or import logs."
        yield from wrap(text, Tone.BAD, hang=2)
        return
    if alone := sum(not (row["expected"] or row["fault"]) for row in links.rows):
        needs = "that takes like tries, earlier ones or a reference rate"
        yield from wrap(f"The speed of {plural(alone, 'cell')} is not judged: {needs}.", hang=2)
    bad = sum(bool(row["fault"]) for row in links.rows)
    failing = {row["device_id"] for row in links.findings if row["severity"] == FAIL}
    parts = [
        f"{plural(len(links.rows), 'cell')}, " + (f"{bad:,} bad ({MARK})." if bad else "none bad.")
    ]
    if failing:
        parts.append(f"{plural(len(failing), 'device')} to act on.")
    if warned := {row["device_id"] for row in links.findings} - failing:
        parts.append(f"Warnings on {plural(len(warned), 'device')}.")
    yield Line(" ".join(parts), Tone.GOOD if links.ok else Tone.BAD)


def _summary(cells: Sequence[Row]) -> str:
    parts = [plural(len(cells), _NOUNS[cells[0]["scope"]])]
    if bad := sum(bool(cell["fault"]) for cell in cells):
        parts.append(f"{bad:,} bad")
    if rates := [cell["rate"] for cell in cells if cell["rate"]]:
        span = " to ".join(dict.fromkeys(map(_rate, (min(rates), max(rates)))))
        parts.append(f"{span} {cells[0]['unit']}")
    return ", ".join(parts)


def _paths(cells: Sequence[Row]) -> Iterator[Line]:
    """The nodes with a bad path. If there are only a few nodes, the others too."""
    nodes = _by(cells, lambda cell: cell["node"])
    bad = [node for node, own in nodes.items() if any(cell["fault"] for cell in own)]
    shown = bad[:_MOST_LINES] if len(nodes) > _MOST_MATRICES else list(nodes)
    for node in shown:
        slots = {cell["gpu"]: cell["pci_bus_id"] for cell in nodes[node]}
        slots |= {cell["partner_gpu"]: cell["partner_pci_bus_id"] for cell in nodes[node]}
        kinds = sorted({cell["link_kind"] for cell in nodes[node] if cell["link_kind"]})
        yield from wrap(", ".join([node, *kinds, "from row to column"]), indent=2, hang=2)
        paths = {(cell["gpu"], cell["partner_gpu"]): cell for cell in nodes[node]}
        yield from _matrix(paths, {gpu: slots[gpu] or "" for gpu in sorted(slots)}, "GPU")
    if rest := [node for node in nodes if node not in shown]:
        text = f"--node shows the matrix of {abridge(rest, 6)}."
        yield from wrap(text, Tone.QUIET, indent=2, hang=2)
        yield Line()


def _pairs(cells: Sequence[Row], nodes: Sequence[str]) -> Iterator[Line]:
    pairs = {}
    for cell in cells:
        first, second = map(nodes.index, cell["nodes"])
        pairs[first, second] = pairs[second, first] = cell
    yield from _matrix(pairs, dict(enumerate(nodes)), "node")


def _matrix(
    cells: Mapping[tuple[int, int], Row], names: Mapping[int, str], heading: str
) -> Iterator[Line]:
    """Columns go by the rows' numbers, to stay narrow."""
    rows = [
        {heading: f"{row:>{len(str(max(names)))}} {name}"}
        | {f"{column} ": _cell(cells.get((row, column))) for column in names}
        for row, name in names.items()
    ]
    yield from table_lines(rows, right=list(rows[0])[1:], indent=2)
    yield Line()


def _list(cells: Sequence[Row]) -> Iterator[Line]:
    """The bad cells. If there are only a few cells, the others too."""
    bad = [cell for cell in cells if cell["fault"]]
    if shown := bad[:_MOST_LINES] if len(cells) > _MOST_LINES else cells:
        rows = [
            {
                "node" if cell["scope"] == "node" else "nodes": abridge(cell["nodes"], 3),
                f"{cell['unit']} ": _cell(cell),
                "expected": _rate(cell["expected"]) if cell["expected"] else "-",
            }
            for cell in shown
        ]
        tones = (Tone.BAD if cell["fault"] else Tone.PLAIN for cell in shown)
        yield from table_lines(rows, right=list(rows[0])[1:], tones=tones, indent=2)
        if len(bad) > _MOST_LINES:
            yield Line(f"  and {len(bad) - _MOST_LINES:,} more; --format csv lists all", Tone.QUIET)
        yield Line()


def _cell(cell: Row | None) -> str:
    if cell is None:
        return ". "
    text = (
        _rate(cell["rate"]) if cell["fault"] in (None, "slow") and cell["rate"] else cell["fault"]
    )
    return f"{text or '.'}{MARK if cell['fault'] else ' '}"


def _rate(rate: float) -> str:
    return f"{rate:.0f}" if rate >= 99.95 else f"{rate:.1f}"


def _by(rows: Iterable[Row], key: Callable[[Row], Any]) -> dict[Any, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups
