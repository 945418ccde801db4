"""What the executor and the driver's process say to each other."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fleetbench.agent.executor import Options
from fleetbench.agent.ledger import Work

MASK = "CUDA_VISIBLE_DEVICES"


@dataclass(frozen=True)
class Private:
    """A Ray to start."""

    folder: Path
    gpus: int


@dataclass(frozen=True)
class TakeInventory:
    """The reply is a list of nodes."""

    backend: str | None


@dataclass(frozen=True)
class Execute:
    """The replies are lists of answers, and then None. Any message cuts the work short."""

    work: Work
    options: Options


class Place(NamedTuple):
    """What `Node.key` holds."""

    node_id: str
    mask: str | None
    """The one with which Ray was started there."""

    def gpu_id(self, ordinal: int) -> str:
        """Ray's name for a GPU. It is a string, since a mask may hold UUIDs."""
        return self.mask.split(",")[ordinal] if self.mask else str(ordinal)

    @property
    def key(self) -> str:
        return json.dumps(self)

    @classmethod
    def from_key(cls, key: str) -> "Place":
        return cls(*json.loads(key))
