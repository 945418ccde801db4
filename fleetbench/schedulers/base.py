"""What draining needs of a scheduler, which is reached through its own programs."""

import shutil
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

from fleetbench.plumbing.errors import InputError, RunError

_TIMEOUT_S = 60


class NodeState(NamedTuple):
    is_out: bool
    reason: str
    """Why it is out, as the scheduler has it."""


class Scheduler(ABC):
    name: ClassVar[str]
    programs: ClassVar[tuple[str, ...]]

    def __init__(self) -> None:
        for program in self.programs:
            if not shutil.which(program):
                raise InputError(f"draining through {self.name} needs {program} on PATH")

    @abstractmethod
    def nodes(self) -> dict[str, NodeState]:
        """Every node, by the scheduler's name for it."""

    @abstractmethod
    def drain(self, node: str, reason: str) -> None:
        """Keeps new jobs off the node, and lets running ones finish."""

    @abstractmethod
    def resume(self, node: str) -> None: ...


def output_of(*command: str, environment: Mapping[str, str] | None = None) -> str:
    """Raises RunError, with the program's own words, unless it succeeds."""
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            env=environment,
            timeout=_TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        raise RunError(f"{command[0]} did not answer within {_TIMEOUT_S} s") from None
    except OSError as error:
        raise RunError(f"{command[0]} cannot be run: {error.strerror}") from None
    if done.returncode:
        said = (done.stderr.strip() or done.stdout.strip()).splitlines()
        raise RunError(f"{command[0]} failed: {said[-1] if said else f'code {done.returncode}'}")
    return done.stdout
