"""What `drain` did, or would do."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from fleetbench.aggregator.store.snapshot import Damage
from fleetbench.plumbing.text import abridge, plural


class Move(StrEnum):
    DRAIN = "drain"
    RETURN = "return"
    HOLD = "hold"
    """We hold it, and it is not ready to return."""
    LEAVE = "leave"
    """It should be out, and someone else holds it or its GPU has not been seen of late."""
    OVER_LIMIT = "over_limit"
    UNKNOWN = "unknown"
    """It should be out, and no node of the scheduler is surely the same."""
    FAILED = "failed"


class Step(NamedTuple):
    node: str
    step: Move
    reason: str
    device_id: str | None = None


@dataclass(frozen=True)
class Drained:
    steps: tuple[Step, ...]
    held: int
    """How many nodes fleetbench holds out now."""
    limit: int
    is_dry_run: bool = field(default=False, kw_only=True)
    exposed: tuple[tuple[str, str], ...] = field(default=(), kw_only=True)
    """A node, and a sentence on the work that still reaches its sick GPU."""
    damaged: tuple[Damage, ...] = field(default=(), kw_only=True)

    @property
    def ok(self) -> bool:
        """False if a sick node is in service, a step was refused, or a stored file is damaged."""
        return not (self.of(Move.OVER_LIMIT, Move.UNKNOWN, Move.FAILED) or self.damaged)

    def of(self, *moves: Move) -> list[Step]:
        return [step for step in self.steps if step.step in moves]

    @property
    def failure(self) -> str | None:
        failed = self.of(Move.FAILED)
        return f"{failed[0].node}: {failed[0].reason}" if failed else None

    def news(self) -> Iterator[str]:
        """A line for each change, and for what should have changed and did not."""
        yield from (f"Returned {step.node}: {step.reason}." for step in self.of(Move.RETURN))
        yield from (f"Drained {step.node}: {step.reason}." for step in self.of(Move.DRAIN))
        changed = {step.node for step in self.of(Move.DRAIN, Move.OVER_LIMIT)}
        yield from (text for node, text in self.exposed if node in changed)
        yield from self.problems()

    def reminders(self) -> Iterator[str]:
        """A line for each node that stays out, and for the work that is still on it."""
        yield from (f"Holding {step.node}: {step.reason}." for step in self.of(Move.HOLD))
        unchanged = {step.node for step in self.of(Move.HOLD, Move.LEAVE)}
        yield from (text for node, text in self.exposed if node in unchanged)

    def problems(self) -> Iterator[str]:
        if names := [step.node for step in self.of(Move.OVER_LIMIT)]:
            yield (
                f"Stopped at the limit of {plural(self.limit, 'node')} (--max-drained). "
                f"Still in service, with findings: {abridge(names, 12)}."
            )
        if names := [step.node for step in self.of(Move.UNKNOWN)]:
            yield (
                "Not drained, as the scheduler has no such node or the name is ambiguous: "
                f"{abridge(names, 12)}."
            )
