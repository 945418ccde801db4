"""Keeps a run's holds coming, and has each visited in a thread of its own, until the deadline."""

import contextlib
import os
import time
from collections.abc import Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from datetime import UTC, datetime

from fleetbench.agent.executor import seconds_until
from fleetbench.agent.result_tracker import DEADLINE_PASSED, TICK_S
from fleetbench.jobs.visit import Run, Visit
from fleetbench.plumbing.errors import RunError
from fleetbench.plumbing.text import abridge
from fleetbench.plumbing.threads import in_thread
from fleetbench.schedulers.hold_queue import POLL_S, HoldQueue, Need
from fleetbench.schedulers.holds import Holder
from fleetbench.schedulers.keeper import keeping
from fleetbench.schemas.plan import Result
from fleetbench.schemas.result import Outcome, Status

_JOIN_S, _JUDGE_S = 30.0, 240.0
_SILENT_SCHEDULER_S = 600.0


class HoldLoop:
    def __init__(self, run: Run, holder: Holder) -> None:
        self._run, self._holder = run, holder
        self._visits: dict[Future[None], Visit] = {}
        self._failing_since: float | None = None

    def measure(self, needs: Mapping[str, Need], node_s: float) -> None:
        """Stores a result for each case. One that a hold was working on at the end is `pending`."""
        run, planned_at = self._run, datetime.now(UTC)
        options = run.request.execution
        # Time for a second measurement of what looks slow, for two hangs, and for the judge.
        limit_s = _JOIN_S + 2 * (node_s + options.timeout_s) + _JUDGE_S
        last_call_s = min(_JOIN_S + node_s, seconds_until(options.deadline_at) / 4)
        door = run.executor.open_door(
            os.environ.get("FLEETBENCH_HEAD_IP") or self._holder.head_ip()
        )
        queue = HoldQueue(self._holder, needs, options.max_nodes, options.wait_s)
        try:
            with keeping(self._holder), contextlib.ExitStack() as first:
                first.callback(run.is_ending.set)
                self._holder.open(door, limit_s, options.deadline_at)
                self._serve(queue, last_call_s)
        finally:
            wait(self._visits)
        for node in run.roster.nodes:
            if failure := queue.failures.get(node):
                outcome = Outcome(Status.LOST, failure)
            elif node in queue.running:
                outcome = Outcome(Status.PENDING, DEADLINE_PASSED)
            else:
                # As of the plan, since this says nothing of what has become of the card since.
                outcome = Outcome(Status.BUSY, queue.why_not(node), measured_at=planned_at)
            run.store(
                [Result(t, case, outcome) for t in run.roster.left_on(node) for case in t.cases]
            )

    def _serve(self, queue: HoldQueue, last_call_s: float) -> None:
        deadline_at, poll_at = self._run.request.execution.deadline_at, 0.0
        while not queue.is_done and (left_s := seconds_until(deadline_at)):
            if time.monotonic() >= poll_at:
                self._poll(queue, may_ask=left_s > last_call_s)
                poll_at = time.monotonic() + POLL_S
            self._run.store([])
            if not self._visits:
                time.sleep(min(TICK_S, left_s))
            for ended in wait(self._visits, TICK_S, FIRST_COMPLETED).done:
                if not seconds_until(deadline_at):
                    return
                ended.result()
                self._finish(queue, self._visits.pop(ended))
                poll_at = 0.0  # which releases it
            queue.check()

    def _finish(self, queue: HoldQueue, visit: Visit) -> None:
        nodes, failed_before = visit.hold.nodes, set(queue.failures)
        done = [node for node in nodes if not self._run.roster.left_on(node)]
        if len(done) < len(nodes):
            done = []  # nodes that are held together are each other's partners
        queue.finish(visit.hold, done, visit.is_useful, visit.failure)
        if new := [node for node in nodes if node in queue.failures.keys() - failed_before]:
            self._run.progress.warning(f"on {abridge(new, 4)}, {queue.failures[new[0]]}")

    def _poll(self, queue: HoldQueue, may_ask: bool) -> None:
        try:
            queue.poll(may_ask)
            self._failing_since = None
        except RunError as error:
            if self._failing_since is None:
                self._failing_since = time.monotonic()
                self._run.progress.warning(f"{error}; trying again")
            if time.monotonic() > self._failing_since + _SILENT_SCHEDULER_S:
                raise
        for hold in {*queue.running.values()} - {visit.hold for visit in self._visits.values()}:
            offered = {
                node: queue.capacities[node].gpus for node in hold.nodes if node in queue.capacities
            }
            visit = Visit(self._run, hold, offered)
            self._visits[in_thread(visit.make)] = visit
