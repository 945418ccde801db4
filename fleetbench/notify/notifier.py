"""Where an unattended run shows: the HTML page, the Prometheus file and the webhook.

The results are stored before any of these is tried, and none can fail the run.
"""

import contextlib
import socket
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from fleetbench.agent.executor import seconds_until
from fleetbench.aggregator.database import Database
from fleetbench.aggregator.render.html.page import page
from fleetbench.aggregator.render.prometheus import REPORTS, metrics
from fleetbench.aggregator.reports.coverage import Report
from fleetbench.aggregator.scope import show_all
from fleetbench.aggregator.store.files import Store
from fleetbench.notify import alerts, report_files, webhook
from fleetbench.notify.progress import Progress
from fleetbench.plumbing.errors import InputError, describe
from fleetbench.plumbing.names import Location

_LEAST_POST_S = 1.0


@dataclass
class Notifier:
    progress: Progress
    hook: webhook.Webhook | None
    deadline_at: float | None = None
    """The deadline of the whole command."""
    html: Path | None = None
    prometheus: Path | None = None

    def set_files(self, html: Location | None, prometheus: Location | None) -> None:
        paths = (html, prometheus)
        for path in paths:
            if path is not None:
                report_files.check_target(path)
        self.html, self.prometheus = (None if p is None else Path(p).expanduser() for p in paths)
        if self.html and self.prometheus and self.html.resolve() == self.prometheus.resolve():
            raise InputError("--html and --prometheus name the same file")

    def post_run(
        self, report: Report, store: Store, database: Database, tag: str | None, cut: str | None
    ) -> None:
        """`cut` says that the run was cut off, if it was."""
        if not self.hook:
            return
        with self._warning("; the next run will tell what is still new"):
            found = alerts.changes_since_last_post(report, store, database)
            failures = [cut] if cut else []
            if report.nothing_measured and not cut:
                failures = [f"Nothing was measured: {report.nothing_measured}."]
            if lines := [*failures, *found.lines()]:
                self._post(f"run {report.run_id}" + (f" ({tag})" if tag else ""), lines)
            alerts.record(found, store)

    def post_failure(self, why: str) -> None:
        with self._warning():
            self._post("the run failed", [why])

    def post_draining(self, steps: Iterable[str], failure: str | None) -> None:
        if lines := [*([f"Draining failed: {failure}"] if failure else []), *steps]:
            with self._warning():
                self._post("draining", lines)

    def refresh_files(self, database: Database) -> None:
        self._write(self.prometheus, lambda: metrics(show_all(database), REPORTS))
        self._write(self.html, lambda: page(show_all(database)).text)

    def _write(self, path: Path | None, render: Callable[[], str]) -> None:
        if path and not seconds_until(self.deadline_at):
            self.progress.warning(f"the deadline has passed; {path} was not refreshed")
        elif path:
            with self._warning(f"; {path} was not refreshed"):
                report_files.write_whole(path, render().encode())

    def _post(self, subject: str, lines: list[str]) -> None:
        if self.hook:
            left_s = max(seconds_until(self.deadline_at) / 2, _LEAST_POST_S)
            heading = f"fleetbench on {socket.gethostname()}: {subject}"
            self.hook.post([heading, *lines], min(left_s, webhook.LIMIT_S))

    @contextlib.contextmanager
    def _warning(self, consequence: str = "") -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.progress.warning(describe(error) + consequence)
