"""What GEMM benchmarks print: tables of trials on one GPU, which they do not name."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pyarrow as pa

from fleetbench.aggregator.importers import cases
from fleetbench.aggregator.importers.base import MAX_RATE, Contents, Measurement, Options, require
from fleetbench.aggregator.importers.cells import CellParser
from fleetbench.plumbing.errors import InputError
from fleetbench.plumbing.numbers import possible_values
from fleetbench.plumbing.sheet import Sheet, parse_sheet, split_line
from fleetbench.plumbing.text import abridge, plural, without_colours
from fleetbench.schemas.result import Status

TEXT, WHOLE, REAL = pa.string(), pa.int64(), pa.float64()
# A parallel shell puts the node in front of each line, and hipblaslt-bench a header's number.
_PREFIX = re.compile(r"(?:(?P<node>[\w.-]+): )? *(?:\[[0-9]+\]:?)?")

Row = dict[str, Any]


class Trial(NamedTuple):
    case: dict[str, Any]
    """By the columns of `results`."""
    status: Status = Status.OK
    reason: str | None = None
    gflops: float | None = None
    line: int = 0


@dataclass(frozen=True)
class Tool:
    source: str
    header: re.Pattern[str]
    """Found in each header line, and in no other."""
    types: Mapping[str, pa.DataType]
    """The columns that are read. One that a table lacks is None."""
    required: Sequence[str]
    rate: str
    """The column of GFLOP/s."""
    wrong: str
    """The cell that marks a wrong result."""
    trial: Callable[[Row], Trial | str]
    """Gives a text for a row that is left out, which says what the row is."""


def read_trials(tool: Tool, text: str, path: str, options: Options) -> Contents:
    """These programs try many kernels on a case, and the fastest says what the GPU can do.

    One wrong result counts over all.
    """
    require(options, path, "the file names no GPU and no time", "device", "sku", "measured_at")
    if str(options.device).isdigit():
        require(options, path, "an index needs its node", "node")
    left_out, count = [], 0
    best: dict[object, Trial] = {}
    for trial in _trials(tool, text, path, options):
        if isinstance(trial, str):
            left_out.append(trial)
        else:
            key, count = tuple(trial.case.items()), count + 1
            best[key] = max(best.get(key, trial), trial, key=_rank)
    notes = list(_notes(left_out, count - len(best)))
    if left_out and not best:
        raise InputError(f"{path} holds no result that fleetbench can use; it {notes[0]}")
    measurements = [
        Measurement(
            trial.line,
            {options.device: None if trial.gflops is None else trial.gflops / 1000},
            trial.case | {"source": tool.source, "status": trial.status, "reason": trial.reason},
        )
        for trial in best.values()
    ]
    return Contents(measurements, notes)


def _trials(tool: Tool, text: str, path: str, options: Options) -> Iterator[Trial | str]:
    checked = set()
    for sheet, lines in _tables(tool, text, path):
        parser = CellParser(sheet, tool.types, options)
        parsers = {name: parser.for_column(name) for name in sheet.columns if name in tool.types}
        for line, cells in lines:
            try:
                row = _row(tool, sheet, line, cells, parsers)
                trial = tool.trial(row)
                if isinstance(trial, Trial):
                    trial = trial._replace(gflops=_rate(row[tool.rate], trial.status), line=line)
                    if (key := tuple(trial.case.items())) not in checked:
                        _check_case(trial, options)
                        checked.add(key)
                yield trial
            except _UnusableError as error:
                if tool.wrong in map(str.lower, cells):  # leaving it out would clear the GPU
                    raise sheet.error(line, None, f"this row is a failure, but {error}") from None
                yield f"line {line} ({error})"


class _UnusableError(Exception):
    """One row cannot be used, and the others still can."""


def _tables(
    tool: Tool, text: str, path: str
) -> Iterator[tuple[Sheet, list[tuple[int, list[str]]]]]:
    """Each distinct header, with the line number and cells of each row that stands under it."""
    sheets: dict[str, Sheet] = {}
    rows: defaultdict[str, list[tuple[int, str, list[str]]]] = defaultdict(list)
    header, last_of_table, nodes = None, 0, set()
    for number, whole in enumerate(without_colours(text).split("\n"), 1):
        prefix = _PREFIX.match(whole)
        assert prefix
        line = whole[prefix.end() :]
        if tool.header.search(line) and len(re.split(r"[,;\t|]", line)) > len(tool.required):
            header, last_of_table = line, number
            nodes.add(prefix["node"])
            if header not in sheets:
                sheets[header] = parse_sheet(header, f"{path}, line {number}", tool.types)
        elif header and not line.startswith("#"):
            sheet = sheets[header]
            cells = [cell.strip() for cell in split_line(line, sheet.delimiter)]
            # What else the program prints has few commas. So has a row that was cut off.
            fewest = 2 if number == last_of_table + 1 else len(sheet.columns) // 2
            if len(cells) > fewest and any(cells):
                rows[header].append((number, line, cells))
                last_of_table = number
    gpus = set(re.findall(r"Target device ID is ([0-9]+)", text))
    if len(nodes) > 1 or len(gpus) > 1:
        raise InputError(f"{path} holds the output of several GPUs; give each a file of its own")
    for header, own in rows.items():
        # The sheet's own rows serve only to find the decimal mark.
        sheet = sheets[header]
        whole_rows = (line for _, line, cells in own if len(cells) == len(sheet.columns))
        sheet = replace(sheet, source=path, text="\n".join((header, *whole_rows)))
        yield sheet, [(number, cells) for number, _, cells in own]


def _row(
    tool: Tool, sheet: Sheet, line: int, cells: list[str], parsers: Mapping[str, Callable[..., Any]]
) -> Row:
    if lacking := [name for name in tool.required if name not in sheet.columns]:
        raise _UnusableError(f"its table has no column {lacking[0]}")
    width = len(sheet.columns)
    if any(sheet.columns[len(cells) :]) or any(cells[width:]):
        raise _UnusableError(f"it has {plural(len(cells), 'cell')} under {width} headings")
    row: Row = dict.fromkeys(tool.types)
    for name, cell in zip(sheet.columns, cells, strict=False):
        try:
            if name in parsers:
                row[name] = parsers[name](cell)
        except ValueError as error:
            if len(possible_values(cell)) > 1:  # the file's decimal mark is in doubt
                raise sheet.error(line, name, str(error)) from None
            # A failure needs no rate, and its other figures may be NaN or infinite.
            is_failure = tool.types[name] == REAL and tool.wrong in map(str.lower, cells)
            if name != tool.rate and not is_failure:
                raise _UnusableError(f"{name} {error}") from None
    return row


def _rate(gflops: float | None, status: Status) -> float | None:
    if status is Status.OK and not 0 < (gflops or 0) / 1000 <= MAX_RATE:
        raise _UnusableError("it has no rate")
    return gflops


def _check_case(trial: Trial, options: Options) -> None:
    try:
        cases.describe(options, trial.case)
    except InputError as error:
        raise _UnusableError(error) from None


def _rank(trial: Trial) -> tuple[bool, bool, float]:
    return trial.status is Status.WRONG, trial.status is Status.OK, trial.gflops or 0


def _notes(left_out: list[str], slower: int) -> Iterator[str]:
    if left_out:
        yield f"left out {plural(len(left_out), 'row')}: {abridge(sorted(set(left_out)), 4)}"
    if slower:
        yield f"kept the fastest trial of each case, and left out {plural(slower, 'other')}"
