"""What every family has."""

import dataclasses
import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

from fleetbench.kernels.launch import Launch
from fleetbench.schemas.dtypes import DType
from fleetbench.schemas.operands import Scalars

Addresses = Mapping[str, int]
Defines = dict[str, int | str]


class Card(NamedTuple):
    """All that the choice by shape knows of a GPU, so that like cards run like kernels."""

    arch: str
    units: int
    shared_bytes: int


class CheckLayout(NamedTuple):
    """The buffer `checks` of tile_check.cuh: a log for all tiles, one for each, then checksums."""

    tiles: int
    threads: int
    """Those that hold a tile's sums."""

    @property
    def log_bytes(self) -> int:
        return 16 * (1 + self.tiles)

    @property
    def nbytes(self) -> int:
        return self.log_bytes + 4 * self.tiles * self.threads


@dataclass(frozen=True)
class Config(ABC):
    """Each `case` below is of the operation that the family implements."""

    family: ClassVar[str]
    """The name of the source file, and of the kernel in it."""
    choices: ClassVar[dict[str, tuple[int, ...]]]
    """The values of each field that `kernels tune` tries."""
    reads_source_arch: ClassVar[bool] = False
    """Whether the source picks its instructions by the define SOURCE_ARCH."""

    @abstractmethod
    def is_valid(self, dtype: DType) -> bool:
        """Whether the source can be compiled with these values."""

    @abstractmethod
    def launch(self, case: Any, at: Addresses, scalars: Scalars, units: int) -> Launch:
        """The launch for operands at the given addresses, on a device with `units` SMs."""

    def shared_bytes(self, dtype: DType) -> int:
        return 0

    def check_layout(self, case: Any) -> CheckLayout | None:
        """None, unless every launch checks its tiles."""
        return None

    def partial_sums_bytes(self, case: Any) -> int:
        """The size of the buffer `partial_sums` of split_k.cuh, which starts as zeros."""
        return 0

    def for_shape(self, case: Any, card: Card) -> Self:
        """What to run in place of this default."""
        return self

    def lacks(self, case: Any) -> str | None:
        """Why this family cannot run the case, if it cannot."""
        return None

    def defines(self, case: Any) -> Defines:
        return {name.upper(): value for name, value in dataclasses.asdict(self).items()}

    def neighbours(self) -> Iterator[Self]:
        """Configurations that differ from this one in one field, then those that differ in two."""
        for count in (1, 2):
            for names in itertools.combinations(self.choices, count):
                others = [[v for v in self.choices[n] if v != getattr(self, n)] for n in names]
                for values in itertools.product(*others):
                    yield dataclasses.replace(self, **dict(zip(names, values, strict=True)))

    def changes_from(self, other: "Config") -> str:
        return " ".join(part for part in str(self).split() if part not in str(other).split())

    def __str__(self) -> str:
        return " ".join(f"{name}={value}" for name, value in dataclasses.asdict(self).items())
