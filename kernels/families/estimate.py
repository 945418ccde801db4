"""What the estimates of both pipes share. They serve only to rank configurations for a shape."""

import functools
import tomllib
from abc import ABC, abstractmethod
from importlib import resources
from typing import Any, Generic, NamedTuple, Self, TypeVar

from fleetbench.schemas.dtypes import DType

CACHE_LINE, SECTOR = 128, 32  # bytes

TilingType = TypeVar("TilingType")


class Work(NamedTuple):
    tasks: int
    task_k_bytes: int
    parts: int
    """Of K."""
    memory_bytes: int
    is_split_in_cluster: bool = False
    lost_units: int = 0
    """To clusters that split K, as their size does not divide every group of SMs."""


class Costs(ABC, Generic[TilingType]):
    """Its fields are cycles of one SM, and their values are in costs.toml."""

    @classmethod
    def of(cls, family: str, dtype: DType, arch: str) -> Self:
        wanted = {"families": family, "dtypes": dtype, "archs": arch}
        values: dict[str, Any] = {}
        for entry in _entries():
            if all(value in entry.get(key, [value]) for key, value in wanted.items()):
                values |= {name: cost for name, cost in entry.items() if name not in wanted}
        return cls(**values)

    @abstractmethod
    def burst_cycles(self, tiling: TilingType, work: Work, units: int) -> float:
        """Of a launch, below the power limit."""

    def cycles(self, tiling: TilingType, work: Work, units: int) -> float:
        """Of a launch, under sustained load."""
        return self.burst_cycles(tiling, work, units)


def slowest(*times: float, power: int = 6) -> float:
    """Steps that overlap take as long as the slowest, and a little more where others come near."""
    return float(sum(time**power for time in times) ** (1 / power))


@functools.cache
def _entries() -> list[dict[str, Any]]:
    text = (resources.files("fleetbench.kernels") / "costs.toml").read_text()
    return list(tomllib.loads(text)["costs"])
