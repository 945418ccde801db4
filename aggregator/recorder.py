"""Writes one run: its settings and plan, its rows as they arrive, and last its published file."""

import json
import secrets
import time
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime

from fleetbench.aggregator import parquet, snapshot
from fleetbench.aggregator.rows import to_table
from fleetbench.aggregator.store import RESULTS, RUNS, Store
from fleetbench.schemas.errors import RunError
from fleetbench.schemas.plan import Plan, Result
from fleetbench.schemas.result import Outcome, Status

# Executors report at least once a second, so no row waits more than two.
_FLUSH_S = 1.0


class Recorder:
    def __init__(
        self, store: Store, tag: str | None = None, clock: Callable[[], float] = time.monotonic
    ) -> None:
        """Checks that the store can be written. Nothing is written until `begin`."""
        now = datetime.now(UTC)
        self.run_id = f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
        self._store, self._tag, self._clock = store, tag, clock
        self._folder, self._month = f"{RUNS}/{self.run_id}", f"{RESULTS}/{now:%Y/%m}"
        self._waiting: list[Result] = []
        self._parts = 0
        self._flushed_at = clock()
        store.check_writable(self._folder, self._month)
        snapshot.check_format(store)

    def begin(self, plan: Plan, settings: Mapping[str, object]) -> None:
        text = json.dumps(settings, indent=2, default=str) + "\n"
        self._store.create(f"{self._folder}/settings.json", text.encode())
        pending = Outcome(Status.PENDING)
        rows = (Result(target, case, pending) for target in plan for case in target.cases)
        self._write("000000-plan", rows)

    def add(self, results: Iterable[Result]) -> None:
        """Call it at least once a second, if need be with no results."""
        self._waiting += results
        if self._clock() - self._flushed_at >= _FLUSH_S:
            self.flush()

    def flush(self) -> None:
        """May be called again after an interrupt: a row that is written twice is read once."""
        if self._waiting:
            self._parts += 1
            self._write(f"{self._parts:06}-part", self._waiting)
            self._waiting = []
            self._flushed_at = self._clock()

    def publish(self) -> None:
        self.flush()
        names = self._store.list_parquet(self._folder)
        rows, damaged = snapshot.read_run(self._store, names)
        if damaged or not names:
            cause = damaged[0] if damaged else "its files were deleted"
            raise RunError(f"run {self.run_id} cannot be published: {cause}")
        self._store.create(f"{self._month}/{self.run_id}.parquet", parquet.encode(rows))
        for name in names:
            self._store.discard(name)

    def _write(self, stem: str, results: Iterable[Result]) -> None:
        data = parquet.encode(to_table(results, self.run_id, self._tag))
        self._store.create(f"{self._folder}/{stem}.parquet", data)
