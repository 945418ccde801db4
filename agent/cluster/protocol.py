"""The messages that the executor sends to the driver process.

Each goes with a number of its own, which its replies carry too. None in its place cancels it.
"""

from dataclasses import dataclass, field
from pathlib import Path

from fleetbench.agent.executor import Options
from fleetbench.agent.result_tracker import Work

HOLD_LABEL = "fleetbench/hold"
"""Of a Ray worker inside a hold. Its value is the hold's name."""
OBJECT_STORE_BYTES = 2**27  # rows are small, and Ray would claim 30% of the memory


@dataclass(frozen=True)
class PrivateRay:
    """A Ray instance to start on this machine, for one run."""

    folder: Path
    gpus: int


@dataclass(frozen=True)
class OwnHead:
    """A head to start on this machine, for one run's holds to join."""

    folder: Path
    ip: str | None
    token: str = field(repr=False)


@dataclass(frozen=True)
class ClaimLock:
    """Asks for the lock on a run. The reply is its holder, or None if that is not yet known."""

    run_id: str
    holder: str


@dataclass(frozen=True)
class AwaitHold:
    """The reply is the hold's nodes, once they have joined, less any that lag minutes behind."""

    name: str
    nodes: int
    gpus: int
    """On each node."""
    backend: str | None


@dataclass(frozen=True)
class TakeInventory:
    """The reply is a list of nodes, whose keys are Ray's ids for them."""

    backend: str | None
    straggler_s: float
    """After this long, stop waiting for nodes that are much slower than the others."""


@dataclass(frozen=True)
class ListNodes:
    """The reply is the names of the live nodes, by key."""


@dataclass(frozen=True)
class ListReleased:
    """The reply is the names of the nodes that Ray is taking away, or has taken away."""


@dataclass(frozen=True)
class Execute:
    """The replies are lists of `CaseResult`, then None."""

    work: Work
    options: Options
