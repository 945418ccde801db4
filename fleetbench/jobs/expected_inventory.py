"""Reads the `--expect` file: the nodes that the fleet should have, and the GPUs in each."""

import fnmatch
import functools
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from fleetbench.jobs.inventory_listings import NODE_HEADINGS, read_listing
from fleetbench.plumbing.errors import InputError
from fleetbench.plumbing.numbers import possible_values
from fleetbench.plumbing.sheet import Row, Sheet, parse_sheet
from fleetbench.plumbing.text import plural, read_text
from fleetbench.schemas.plan import Target

_HEADINGS = {
    "node": NODE_HEADINGS,
    "gpus": ("gpus", "gpu_count", "num_gpus", "count"),
    "sku": ("sku", "gpu_sku", "gpu_model", "gpu_type", "model"),
    "labels": ("labels",),
}
_MAX_GPUS = 256  # a larger count is a typo, and would flood the report with missing GPUs


@dataclass(frozen=True)
class Cards:
    count: int
    sku: str | None

    def __str__(self) -> str:
        return f"{self.count} x {self.sku}" if self.sku else plural(self.count, "GPU")

    def fits(self, target: Target, known_skus: Collection[str]) -> bool:
        return not target.sku or self.is_named((target.sku.name, target.device.name), known_skus)

    def is_named(self, spellings: Iterable[str | None], known_skus: Collection[str]) -> bool:
        """Matches a SKU's whole name, a glob, or some of its words: `A100` matches any A100."""
        names = [name.casefold() for name in spellings if name]
        if not (self.sku and names):
            return True
        wanted = self.sku.casefold()
        if any(name == wanted or fnmatch.fnmatchcase(name, wanted) for name in names):
            return True
        # The full name of a known SKU matches only that SKU: RX 9070 is not RX 9070 XT.
        if (words := _words(wanted)) in _word_sets(frozenset(known_skus)):
            return words == _words(names[0])
        return bool(words) and words <= _words(" ".join(names))


@dataclass
class Expected:
    node: str
    cards: list[Cards] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)


Expectation = Mapping[str, Expected]
"""Keyed by the node's name in lower case."""


def read_expectation(path: Path) -> Expectation:
    text = read_text(path, "expect file")
    if (listing := read_listing(text, str(path))) is None:
        nodes = _from_sheet(text, path)
    else:
        nodes = {
            node.casefold(): Expected(node, [Cards(n, sku) for sku, n in gpus.items()])
            for node, gpus in listing.items()
            if gpus
        }
    if not nodes:
        raise InputError(f"{path} lists no node with GPUs")
    return nodes


def _from_sheet(text: str, path: Path) -> dict[str, Expected]:
    sheet = parse_sheet(text, str(path), [name for each in _HEADINGS.values() for name in each])
    columns = {
        role: next((name for name in names if name in sheet.columns), "")
        for role, names in _HEADINGS.items()
    }
    for role in ("node", "gpus"):
        if not columns[role]:
            found = ", ".join(filter(None, sheet.columns))
            raise sheet.error(sheet.header_line, None, f"no column is named {role}; found {found}")
    nodes: dict[str, Expected] = {}
    for row in sheet:
        name = _text(sheet, row, columns["node"])
        if re.fullmatch(r"(grand )?totals?:?|sum", name, re.IGNORECASE):
            continue  # a spreadsheet's row of totals
        if not re.fullmatch(r"[^\s,*?\[\]]+", name):
            raise sheet.error(row.line, columns["node"], f"{name!r} is not the name of one node")
        expected = nodes.setdefault(name.casefold(), Expected(name))
        cards = Cards(
            _count(sheet, row, columns["gpus"]), _text(sheet, row, columns["sku"]) or None
        )
        listed_skus = {(other.sku or "").casefold() for other in expected.cards}
        if listed_skus and (not cards.sku or listed_skus & {"", cards.sku.casefold()}):
            advice = "give a node one line, or one for each of its SKUs"
            raise sheet.error(row.line, columns["node"], f"{name} is listed twice; {advice}")
        expected.cards.append(cards)
        for key, value in _labels(sheet, row, columns):
            if expected.labels.setdefault(key, value) != value:
                raise sheet.error(row.line, key, f"{name} has two values for the label {key}")
    return nodes


def _text(sheet: Sheet, row: Row, column: str) -> str:
    text = " ".join(row.cells[column].split()) if column else ""
    if not text.isprintable():  # the name would look right, but match nothing
        raise sheet.error(row.line, column, f"{text!r} holds an invisible character")
    return text


def _count(sheet: Sheet, row: Row, column: str) -> int:
    values = possible_values(text := row.cells[column])
    if len(values) != 1 or (count := values.pop()) not in range(_MAX_GPUS + 1):
        raise sheet.error(row.line, column, f"{text!r} is not a count of 0 to {_MAX_GPUS} GPUs")
    return int(count)


def _labels(sheet: Sheet, row: Row, columns: Mapping[str, str]) -> list[tuple[str, str]]:
    """Each extra column is one label. The column `labels` holds a list of KEY=VALUE pairs."""
    taken = {"", *columns.values()}
    labels = [(key, value) for key, value in row.cells.items() if value and key not in taken]
    listed = re.sub(r"\s*=\s*", "=", _text(sheet, row, columns["labels"]))
    for pair in filter(None, re.split(r"\s*[,;]\s*|\s+(?=[^\s=,;]+=)", listed)):
        key, equals, value = pair.partition("=")
        if not (key and equals):
            raise sheet.error(row.line, "labels", f"{pair!r} is not KEY=VALUE, such as rack=r7")
        labels.append((key, value))
    return labels


@functools.cache
def _word_sets(known_skus: frozenset[str]) -> set[frozenset[str]]:
    return {_words(name.casefold()) for name in known_skus}


@functools.cache
def _words(name: str) -> frozenset[str]:
    return frozenset(re.findall(r"[^\W_]+", name))
