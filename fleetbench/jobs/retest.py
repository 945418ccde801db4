"""Measuring again what looks slow, before the run reports it."""

import copy
import dataclasses
from collections.abc import Iterable, Iterator

from fleetbench.aggregator.database import Database
from fleetbench.schemas.plan import Plan, Result
from fleetbench.schemas.result import Status

# What turned slow in this run. A second result replaces the first, so a device with any other
# kind of finding is left alone: its first rows are the evidence.
_SUSPECTS = """
    SELECT device_id, case_id, impl, any_value(observed) AS rate FROM findings
    WHERE run_id = $run_id AND kind IN ('history', 'peer', 'fleet', 'reference')
        AND (severity = 'fail' OR action = 'retest') AND since = measured_at
        AND device_id NOT IN (
            SELECT device_id FROM findings WHERE run_id = $run_id AND change_pct IS NULL
        )
    GROUP BY ALL"""
# These say nothing of the device, and leave the first result standing.
_NO_ANSWER = (Status.BUSY, Status.PENDING, Status.LOST, Status.UNSUPPORTED)


class Retest:
    def __init__(self, plan: Plan, run_id: str, database: Database) -> None:
        rows = database.fetch(_SUSPECTS, run_id=run_id)
        self._first_rates = {(r["device_id"], r["case_id"], r["impl"]): r["rate"] for r in rows}
        devices = {row["device_id"] for row in rows}
        targets = (
            dataclasses.replace(
                target,
                cases=tuple(
                    case
                    for case in target.cases
                    if (target.device_id, case.id, target.impl_of(case)) in self._first_rates
                ),
            )
            for target in plan
            if target.device_id in devices
        )
        self.plan: Plan = tuple(target for target in targets if target.cases)

    def within(self, plan: Plan) -> "Retest":
        """The part that concerns these targets."""
        part, ids = copy.copy(self), {target.device_id for target in plan}
        part.plan = tuple(target for target in self.plan if target.device_id in ids)
        return part

    def replacements(self, results: Iterable[Result]) -> Iterator[Result]:
        """The results that replace the first ones. A verified one keeps the first rate."""
        for target, case, outcome in results:
            if outcome.status is Status.OK:
                first_rate = self._first_rates[target.device_id, case.id, target.impl_of(case)]
                rates = dataclasses.replace(outcome.rates, first_rate=first_rate)
                outcome = dataclasses.replace(outcome, rates=rates)
            if outcome.status not in _NO_ANSWER:
                yield Result(target, case, outcome)
