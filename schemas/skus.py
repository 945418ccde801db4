"""The SKU catalogue: each card's name in reports, and its dense peak rates."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path

from fleetbench.plumbing.errors import InputError, unknown
from fleetbench.plumbing.names import Location
from fleetbench.plumbing.numbers import Decimal, possible_values
from fleetbench.plumbing.sheet import parse_sheet
from fleetbench.plumbing.text import read_text
from fleetbench.schemas.case import Case
from fleetbench.schemas.dtypes import DType

# Boost clocks take a card a little past its quoted peak. Far past it, the timer or SKU is wrong.
MOST_OF_PEAK = 1.5

_BRANDS = frozenset(("nvidia", "tesla", "geforce", "amd", "radeon", "instinct"))
_REQUIRED = ("sku", "driver_name")
_OF_TYPES = (peak for dtype in DType for peak in (dtype.vector_peak, dtype.matrix_peak) if peak)
_PEAKS = ("memory_gb_s", *dict.fromkeys(_OF_TYPES))
# Optional columns, so that a sheet of card specifications can be used unchanged.
_DESCRIPTIVE = (
    "vendor",
    "arch",
    "units",
    "boost_mhz",
    "memory_gib",
    "tdp_w",
    "unconfirmed",
    "notes",
)
_COLUMNS = (*_REQUIRED, *_PEAKS, *_DESCRIPTIVE)


@dataclass(frozen=True)
class Sku:
    name: str
    peaks: Mapping[str, float] = field(default_factory=dict, hash=False)
    vendor: str | None = None
    arch: str | None = None

    def peak(self, case: Case) -> float | None:
        """In the case's own unit, if known."""
        return self.peaks.get(case.peak_column or "")

    def memory_limit(self, case: Case) -> float | None:
        """The case's rate if moving each operand once, at the memory's peak, took all its time."""
        bandwidth = self.peaks.get("memory_gb_s")
        if not (bandwidth and case.flops and case.footprint):
            return None
        return case.work * bandwidth * 1e9 / case.footprint


class Catalogue:
    def __init__(self, additions: Path | None = None) -> None:
        """The built-in SKUs. Rows in the CSV file `additions` add to them or replace them."""
        built_in = (resources.files(__package__) / "skus.csv").read_text()
        self._skus = _parse(built_in, "the built-in catalogue")
        if additions:
            self._skus.update(_parse(read_text(additions, "SKU file"), str(additions)))
        self._by_name = {_key(sku.name): sku for sku in self._skus.values()}
        self._by_parts = {_parts(sku.name): sku for sku in self._skus.values()}

    def names(self) -> set[str]:
        return {sku.name for sku in self._skus.values()}

    def find(self, name: str) -> Sku | None:
        """Looks up a SKU by its driver name, or by its own name in any spacing: `RX 9070 XT`.

        Only whole names match, so that an L40S is not taken for an L4, nor a MIG slice for a card.
        """
        key = _key(name)
        return self._skus.get(key) or self._by_name.get(key) or self._by_parts.get(_parts(key))

    def identify(self, driver_name: str) -> Sku:
        """An unknown card keeps its name."""
        return self.find(driver_name) or Sku(" ".join(driver_name.split()))

    def driver_names(self, sku: Sku) -> list[str]:
        return [name for name, other in self._skus.items() if other.name == sku.name]

    def has_model(self, text: str) -> bool:
        """Whether the text names a SKU, or a family of them such as `a100` or `h100_80gb`."""
        wanted = words(text) - _BRANDS
        names = (words(f"{driver_name} {sku.name}") for driver_name, sku in self._skus.items())
        has_number = any(re.search(r"[0-9]", word) for word in wanted)
        return bool(self.find(text)) or (has_number and any(wanted <= name for name in names))


def load_catalogue(additions: Location | None) -> Catalogue:
    additions = additions or os.environ.get("FLEETBENCH_SKUS")
    return Catalogue(Path(additions) if additions else None)


def _key(driver_name: str) -> str:
    return " ".join(driver_name.split()).casefold()


def words(name: str) -> frozenset[str]:
    return frozenset(re.findall(r"[^\W_]+", name.casefold()))


def _parts(name: str) -> tuple[str, ...]:
    """The runs of letters and of digits, in order of the alphabet and without the brand."""
    return tuple(sorted(re.findall(r"[0-9]+|[^\W0-9]+", " ".join(words(name) - _BRANDS))))


def _parse(text: str, source: str) -> dict[str, Sku]:
    sheet = parse_sheet(text, source, _COLUMNS)
    for column in _REQUIRED:
        if column not in sheet.columns:
            raise sheet.error(sheet.header_line, None, f"the header has no column named {column}")
    skus: dict[str, Sku] = {}
    for line, cells in sheet:
        try:
            sku = _sku(cells, sheet.delimiter)
            if skus.setdefault(_key(cells["driver_name"]), sku) != sku:
                raise InputError(f"{cells['driver_name']!r} is listed twice, with different values")
        except InputError as error:
            raise sheet.error(line, None, str(error)) from None
    if not skus:
        raise InputError(f"{source} lists no SKU under its header")
    return skus


def _sku(cells: Mapping[str, str], delimiter: str) -> Sku:
    for column in _REQUIRED:
        if not cells[column]:
            raise InputError(f"{column} is empty")
        if not _key(cells[column]).isprintable():  # the name would look right, but match no card
            raise InputError(f"{column} {cells[column]!r} holds an invisible character")
    for column, cell in cells.items():
        # An unknown column may hold remarks. If it holds numbers, it is likely a misspelt peak.
        if column not in _COLUMNS and possible_values(cell):
            raise unknown("column of numbers", column, (*_PEAKS, "notes"))
    peaks = {name: _peak(cells[name], name, delimiter) for name in _PEAKS if cells.get(name)}
    vendor, arch = (cells.get(column, "").lower() or None for column in ("vendor", "arch"))
    return Sku(" ".join(cells["sku"].split()), peaks, vendor, arch)


def _peak(text: str, column: str, delimiter: str) -> float:
    is_plain_csv = delimiter == "," and "," not in text
    values = possible_values(text, Decimal.POINT if is_plain_csv else None)
    if len(values) > 1:
        raise InputError(f"{column} {text!r} is ambiguous; write it with no thousands separator")
    if not values or min(values) <= 0:
        raise InputError(f"{column} must be a plain number above 0, or empty, not {text!r}")
    return values.pop()
