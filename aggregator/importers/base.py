"""What an importer is given, and what it returns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple, Protocol

from fleetbench.aggregator.importers.dates import DateOrder
from fleetbench.plumbing.errors import InputError
from fleetbench.plumbing.numbers import Decimal
from fleetbench.schemas.ops.gemm import Shape
from fleetbench.schemas.skus import Catalogue

# Limits for all the files of one import. It is held in memory, to be stored whole or not at all.
MAX_BYTES = 512 * 2**20
MAX_ROWS = 2_000_000
# Thousands of times faster than any GPU. A larger value is in another unit, or is not a rate.
MAX_RATE = 1e8
_METAVARS = {"device": "ID", "measured_at": "TIME", "shape": "MxNxK"}


@dataclass(frozen=True)
class Options:
    """The options of `import`. Each applies only where a file lacks the information."""

    catalogue: Catalogue
    sku: str | None = None
    measured_at: datetime | None = None
    shape: Shape | None = None
    tag: str | None = None
    node: str | None = None
    device: str | None = None
    decimal: Decimal | None = None
    date_order: DateOrder | None = None


class Measurement(NamedTuple):
    """One case, as it ran on one or more GPUs of a node. Each GPU becomes a row of `results`."""

    line: int
    rates: Mapping[str | None, float | None]
    """Each GPU's rate in the case's unit, by its UUID or its index on the node.

    A rate is None after a failure, or if `columns` gives it. So is a GPU that `pci_bus_id` names.
    """
    columns: Mapping[str, Any]
    """All else that is known, by its column in `results`: `source`, `node`, `dtype`, `m`, ...

    Two more keys are allowed. `time_ms`, the time of one launch, can replace the rate. `variant`
    names a configuration that must not be compared with others.
    """


@dataclass(frozen=True)
class Contents:
    measurements: Iterable[Measurement]
    notes: Sequence[str] = ()
    """Tells the user what was left out or assumed."""
    headings: Sequence[str] = ()
    """The column names of a table, so that errors can give a column's number."""
    has_unique_keys: bool = False
    """Each measurement has a run_id, and no two share a GPU and case with the same run or time."""


class Importer(Protocol):
    """A module with these two functions, listed in `loading.IMPORTERS`."""

    def matches(self, text: str) -> bool:
        """Whether a file is in this importer's format."""

    def read(self, text: str, path: str, options: Options) -> Contents:
        """Raises InputError, with the path and line, for a broken file."""


def require(options: Options, path: str, why: str, *names: str) -> None:
    """Asks for those of these options that were not given."""
    if lacking := [name for name in names if getattr(options, name) is None]:
        flags = (f"--{name.replace('_', '-')} {_METAVARS.get(name, 'NAME')}" for name in lacking)
        raise InputError(f"{path}: {why}; give {' and '.join(flags)}")


def check_count(count: int, path: str) -> None:
    if count > MAX_ROWS:
        raise InputError(f"{path}: one import takes at most {MAX_ROWS:,} results; split it")
