"""Reads the `--expect` file: the nodes that the fleet should have, and the GPUs in each."""

import contextlib
import fnmatch
import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from fleetbench.aggregator.reports.requirements import identifiers, requirements_in
from fleetbench.jobs.inventory_listings import (
    MAX_GPUS,
    NODE_HEADINGS,
    TOTAL,
    is_model,
    read_listing,
)
from fleetbench.plumbing.errors import InputError
from fleetbench.plumbing.numbers import possible_values
from fleetbench.plumbing.sheet import Row, Sheet, parse_sheet
from fleetbench.plumbing.text import plural, read_text, without_colours
from fleetbench.schemas.plan import Target
from fleetbench.schemas.skus import Catalogue, words

_HEADINGS = {
    "node": (*NODE_HEADINGS, "name"),
    "gpus": ("gpus", "gpu_count", "num_gpus", "gpu_qty", "count", "qty", "quantity"),
    "sku": ("sku", "gpu_sku", "gpu_model", "gpu_type", "model"),
    "labels": ("labels",),
}
_KNOWN = [name for names in _HEADINGS.values() for name in names]
# A column with one of these names may be about the GPUs, or about the server.
_PLURALS = {"serial": "serials", "serial_number": "serials", "uuid": "uuids"}
_MAX_BYTES = 32 * 2**20  # room for a line about each of 300,000 GPUs


@dataclass(frozen=True)
class Cards:
    count: int
    sku: str | None

    def __str__(self) -> str:
        return f"{self.count} x {self.sku}" if self.sku else plural(self.count, "GPU")

    def fits(self, target: Target, catalogue: Catalogue) -> bool:
        return not target.sku or self.is_named((target.sku.name, target.device.name), catalogue)

    def is_named(self, spellings: Iterable[str | None], catalogue: Catalogue) -> bool:
        """Matches a SKU's whole name, a glob, or some of its words: `A100` matches any A100."""
        names = tuple(name.casefold() for name in spellings if name)
        return not (self.sku and names) or _is_named(self.sku.casefold(), names, catalogue)


@dataclass
class Expected:
    node: str
    cards: list[Cards] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)
    """A requirement that holds for only one of the node's SKUs has the key `column/SKU`."""


Expectation = Mapping[str, Expected]
"""Keyed by the node's name in lower case."""


class _Line(NamedTuple):
    number: int
    node: str
    cards: Cards
    labels: dict[str, str]


def read_expectation(path: Path, catalogue: Catalogue) -> Expectation:
    text = without_colours(read_text(path, "expect file", _MAX_BYTES))
    listing = None if _has_counts(text) else read_listing(text, str(path), catalogue)
    if listing is None:
        nodes = _from_sheet(parse_sheet(text, str(path), _KNOWN), catalogue)
    else:
        nodes = {
            node.casefold(): Expected(node, [Cards(n, sku) for sku, n in gpus.items()])
            for node, gpus in listing.items()
            if gpus
        }
    if not nodes:
        raise InputError(f"{path} lists no node with GPUs")
    return nodes


def line_of(labels: Mapping[str, str], sku: str | None, catalogue: Catalogue) -> dict[str, str]:
    """What the file says of a GPU of this SKU, from its node's labels."""
    line = {}
    for key, value in labels.items():
        column, _, only_sku = key.partition("/")
        if not only_sku or (
            requirements_in(column) and Cards(1, only_sku).is_named([sku], catalogue)
        ):
            line[column] = value
    return line


@functools.lru_cache(maxsize=1024)
def _is_named(wanted: str, names: tuple[str, ...], catalogue: Catalogue) -> bool:
    if any(name == wanted or fnmatch.fnmatchcase(name, wanted) for name in names):
        return True
    # The full name of a known SKU matches only that SKU: RX 9070 is not RX 9070 XT.
    if known := catalogue.find(wanted):
        return known in (catalogue.find(name.partition(" mig ")[0]) for name in names)
    known = catalogue.find(names[0])
    spellings = (*names, *(catalogue.driver_names(known) if known else ()))
    return bool(words(wanted)) and words(wanted) <= words(" ".join(spellings))


def _has_counts(text: str) -> bool:
    """Whether the text is a sheet with columns for the node and its number of GPUs."""
    with contextlib.suppress(InputError):
        sheet = parse_sheet(text, "", _KNOWN)
        found = set(filter(None, _roles(sheet).values()))
        # nvidia-smi has the fields `name` and `count` too.
        return found != {"name", "count"} and all(map(_roles(sheet).get, ("node", "gpus")))
    return False


def _roles(sheet: Sheet) -> dict[str, str]:
    return {
        role: next((name for name in names if name in sheet.columns), "")
        for role, names in _HEADINGS.items()
    }


def _from_sheet(sheet: Sheet, catalogue: Catalogue) -> dict[str, Expected]:
    lines: defaultdict[str, list[_Line]] = defaultdict(list)
    for line in _lines(sheet, catalogue):
        lines[line.node.casefold()].append(line)
    return {name: _expected(sheet, own) for name, own in lines.items()}


def _lines(sheet: Sheet, catalogue: Catalogue) -> Iterator[_Line]:
    columns = _roles(sheet)
    for role in ("node", "gpus"):
        if not columns[role]:
            found = ", ".join(filter(None, sheet.columns))
            raise sheet.error(sheet.header_line, None, f"no column is named {role}; found {found}")
    if not columns["sku"]:
        unused = [name for name in ("gpu_name", "gpu", "name") if name not in columns.values()]
        columns["sku"] = next(
            (name for name in unused if _holds_models(sheet, name, catalogue)), ""
        )
    for row in sheet:
        name = _text(sheet, row, columns["node"])
        if TOTAL.fullmatch(name):
            continue
        if not re.fullmatch(r"[^\s,*?\[\]]+", name):
            raise sheet.error(row.line, columns["node"], f"{name!r} is not the name of one node")
        count = _count(sheet, row, columns["gpus"])
        labels = _labels(sheet, row, columns)
        for singular in _PLURALS.keys() & labels.keys():
            if len(identifiers(labels[singular])) == count:
                labels.setdefault(_PLURALS[singular], labels.pop(singular))
        for column in filter(_is_list, labels):
            if (listed := len(identifiers(labels[column]))) > count:
                raise sheet.error(
                    row.line, column, f"{listed} are listed for {plural(count, 'GPU')}"
                )
        yield _Line(row.line, name, Cards(count, _text(sheet, row, columns["sku"]) or None), labels)


def _holds_models(sheet: Sheet, column: str, catalogue: Catalogue) -> bool:
    cells = {row.cells[column] for row in sheet} - {""} if column in sheet.columns else set()
    return bool(cells) and all(
        is_model(cell, catalogue) or catalogue.has_model(cell) for cell in cells
    )


def _is_list(column: str) -> bool:
    return any(each.reading in ("serial", "device_id") for each in requirements_in(column))


def _expected(sheet: Sheet, lines: Sequence[_Line]) -> Expected:
    """Joins a node's lines: one for each SKU, or one for each GPU with its serial."""
    node = lines[0].node
    by_sku: dict[str, Cards] = {}
    listed: set[str] = set()
    for line in lines:
        sku = (line.cards.sku or "").casefold()
        ids = {
            each for key in filter(_is_list, line.labels) for each in identifiers(line.labels[key])
        }
        is_further_gpu = ids and listed and not ids & listed
        if by_sku and not is_further_gpu and (not sku or by_sku.keys() & {"", sku}):
            advice = "give a node one line, or one for each of its SKUs"
            raise sheet.error(
                line.number, _roles(sheet)["node"], f"{node} is listed twice; {advice}"
            )
        listed |= ids
        by_sku[sku] = Cards(
            by_sku.get(sku, Cards(0, None)).count + line.cards.count, line.cards.sku
        )
    expected = Expected(node, list(by_sku.values()))
    lines_with = Counter(cell for line in lines for cell in line.labels.items())
    for line in lines:
        for column, value in line.labels.items():
            differs = lines_with[column, value] < len(lines)
            is_own = differs and len(by_sku) > 1 and line.cards.sku and requirements_in(column)
            key = f"{column}/{line.cards.sku}" if is_own else column
            if _is_list(column) and key in expected.labels:
                expected.labels[key] += f" {value}"
            elif expected.labels.setdefault(key, value) != value:
                raise sheet.error(
                    line.number, column, f"{node} has two values for the label {column}"
                )
    return expected


def _text(sheet: Sheet, row: Row, column: str) -> str:
    text = " ".join(row.cells[column].split()) if column else ""
    if not text.isprintable():  # the name would look right, but match nothing
        raise sheet.error(row.line, column, f"{text!r} holds an invisible character")
    return text


def _count(sheet: Sheet, row: Row, column: str) -> int:
    values = possible_values(text := row.cells[column])
    if len(values) != 1 or (count := values.pop()) not in range(MAX_GPUS + 1):
        raise sheet.error(row.line, column, f"{text!r} is not a count of 0 to {MAX_GPUS} GPUs")
    return int(count)


def _labels(sheet: Sheet, row: Row, columns: Mapping[str, str]) -> dict[str, str]:
    """Each extra column is one label. The column `labels` holds a list of KEY=VALUE pairs."""
    taken = {"", *columns.values()}
    labels = {key: value for key, value in row.cells.items() if value and key not in taken}
    listed = re.sub(r"\s*=\s*", "=", _text(sheet, row, columns["labels"]))
    for pair in filter(None, re.split(r"\s*[,;]\s*|\s+(?=[^\s=,;]+=)", listed)):
        key, equals, value = pair.partition("=")
        if not (key and equals):
            raise sheet.error(row.line, "labels", f"{pair!r} is not KEY=VALUE, such as rack=r7")
        if labels.setdefault(key, value) != value:
            raise sheet.error(row.line, key, f"this line has two values for the label {key}")
    return labels
