"""The seam between a plan and the place where it runs."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

from fleetbench.kernels.kernel import Tuning
from fleetbench.schemas.device import Node
from fleetbench.schemas.errors import InputError
from fleetbench.schemas.plan import Plan, Result


@dataclass(frozen=True)
class Options:
    wait_s: float = 60.0
    """How long a device that someone else holds is tried again, before it is `busy`."""
    timeout_s: float = 120.0
    """A case's deadline, before the allowance for its size, iterations and duration."""
    tuning: Tuning = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if not 0 <= self.wait_s < math.inf:
            raise InputError(f"wait must be 0 or more seconds, not {self.wait_s:g}")
        if not 0 < self.timeout_s < math.inf:
            raise InputError(f"timeout must be above 0 seconds, not {self.timeout_s:g}")


class Executor(ABC):
    """A context manager. Leaving it ends every process that it started."""

    description: str
    """Where the work runs, as in "measuring on ..."."""

    @abstractmethod
    def inventory(self, backend: str | None = None) -> list[Node]:
        """Every node with its devices, of one back end or of all that find GPUs."""

    @abstractmethod
    def execute(self, plan: Plan, options: Options) -> Iterator[list[Result]]:
        """Exactly one result for each target and case, as they come.

        A list is yielded at least once a second, empty if need be.
        """

    def close(self) -> None:  # noqa: B027 (optional)
        """Ends what is still running."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
