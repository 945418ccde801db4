"""What the policies need of a scheduler, which is reached through its own programs."""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from fleetbench.plumbing.errors import InputError


class NodeState(NamedTuple):
    is_out: bool
    reason: str
    """Why it is out, without what the scheduler has added to that itself."""
    is_reason_lost: bool = False
    """The scheduler has put a reason of its own in place of whatever was there."""
    unready: str | None = None
    """Why the scheduler could not use the node now, even if it were returned."""
    is_cordoned: bool = False
    """Someone else keeps it out too, by a mark that is apart from ours."""


class Job(NamedTuple):
    """A job or a pod that holds GPUs."""

    name: str
    gpus: frozenset[int] | None = None
    """Their indices on the node, or None if the scheduler does not say which they are."""
    is_ray_worker: bool = False
    """It hands its GPUs on to Ray's jobs, of which the scheduler knows nothing."""


class Scheduler(ABC):
    name: ClassVar[str]
    programs: ClassVar[tuple[str, ...]]
    job_noun: ClassVar[str] = "job"

    def __init__(self) -> None:
        for program in self.programs:
            if not shutil.which(program):
                raise InputError(f"working with {self.name} needs {program} on PATH")

    @abstractmethod
    def nodes(self) -> dict[str, NodeState]:
        """Every node, by the scheduler's name for it."""

    @abstractmethod
    def drain(self, node: str, reason: str) -> None:
        """Keeps new jobs off the node, and lets running ones finish."""

    @abstractmethod
    def resume(self, node: str) -> None: ...

    @abstractmethod
    def jobs(self, node: str, gpus: int) -> list[Job]:
        """Those on the node now. Indices are given only if the scheduler counts as many GPUs."""

    @abstractmethod
    def resume_command(self, node: str) -> str:
        """What a person would type to return the node."""

    @abstractmethod
    def evict_command(self, jobs: Sequence[Job]) -> str:
        """What a person would type to end these jobs."""
