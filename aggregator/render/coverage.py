"""The coverage table for people: a section for each SKU."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.cells import cell_len

from fleetbench.aggregator.render.formats import Row
from fleetbench.aggregator.render.text import (
    WIDTH,
    Line,
    Tone,
    align,
    column_widths,
    printable,
    text_width,
    wrap,
)
from fleetbench.aggregator.reports.coverage import Population, Report
from fleetbench.plumbing.text import plural

_INDENT = "  "
_LEFT = ("case", "unit")


def table(report: Report) -> Iterator[Line]:
    tried = [row for row in report.coverage if not _is_unsupported(row)]
    layout = _Layout(tried, report.memory_limits)
    for sku, section in itertools.groupby(report.coverage, lambda row: row["sku"]):
        rows = list(section)
        yield Line(_heading(sku, report.skus[sku]), Tone.HEADING)
        if shown := [row for row in rows if not _is_unsupported(row)]:
            yield Line(layout.header, Tone.QUIET)
        for row in shown:
            tone = Tone.BAD if row["failed"] or row["missing"] else Tone.PLAIN
            yield from (Line(text, tone) for text in layout.lines(row))
        if lacking := [row["case_id"] for row in rows if _is_unsupported(row)]:
            yield from wrap(f"unsupported: {_in_brief(lacking)}", Tone.QUIET, len(_INDENT), hang=2)
        yield Line()


def case_name(case_id: str, impl: str) -> str:
    return printable(case_id if impl == "fleetbench" else f"{case_id} {impl}")


def format_rate(rate: float | None) -> str:
    """Four significant digits, or three below 1, and never an exponent."""
    if rate is None:
        return "-"
    if not 0 < rate < math.inf:
        return f"{rate:g}"
    digits = 4 if rate >= 1 else 3
    exponent = int(f"{rate:.{digits - 1}e}".partition("e")[2])
    return f"{rate:,.{max(0, digits - 1 - exponent)}f}"


class _Layout:
    """The same columns for every section. A name that leaves the figures no room gets a line."""

    def __init__(self, rows: Sequence[Row], memory_limits: Mapping[Any, float]) -> None:
        self._memory_limits = memory_limits
        self._names = ["case", "verified", "failed", "missing", "median", "min", "max", "unit"]
        if any(row["unsupported"] for row in rows):
            self._names.insert(2, "unsupported")
        if any(row["pct_of_peak"] is not None for row in rows):
            self._names.append("peak")
        if any(row["read"] for row in rows) and not any(row["verified"] for row in rows):
            self._names = ["case", "read", "failed", "missing"]
        if text_width() < WIDTH and not any(row["failed"] or row["missing"] for row in rows):
            self._names = [name for name in self._names if name not in ("failed", "missing")]
        self._right = {i for i, name in enumerate(self._names) if name not in _LEFT}
        cells = [self._names, *map(self._cells, rows)]
        longest, *figures = column_widths(cells)
        room = text_width() - len(_INDENT) - sum(figures)
        self._gap = 2 if longest + 2 * len(figures) <= room else 1
        room -= self._gap * len(figures)
        fitting = [width for row in cells if (width := cell_len(row[0])) <= room]
        self._widths = [max([*fitting, len("case")]), *figures]
        self.header = self._align(self._names)

    def lines(self, row: Row) -> list[str]:
        name, *figures = self._cells(row)
        if cell_len(name) > self._widths[0]:
            return [_INDENT + name, self._align(["", *figures])]
        return [self._align([name, *figures])]

    def _align(self, cells: Sequence[str]) -> str:
        return _INDENT + align(cells, self._widths, self._right, self._gap)

    def _cells(self, row: Row) -> list[str]:
        cells = {
            "case": case_name(row["case_id"], row["impl"]),
            "verified": f"{row['verified']}/{row['expected']}",
            "read": f"{row['read']}/{row['expected']}",
            **{name: str(row[name]) for name in ("unsupported", "failed", "missing")},
            **{name: format_rate(row[name]) for name in ("median", "min", "max")},
            "unit": (row["verified"] and row["unit"]) or "",
            "peak": "" if row["pct_of_peak"] is None else f"{row['pct_of_peak']:.0f}%",
        }
        if row["read"]:
            cells["verified"] = f"{cells['read']} read"
        if limit := row["median"] and self._memory_limits.get((row["sku"], row["case_id"])):
            cells["peak"] = f"{row['median'] / limit:.0%} mem"
        return [cells[name] for name in self._names]


def _heading(sku: str | None, population: Population) -> str:
    noun = "device" if sku is None else "CPU" if population.is_cpu else "GPU"
    count = f"{plural(population.devices, noun)} on {plural(population.nodes, 'node')}"
    return f"{printable(sku or 'Not identified')}: {count}"


def _in_brief(case_ids: Sequence[str]) -> str:
    """A long list of what a device lacks would bury what was measured."""
    names = dict.fromkeys(case_ids)
    if len(names) <= 2:
        return ", ".join(names)
    return f"{len(case_ids):,} cases, which `fleetbench report coverage --format csv` names"


def _is_unsupported(row: Row) -> bool:
    return bool(row["unsupported"] == row["expected"])
