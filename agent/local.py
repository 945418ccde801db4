"""Runs a plan on this machine, without Ray."""

from collections.abc import Iterator

from fleetbench.agent.executor import Executor, Options
from fleetbench.agent.inventory import this_machine
from fleetbench.agent.isolation import Crew
from fleetbench.agent.ledger import TICK_S, Answer, Work, account
from fleetbench.schemas.device import Node
from fleetbench.schemas.plan import Plan, Result


class LocalExecutor(Executor):
    description = "this machine"

    def __init__(self) -> None:
        self._crews: list[Crew] = []

    def inventory(self, backend: str | None = None) -> list[Node]:
        return [this_machine(backend)]

    def execute(self, plan: Plan, options: Options) -> Iterator[list[Result]]:
        return account(plan, lambda work: self._measure(work, options))

    def close(self) -> None:
        while self._crews:
            self._crews.pop().close()

    def _measure(self, work: Work, options: Options) -> Iterator[list[Answer]]:
        crew = Crew(work, options)
        self._crews.append(crew)
        try:
            while (answers := crew.collect(TICK_S)) is not None:
                yield answers
        finally:
            crew.close()
