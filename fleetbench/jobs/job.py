"""One run from start to end: plan, execute, store, report and notify."""

import contextlib
import dataclasses
import shlex
import threading
import time
from collections.abc import Collection, Sequence
from datetime import datetime

import pyarrow as pa

from fleetbench.agent.cluster import ClusterExecutor
from fleetbench.agent.executor import Executor, link_nodes_at_once, nodes_at_once, seconds_until
from fleetbench.agent.local import LocalExecutor
from fleetbench.aggregator import incidents
from fleetbench.aggregator.database import Database
from fleetbench.aggregator.reports import coverage
from fleetbench.aggregator.scope import show_run
from fleetbench.aggregator.store.writer import RunWriter
from fleetbench.jobs import fleet, link_rounds, resume, settings
from fleetbench.jobs.holds import Holds
from fleetbench.jobs.missing_devices import Memory
from fleetbench.jobs.options import RunOptions
from fleetbench.jobs.plan import Planned, make_plan, open_past
from fleetbench.jobs.preview import Preview, preview, shortfall
from fleetbench.jobs.request import new_request
from fleetbench.jobs.retest import Retest
from fleetbench.notify.notifier import Notifier
from fleetbench.plumbing.errors import FleetbenchError, RunError, describe
from fleetbench.plumbing.garbage import less_garbage_collection
from fleetbench.plumbing.text import abridge, plural
from fleetbench.schedulers import scheduler_named
from fleetbench.schedulers.drainer import Drainer
from fleetbench.schemas.device import Node
from fleetbench.schemas.plan import Plan, Result, Target
from fleetbench.schemas.result import ReasonCode, Status


class Interrupted(KeyboardInterrupt):
    """Ctrl-C cut a run short. The results so far are stored, and the rest are `pending`."""

    def __init__(self, partial: coverage.Report) -> None:
        super().__init__(f"run {partial.run_id} was interrupted")
        self.report = partial


class Job:
    def __init__(self, options: RunOptions, notifier: Notifier) -> None:
        """Checks all that can be checked without a cluster, and writes nothing."""
        started_at = time.time()
        if options.deadline:
            notifier.deadline_at = started_at + options.deadline
        options.check()
        self._resumed = None if options.resume is None else resume.find(options, started_at)
        self._request = self._resumed.request if self._resumed else new_request(options, started_at)
        self._options = self._request.options  # with those that a resumed run inherits
        self._notifier, self._progress = notifier, notifier.progress
        notifier.set_files(options.html, options.prometheus)
        run_id = self._resumed.run_id if self._resumed else None
        self._writer = RunWriter(self._request.store, self._options.tag, run_id=run_id)
        self._scheduler = None if options.drain is None else scheduler_named(options.drain)
        self._holds = None if self._options.via is None else Holds(self._request, self._writer)
        self._storing = threading.Lock()
        self._drain_error: str | None = None
        self._is_resumable = False
        self._has_pending = False
        self._judged: Database | None = None
        """The store with the whole of this run, if it is open and has been judged already."""

    def preview(self) -> Preview:
        with contextlib.closing(self._writer):
            pending = self._writer.reopen() if self._resumed else None
            with self._connect() as executor:
                if self._resumed:
                    _, (plan, _) = self._plan_the_rest(self._resumed, pending, executor)
                    self._announce(executor, plan, self._resumed.chosen_nodes, [])
                else:
                    _, (plan, chosen, notes) = self._plan(executor, is_dry_run=True)
                    self._announce(executor, plan, _count_nodes(chosen), notes)
        return preview(plan, self._request.execution)

    def run(self) -> coverage.Report:
        if hours := self._options.start_between:
            hours.check(datetime.now().astimezone())
        try:
            return self._run()
        finally:
            if self._judged:
                self._judged.close()

    def _run(self) -> coverage.Report:
        try:
            with contextlib.closing(self._writer), less_garbage_collection():
                empty_report = self._measure_and_store()
        except KeyboardInterrupt:
            if not self._is_resumable:
                raise
            raise Interrupted(self._report("Interrupted", may_drain=False)) from None
        except RunError as error:
            if not self._is_resumable:
                raise
            raise RunError(f"{error}; once that is fixed, {self._how_to_resume()}") from error
        if empty_report is None:
            return self._report("Cut off", may_drain=True)
        if empty_report.nothing_measured:
            self._notifier.post_failure(f"Nothing was measured: {empty_report.nothing_measured}.")
        else:
            with self._request.database() as database:
                self._notifier.refresh_files(database)
                self._act(database)
            return dataclasses.replace(empty_report, drain_error=self._drain_error)
        return empty_report

    def _measure_and_store(self) -> coverage.Report | None:
        """Returns a report only if the plan was empty, in which case no run is stored."""
        if self._resumed:
            self._resume(self._resumed)
        elif empty_report := self._start():
            return empty_report
        # Publishing a large run takes memory, so it waits until the plan has been freed.
        if not self._has_pending:
            self._writer.publish()
        return None

    def _start(self) -> coverage.Report | None:
        with self._connect() as executor:
            nodes, (plan, chosen, notes) = self._plan(executor)
            self._announce(executor, plan, _count_nodes(chosen), notes)
            if not plan:
                empty = coverage.of_nothing(fleet.no_gpu(nodes))
                # If devices were chosen, then none was overdue or suspect, which is no failure.
                return dataclasses.replace(empty, nothing_measured=None) if chosen else empty
            record = settings.record(self._request, self._place(executor), nodes, plan)
            self._writer.begin(plan, record, ReasonCode.QUEUED if self._holds else None)
            self._is_resumable = True
            self._lock(executor)
            self._execute(executor, plan, chosen)
        return None

    def _resume(self, run: resume.UnfinishedRun) -> None:
        pending = self._writer.reopen()
        if not len(pending):  # only publishing failed, and that needs no cluster
            self._is_resumable = True
            return
        with self._connect() as executor:
            self._lock(executor)
            nodes, (plan, lost) = self._plan_the_rest(run, pending, executor)
            resuming = f"Resuming {plural(len(pending), 'case')}."
            self._announce(executor, plan, run.chosen_nodes, [resuming])
            self._is_resumable = True
            resume.give_up(
                lost, [] if self._holds else nodes, self._writer
            )  # those have not answered
            if plan:
                self._execute(executor, plan, chosen=plan)

    def _plan(self, executor: Executor, is_dry_run: bool = False) -> tuple[list[Node], Planned]:
        nodes = [] if self._holds else executor.inventory(self._options.backend)
        with open_past(self._request) as past:
            memory = Memory(self._request, past)
            nodes = self._holds.presume(memory, past) if self._holds else nodes
            planned = make_plan(self._request, nodes, executor, past, memory)
            # This run may end a fault that no command has logged, as a gate judges no fleet.
            if (
                past
                and not is_dry_run
                and (self._options.suspects or incidents.has_unseen_gate(past))
            ):
                self._log_incidents(past)
        return nodes, planned

    def _plan_the_rest(
        self, run: resume.UnfinishedRun, pending: pa.Table, executor: Executor
    ) -> tuple[list[Node], resume.Remaining]:
        if self._holds:
            with self._request.database() as past:
                nodes = self._holds.presume(Memory(self._request, past), past)
        else:
            nodes = executor.inventory(self._options.backend)
        return nodes, resume.remaining(run, pending, nodes, self._place(executor))

    def _connect(self) -> Executor:
        options, deadline_at = self._options, self._request.execution.deadline_at
        if self._holds:
            return self._holds.connect()
        if options.is_cluster:
            return ClusterExecutor(options.address, deadline_at, options.wheels)
        return LocalExecutor(deadline_at)

    def _place(self, executor: Executor) -> str:
        return self._holds.description if self._holds else executor.description

    def _lock(self, executor: Executor) -> None:
        if not self._writer.is_locked:
            executor.lock_run(self._writer.run_id)

    def _execute(self, executor: Executor, plan: Plan, chosen: Sequence[Target]) -> None:
        if warning := shortfall(plan, self._request.execution):
            self._progress.message(warning)
        self._progress.planned(self._writer.run_id, plan)
        try:
            if self._holds:
                drain = self._act if self._scheduler else None
                self._holds.measure(plan, chosen, self._request, self._store, drain, self._progress)
                return
            for results in executor.execute(plan, self._request.execution):
                self._store(results)
        finally:
            self._writer.flush()
        if not self._has_pending and seconds_until(self._request.execution.deadline_at):
            self._try_links_again(executor, plan)
            self._retest(executor, plan)
        if late := executor.new_nodes():
            self._progress.message(f"Joined during the run, and not measured: {abridge(late, 8)}.")

    def _store(self, results: Sequence[Result]) -> None:
        with self._storing:
            self._writer.add(results)
            self._progress.advanced(results)
            self._has_pending |= any(r.outcome.status is Status.PENDING for r in results)

    def _try_links_again(self, executor: Executor, plan: Plan) -> None:
        def measure(again: Plan) -> bool:
            is_cut_off = False
            try:
                for results in executor.execute(again, self._request.execution):
                    # These were in no stored plan, so what did not run leaves no gap.
                    ran = [r for r in results if r.outcome.status is not Status.PENDING]
                    is_cut_off |= len(ran) < len(results)
                    self._writer.add(ran)
            finally:
                self._writer.flush()
            return not is_cut_off

        run_id, say = self._writer.run_id, self._progress.message
        link_rounds.run_further_rounds(plan, run_id, measure, self._request.database, say)

    def _retest(self, executor: Executor, plan: Plan) -> None:
        with contextlib.ExitStack() as cleanup:
            database = cleanup.enter_context(self._request.database())
            retest = Retest(plan, self._writer.run_id, database)
            if not (retest.plan and seconds_until(self._request.execution.deadline_at)):
                self._judged = database
                cleanup.pop_all()
                return
        cases = plural(sum(len(target.cases) for target in retest.plan), "case")
        devices = plural(len(retest.plan), "device")
        self._progress.message(f"Measuring again what looks slow: {cases} on {devices}.")
        try:
            for results in executor.execute(retest.plan, self._request.execution):
                self._writer.add(retest.replacements(results))
        finally:
            self._writer.flush()

    def _announce(
        self, executor: Executor, plan: Plan, chosen_nodes: int, notes: list[str]
    ) -> None:
        """The plan stands, which settles the pace too."""
        max_nodes = nodes_at_once(self._options.max_nodes, chosen_nodes)
        # `run` takes no turn, so that each GPU of a machine may have a run of its own.
        name = f"run {self._writer.run_id}" if self._options.is_cluster else None
        execution = dataclasses.replace(
            self._request.execution,
            max_nodes=max_nodes,
            max_link_nodes=link_nodes_at_once(self._options.max_nodes, chosen_nodes),
            run_name=name,
        )
        self._request = dataclasses.replace(self._request, execution=execution)
        fleet.announce(self._place(executor), plan, self._options.backend, self._progress)
        for note in notes:
            self._progress.message(note)

    def _report(self, how_stopped: str, may_drain: bool) -> coverage.Report:
        """Reports and notifies. If the run is unfinished, `how_stopped` opens the message."""
        request, unfinished = self._request, None
        database, self._judged = self._judged or request.database(), None
        with database:
            report = coverage.coverage_report(
                show_run(database, self._writer.run_id), request.catalogue
            )
            if not self._writer.is_published:
                pending = [f for f in report.findings if f.status == Status.PENDING]
                cases = plural(sum(len(d.cases) for f in pending for d in f.devices), "case")
                why = next((f" ({f.reason})" for f in pending if f.reason), "")
                unfinished = f"{how_stopped} with {cases} pending{why}; {self._how_to_resume()}."
                self._progress.message(unfinished)
            self._notifier.post_run(report, request.store, database, self._options.tag, unfinished)
            if may_drain:
                self._act(database)
            self._notifier.refresh_files(database)
        return dataclasses.replace(report, drain_error=self._drain_error)

    def _log_incidents(self, database: Database) -> None:
        incidents.log(self._request.store, database, self._progress.warning)

    def _act(self, database: Database, only: Collection[str] | None = None) -> None:
        """Logs incidents, and drains: all sick nodes, or in mid-run `only` those of these.

        The results are stored by now, so a failure goes into the report and is not raised.
        """
        self._log_incidents(database)
        if not self._scheduler:
            return
        try:
            drainer = Drainer(self._scheduler, self._request.store, database)
            drained = drainer.drain(self._options.max_drained, only)
            steps, held, failure = list(drained.news()), list(drained.reminders()), drained.failure
        except FleetbenchError as error:
            steps, held, failure = [], [], describe(error)
        for line in (*steps, *(held if only is None else ())):
            self._progress.message(line)
        if failure:
            self._progress.warning(f"draining failed: {failure}")
        self._notifier.post_draining(steps, failure)
        self._drain_error = failure

    def _how_to_resume(self) -> str:
        command = "submit" if self._options.is_cluster else "run"
        words = ["fleetbench", command, "--resume", self._writer.run_id]
        if self._options.store is not None:
            words += ["--store", self._request.store.location]
        return f"finish the run with `{shlex.join(words)}`"


def _count_nodes(targets: Sequence[Target]) -> int:
    return len({target.node.name for target in targets})
