"""Judges a run that is still under way, for the nodes whose holds are about to end."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from fleetbench.aggregator.database import Database
from fleetbench.aggregator.store.writer import RunWriter
from fleetbench.jobs.request import Request
from fleetbench.jobs.retest import Retest
from fleetbench.plumbing.threads import Batched
from fleetbench.schemas.plan import Plan


class _Question(NamedTuple):
    plan: Plan
    may_retest: bool


class Checkpoint:
    """Judging a large store takes many seconds, so the holds that end meanwhile share one."""

    def __init__(
        self,
        request: Request,
        writer: RunWriter,
        drain: Callable[[Database, Collection[str]], object] | None,
    ) -> None:
        """`drain` takes out those of the named nodes that are sick."""
        self._request, self._writer, self._drain = request, writer, drain
        self._judge = Batched(self._judge_all)

    def retest_or_drain(self, plan: Plan) -> Retest:
        """What looks slow must be measured again. If nothing does, this is as `drain`."""
        return self._judge(_Question(plan, may_retest=True)).within(plan)

    def drain(self, plan: Plan) -> None:
        if self._drain:
            self._judge(_Question(plan, may_retest=False))

    def _judge_all(self, questions: list[_Question]) -> Retest:
        self._writer.flush()
        with self._request.database() as database:
            open_to_doubt = (t for plan, may_retest in questions if may_retest for t in plan)
            retest = Retest(tuple(open_to_doubt), self._writer.run_id, database)
            settled = {target.node.name for plan, _ in questions for target in plan}
            settled -= {target.node.name for target in retest.plan}
            if self._drain and settled:
                self._drain(database, settled)
        return retest
