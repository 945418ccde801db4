"""What GEMM benchmarks print: a table of trials on one GPU, which they do not name."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import pyarrow as pa

from fleetbench.aggregator.importers.base import Contents, Measurement, Options, require
from fleetbench.aggregator.importers.cells import CellParser
from fleetbench.plumbing.errors import InputError
from fleetbench.plumbing.sheet import Sheet, parse_sheet
from fleetbench.plumbing.text import abridge, plural
from fleetbench.schemas.result import Status

TEXT, WHOLE, REAL = pa.string(), pa.int64(), pa.float64()

Row = dict[str, Any]


class Trial(NamedTuple):
    line: int
    case: dict[str, Any]
    """By the columns of `results`."""
    gflops: float | None
    status: Status = Status.OK
    reason: str | None = None


def read_table(
    text: str, path: str, types: Mapping[str, Any], required: Iterable[str], options: Options
) -> tuple[Sheet, list[tuple[int, Row]]]:
    """Each row with its line. A column of `types` that the file lacks is None."""
    sheet = parse_sheet(text, path, types)
    if lacking := [name for name in required if name not in sheet.columns]:
        raise sheet.error(sheet.header_line, None, f"there is no column {lacking[0]}")
    parsers = CellParser(sheet, types, options)
    known = [(at, n, parsers.for_column(n)) for at, n in enumerate(sheet.columns) if n in types]
    rows = []
    for line, cells in sheet.records():
        row: Row = dict.fromkeys(types)
        for at, name, parse in known:
            try:
                if at >= len(cells):
                    raise ValueError("the row ends early")
                row[name] = parse(cells[at])
            except ValueError as error:
                raise sheet.error(line, name, str(error)) from None
        rows.append((line, row))
    return sheet, rows


def best_of(trials: Iterable[Trial | str], source: str, path: str, options: Options) -> Contents:
    """These programs try many kernels on a case, and the fastest says what the GPU can do.

    One wrong result counts over all. A text stands for a row that is left out, and says what it is.
    """
    require(options, path, "the file names no GPU and no time", "device", "sku", "measured_at")
    if str(options.device).isdigit():
        require(options, path, "an index needs its node", "node")
    left_out, count = [], 0
    best: dict[object, Trial] = {}
    for trial in trials:
        if isinstance(trial, str):
            left_out.append(trial)
        else:
            key, count = tuple(trial.case.items()), count + 1
            best[key] = max(best.get(key, trial), trial, key=_rank)
    notes = list(_notes(left_out, count - len(best)))
    if left_out and not best:
        raise InputError(f"{path} holds no case that fleetbench knows; it {notes[0]}")
    measurements = [
        Measurement(
            trial.line,
            {options.device: None if trial.gflops is None else trial.gflops / 1000},
            trial.case | {"source": source, "status": trial.status, "reason": trial.reason},
        )
        for trial in best.values()
    ]
    return Contents(measurements, notes)


def _rank(trial: Trial) -> tuple[bool, bool, float]:
    return trial.status is Status.WRONG, trial.status is Status.OK, trial.gflops or 0


def _notes(left_out: list[str], slower: int) -> Iterator[str]:
    if left_out:
        yield f"left out {plural(len(left_out), 'row')}: {abridge(sorted(set(left_out)), 4)}"
    if slower:
        yield f"kept the fastest trial of each case, and left out {plural(slower, 'other')}"
