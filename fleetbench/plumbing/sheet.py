"""The CSV reader. It finds the delimiter and the header, and skips titles and blank rows."""

import csv
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from fleetbench.plumbing.errors import InputError
from fleetbench.plumbing.text import plural, read_text

if TYPE_CHECKING:
    import _csv

_DELIMITERS = ",;\t|"
_MAX_HEADER_LINE = 50
_MAX_HEADER_CHARS = 100_000
# Stripped from each cell. Pasting from a web page or a chat leaves the invisible ones.
_PADDING = " \t\n\N{NO-BREAK SPACE}\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}"


class Row(NamedTuple):
    line: int
    cells: dict[str, str]
    """By column name, stripped. A cell that the row lacks is empty."""


@dataclass(frozen=True)
class Sheet:
    source: str
    columns: tuple[str, ...]
    """In snake case: `Time (ms)` is `time_ms`. A column with no heading has an empty name."""
    delimiter: str
    header_line: int
    text: str = field(repr=False)

    def __iter__(self) -> Iterator[Row]:
        for line, cells in self.records():
            yield Row(line, dict(itertools.zip_longest(self.columns, cells, fillvalue="")))

    def records(self) -> Iterator[tuple[int, list[str]]]:
        """Yields each row's line number and cells. A row may have fewer cells than the header."""
        body = itertools.islice(_lines(self.text), self.header_line - 1, None)
        reader = _reader(body, self.delimiter)
        header = [cell.strip(_PADDING) for cell in next(reader)]
        width, line = len(header), self.header_line + 1
        try:
            for record in reader:
                cells = list(map(str.strip, record, itertools.repeat(_PADDING)))
                if any(cells) and cells != header and not _is_comment(cells):
                    if len(cells) > width and any(cells[width:]):
                        count = f"{plural(len(cells), 'cell')} under {plural(width, 'heading')}"
                        advice = f"put a value that holds {self.delimiter!r} in double quotes"
                        raise self.error(line, None, f"{count}; {advice}")
                    del cells[width:]
                    yield line, cells
                line = self.header_line + reader.line_num
        except csv.Error as error:
            raise self.error(line, None, f"broken quoting ({error})") from None

    def error(self, line: int, column: str | None, message: str) -> InputError:
        return error_at(self.source, self.columns, line, column, message)


def error_at(
    source: str, columns: Sequence[str], line: int, column: str | None, message: str
) -> InputError:
    """An error that names its file and line, and its column if the file has that one."""
    place = f"{source}, line {line}"
    if column in columns:
        place += f", column {columns.index(column) + 1} ({column})"
    return InputError(f"{place}: {message}")


def read_sheet(path: Path, what: str, known: Collection[str]) -> Sheet:
    """`known` lists the columns that the caller reads. The header is the line with most of them."""
    return parse_sheet(read_text(path, what), str(path), known)


def parse_sheet(text: str, source: str, known: Collection[str]) -> Sheet:
    spellings = {name.replace("_", ""): name for name in known}
    best, most = None, 0
    filled = (pair for pair in enumerate(_lines(text), start=1) if not pair[1].isspace())
    for number, line in itertools.islice(filled, _MAX_HEADER_LINE):
        for delimiter in _DELIMITERS:
            names = [_name(cell, spellings) for cell in split_line(line, delimiter)]
            # A title may hold a known word too, but the header holds more of them.
            if (count := len(set(names).intersection(known))) > most:
                best, most = Sheet(source, tuple(names), delimiter, number, text), count
    if not best:
        examples = ", ".join(itertools.islice(known, 4))
        raise InputError(f"{source} has no header line with column names such as {examples}")
    for name in known:
        if best.columns.count(name) > 1:
            raise best.error(best.header_line, name, "two columns have this name")
    return best


def _lines(text: str) -> Iterator[str]:
    # Not StringIO, which would copy a large file at four bytes a character.
    return (match[0] for match in re.finditer(r".*\n|.+", text))


def _reader(lines: Iterator[str], delimiter: str) -> "_csv.Reader":
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)


def split_line(line: str, delimiter: str) -> list[str]:
    """One line's cells. Empty if its quoting is broken."""
    try:
        return next(_reader(iter([line]), delimiter)) if len(line) < _MAX_HEADER_CHARS else []
    except csv.Error:
        return []


def _name(heading: str, spellings: dict[str, str]) -> str:
    words = re.findall(r"[^\W_]+", heading.lower())
    return spellings.get("".join(words), "_".join(words))


def _is_comment(cells: Sequence[str]) -> bool:
    return cells[0].startswith("# ") or (cells[0].startswith(("#", "```")) and not any(cells[1:]))
