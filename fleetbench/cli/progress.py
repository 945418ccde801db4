"""Progress on stderr: a live bar on a terminal, and plain lines anywhere else."""

import contextlib
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from fleetbench.aggregator.render.text import printable
from fleetbench.cli.output import say
from fleetbench.notify.progress import Progress
from fleetbench.plumbing.text import plural
from fleetbench.schemas.plan import Plan, Result
from fleetbench.schemas.result import Status

# A log gets a line this often while results arrive, and a sign of life while none do.
_NEWS_S, _SILENCE_S = 5, 60


@contextlib.contextmanager
def showing_progress() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield PlainLines()
        return
    with contextlib.closing(LiveBar()) as bar:
        yield bar


class _Tally(Progress):
    def __init__(self) -> None:
        self._total = 0
        self._statuses: Counter[Status] = Counter()

    def message(self, text: str) -> None:
        say(text)

    def warning(self, text: str) -> None:
        self.message(f"fleetbench: {text}")

    def planned(self, run_id: str, plan: Plan) -> None:
        self._statuses.clear()
        self._total = sum(len(target.cases) for target in plan)
        most = max((len(target.cases) for target in plan), default=0)
        nodes = plural(len({target.node.name for target in plan}), "node")
        self.message(
            f"Run {run_id}: {plural(most, 'case')} on {plural(len(plan), 'device')} of {nodes}."
        )

    def advanced(self, results: Sequence[Result]) -> None:
        self._statuses.update(result.outcome.status for result in results)
        self._total = max(self._total, self._statuses.total())  # a hold may bring unplanned cards

    def _summary(self) -> str:
        counts = [f"{self._statuses[each]:,} {each}" for each in Status if self._statuses[each]]
        return f"{self._statuses.total():,}/{self._total:,}  {', '.join(counts)}".rstrip()


class PlainLines(_Tally):
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        super().__init__()
        self._clock = clock
        self._began_at = self._said_at = clock()
        self._said_done = 0

    def planned(self, run_id: str, plan: Plan) -> None:
        super().planned(run_id, plan)
        self._began_at = self._said_at = self._clock()
        self._said_done = 0

    def advanced(self, results: Sequence[Result]) -> None:
        super().advanced(results)
        now, done = self._clock(), self._statuses.total()
        is_news = done > self._said_done
        is_due = now - self._said_at >= (_NEWS_S if is_news else _SILENCE_S)
        if is_due or (is_news and done == self._total):
            minutes, seconds = divmod(round(now - self._began_at), 60)
            say(f"{minutes:3}:{seconds:02}  {self._summary()}")
            self._said_at, self._said_done = now, done


class LiveBar(_Tally):
    def __init__(self) -> None:
        from rich import console, progress

        super().__init__()
        self._bar = progress.Progress(
            progress.TimeElapsedColumn(),
            progress.BarColumn(bar_width=30),
            progress.TextColumn("{task.description}", markup=False),
            console=console.Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("starting", total=None)
        self._bar.start()

    def message(self, text: str) -> None:
        self._bar.console.print(
            printable(text), markup=False, highlight=False, emoji=False, soft_wrap=True
        )

    def planned(self, run_id: str, plan: Plan) -> None:
        super().planned(run_id, plan)
        self.advanced([])

    def advanced(self, results: Sequence[Result]) -> None:
        super().advanced(results)
        done = self._statuses.total()
        self._bar.update(self._task, total=self._total, completed=done, description=self._summary())

    def close(self) -> None:
        self._bar.stop()
