"""What a run needs of a scheduler, to measure nodes inside holds.

A hold is a short job or pod, in which a Ray worker joins the run.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Mapping
from enum import Enum, auto
from types import MappingProxyType
from typing import ClassVar, NamedTuple

from fleetbench.agent.cluster.executor import Door

PREFIX = "fleetbench-hold"
"""Of every hold's name. deploy/slurm/gate.sh knows it too."""


class Capacity(NamedTuple):
    """One node's GPUs, as the scheduler counts them."""

    gpus: int
    free: int
    jobs: int
    """How many of other people's jobs have GPUs there. 0 if the scheduler does not say."""
    pool: str
    """One hold can name only nodes of the same pool, such as a partition."""
    occupancy: Hashable = None
    """It changes whenever other GPUs may be the free ones."""
    obstacle: str | None = None
    """Why no hold could start there now, even if it were idle."""
    labels: Mapping[str, str] = MappingProxyType({})


class Ask(NamedTuple):
    """So many GPUs on any one of the nodes or, if `is_gang`, on each of them at once."""

    nodes: tuple[str, ...]
    gpus: int
    pool: str
    is_gang: bool = False


class Phase(Enum):
    PENDING = auto()
    STARTED = auto()
    """It has its GPUs. Its worker may not have joined yet."""
    TAKEN_BACK = auto()
    """It was preempted or cancelled, which is nobody's fault."""
    FAILED = auto()


class HoldState(NamedTuple):
    phase: Phase
    node: str | None = None
    note: str = ""
    """The scheduler's words on why it waits, or failed."""


class Holder(ABC):
    """The holds of one run. A copy of it must be able to `close` in another process."""

    has_gangs: ClassVar[bool]
    """Whether the scheduler starts a hold's nodes all at once, and holds none meanwhile."""

    def __init__(self, run_id: str) -> None:
        self.prefix = f"{PREFIX}-{run_id}"
        self.retests: Mapping[str, str] = {}
        """The nodes that fleetbench has drained and this run must reach, with the reasons given."""

    @abstractmethod
    def capacities(self) -> Mapping[str, Capacity]:
        """Of each node that has GPUs."""

    def head_ip(self) -> str | None:
        """This machine's address as the nodes see it, if that may not be its usual one."""
        return None

    @abstractmethod
    def open(self, door: Door, limit_s: float, deadline_at: float | None) -> None:
        """Before the first `submit`. The scheduler ends a hold that has run for `limit_s`."""

    @abstractmethod
    def submit(self, name: str, ask: Ask) -> None: ...

    @abstractmethod
    def states(self) -> Mapping[str, HoldState]:
        """By name. A hold that is left out has been taken back."""

    @abstractmethod
    def release(self, names: Collection[str]) -> None: ...

    @abstractmethod
    def close(self) -> None:
        """Ends every hold of the run, and undoes whatever else it has changed."""
