"""The interface for running a plan, on this machine or on a cluster."""

import math
import time
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from fractions import Fraction

from fleetbench.kernels.kernel import Tuning
from fleetbench.plumbing.errors import InputError
from fleetbench.schemas.device import Node
from fleetbench.schemas.plan import Plan, Result
from fleetbench.schemas.share import Share

# A whole fleet that goes from idle to full power can trip a breaker. A tenth of it is a safe step
# in load, and so are eight nodes: at about 10 kW for eight 700 W GPUs, that is two racks.
_SAFE_SHARE, _SAFE_NODES = Fraction(1, 10), 8
_LINK_NODES_A_NODE = 4  # link cases do next to no arithmetic, and are mostly set-up


@dataclass(frozen=True)
class Options:
    wait_s: float = 60.0
    """How long a device that someone else holds is tried again, before it is `busy`."""
    timeout_s: float = 120.0
    """A case's deadline, before the allowance for its size, iterations and duration."""
    tuning: Tuning = field(default_factory=dict, hash=False)
    max_nodes: int = _SAFE_NODES
    """How many nodes are under load at once. One that only waits for busy GPUs is not counted."""
    deadline_at: float | None = None
    """When, by `time.time`, all work stops. A case with no result by then is `pending`."""
    run_name: str | None = None
    """With one, a node is `busy` while a run of another name measures it."""
    max_link_nodes: int = _LINK_NODES_A_NODE * _SAFE_NODES
    """What `max_nodes` is for the other cases."""

    def __post_init__(self) -> None:
        if not 0 <= self.wait_s < math.inf:
            raise InputError(f"wait must be 0 or more seconds, not {self.wait_s:g}")
        if not 0 < self.timeout_s < math.inf:
            raise InputError(f"timeout must be above 0 seconds, not {self.timeout_s:g}")
        if self.max_nodes < 1:
            raise InputError(f"max-nodes must be 1 or more, not {self.max_nodes}")


def nodes_at_once(most: Share | None, chosen_nodes: int) -> int:
    if most is None:
        return max(_SAFE_NODES, math.floor(_SAFE_SHARE * chosen_nodes))
    return max(1, math.floor(most.of(chosen_nodes)))


def link_nodes_at_once(most: Share | None, chosen_nodes: int) -> int:
    return nodes_at_once(most, chosen_nodes) * (_LINK_NODES_A_NODE if most is None else 1)


def seconds_until(deadline_at: float | None) -> float:
    return math.inf if deadline_at is None else max(0.0, deadline_at - time.time())


class Executor(AbstractContextManager["Executor"]):
    """A context manager. Leaving it ends every process that it started."""

    description: str
    """Where the work runs, as in "measuring on ..."."""
    is_joined = False
    """Whether it joined an existing cluster, from which known nodes may be missing."""

    @abstractmethod
    def inventory(self, backend: str | None = None) -> list[Node]:
        """Every node with its devices, of one back end or of all that find GPUs."""

    @abstractmethod
    def execute(self, plan: Plan, options: Options) -> Iterator[list[Result]]:
        """Exactly one result for each target and case, as they come.

        A list is yielded at least once a second, empty if need be. If the run is cut off, by its
        deadline or the loss of the cluster, what is left is `pending`, with the reason.
        """

    def lock_run(self, run_id: str) -> None:
        """For a store that has no locks. Raises RunError if the cluster has this run under way."""

    def released_nodes(self) -> set[str]:
        """The names of nodes that the cluster is giving up, or has given up, on purpose."""
        return set()

    def new_nodes(self) -> list[str]:
        """The names of nodes that have joined since the inventory, and so are in no plan."""
        return []

    def close(self) -> None:
        """Ends what is still running."""

    def __exit__(self, *_: object) -> None:
        self.close()
