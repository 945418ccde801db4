"""What a node's link process is asked, and what it answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from fleetbench.schemas.ops.links import LinkCase
from fleetbench.schemas.result import Code, Outcome, Route


@dataclass(frozen=True)
class Open:
    """One GPU at a time, so that one that hangs is known."""

    device_id: str


@dataclass(frozen=True)
class LoadLibrary:
    """Before a collective, so that no node waits for one that lacks NCCL."""

    makes_id: bool


@dataclass(frozen=True)
class Run:
    case: LinkCase
    """Any member's: all have the same id, size and count of launches."""
    members: tuple[str, ...]
    """Device ids, by rank."""
    reporting: tuple[str, ...]
    """Those that have a row. A copy's destination has none."""
    meeting: bytes = b""
    """NCCL's id, which one node made."""


Request = Open | LoadLibrary | Run


@dataclass(frozen=True)
class Begun:
    """What the process tells its parent of a step, in case it never gets to answer."""

    code: Code = field(default_factory=Code)
    paths: Mapping[tuple[int, int], Route] = field(default_factory=dict)


@dataclass(frozen=True)
class Reply:
    outcomes: Mapping[str, Outcome] = field(default_factory=dict)
    """Of the node's rows, by device id."""
    failure: Outcome | None = None
    """Why the request was not carried out. It is `pending` if the process was halted."""
    meeting: bytes = b""
