"""Writes one run: its settings and plan, its rows as they arrive, and last its published file."""

import contextlib
import fcntl
import os
import secrets
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from fleetbench.aggregator.store import compact, parquet, snapshot
from fleetbench.aggregator.store.errors import ExistsError, cause
from fleetbench.aggregator.store.files import RESULTS, RUNS, Store
from fleetbench.aggregator.store.rows import plan_tables, to_table
from fleetbench.plumbing.errors import RunError
from fleetbench.schemas.arrow import SCHEMA
from fleetbench.schemas.plan import Plan, Result, Target
from fleetbench.schemas.result import Outcome, ReasonCode, Status

# Executors report at least once a second, so no row waits more than two.
_FLUSH_S = 1.0
_MAX_WAITING_ROWS = 20_000
_PARTS_PER_MERGE = 100


class RunWriter:
    """Any thread may `add`, `replan` and `flush`."""

    def __init__(
        self,
        store: Store,
        tag: str | None = None,
        clock: Callable[[], float] = time.monotonic,
        run_id: str | None = None,
    ) -> None:
        """For a new run, or the unfinished `run_id`. It checks the store, and writes nothing."""
        self.run_id = run_id or f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
        self._store, self._tag, self._clock = store, tag, clock
        self._folder = f"{RUNS}/{self.run_id}"
        self._month = f"{RESULTS}/{self.run_id[:4]}/{self.run_id[4:6]}"
        self._waiting: list[Result] = []
        self._writing = threading.RLock()
        self._last_part = 0
        self._unmerged_rows: dict[str, int] = {}  # by the name of the part
        self._flushed_at = clock()
        self.is_published = False
        self.is_locked = False
        """Whether the store keeps any other process from writing this run."""
        self._lock_file = contextlib.ExitStack()
        store.check_writable(self._folder, self._month)
        snapshot.check_format(store)

    def begin(
        self, plan: Plan, settings: Mapping[str, object], code: ReasonCode | None = None
    ) -> None:
        """`code` says why the plan's rows are `pending`, if not for the usual reason."""
        self._store.create(_settings_name(self.run_id), parquet.seal_json(settings))
        self._lock()
        rows = plan_tables(plan, Outcome(Status.PENDING, reason_code=code), self.run_id, self._tag)
        self._store.create(f"{self._folder}/000000-plan.parquet", parquet.encode_all(rows))

    def reopen(self) -> pa.Table:
        """Returns the rows that are still `pending`. New parts will follow the stored ones."""
        self._lock()
        names = self._store.list_parquet(self._folder)
        self._last_part = max(map(compact.part_number, names), default=0)
        return self._merge(names, "resumed").filter(pc.field("status") == str(Status.PENDING))

    def add(self, results: Iterable[Result]) -> None:
        """Call it at least once a second, even with no results."""
        with self._writing:
            self._waiting += results
            is_due = self._clock() - self._flushed_at >= _FLUSH_S
            if is_due or len(self._waiting) >= _MAX_WAITING_ROWS:
                self.flush()

    def replan(self, before: Iterable[Target], after: Iterable[Target]) -> None:
        """Puts other `pending` rows in the place of some that are planned and have no result."""
        withdrawn = Outcome(Status.PENDING, reason_code=ReasonCode.WITHDRAWN)
        changes = ((before, withdrawn), (after, Outcome(Status.PENDING)))
        self.add(
            Result(t, case, outcome) for some, outcome in changes for t in some for case in t.cases
        )

    def add_settings(self, subject: str, settings: Mapping[str, object]) -> None:
        """What was not known when the run began. The first word on a subject stays."""
        with contextlib.suppress(ExistsError):
            self._store.create(_settings_name(self.run_id, subject), parquet.seal_json(settings))

    def give_up(self, rows: pa.Table, reason: str, code: ReasonCode) -> None:
        """Records planned rows as `lost`, because their device or its node is gone."""
        changes = {
            "status": str(Status.LOST),
            "reason": reason,
            "reason_code": str(code),
            "measured_at": datetime.now(UTC),
        }
        for name, value in changes.items():
            column = pa.repeat(pa.scalar(value, SCHEMA.field(name).type), len(rows))
            rows = rows.set_column(SCHEMA.get_field_index(name), name, column)
        self._unmerged_rows[self._write_part(rows)] = len(rows)

    def flush(self) -> None:
        """May be called again after an interrupt: a row that is written twice is read once."""
        with self._writing:
            if not self._waiting:
                return
            self._flushed_at = self._clock()
            name = self._write_part(to_table(self._waiting, self.run_id, self._tag))
            self._unmerged_rows[name], self._waiting = len(self._waiting), []
            # Merging small parts now keeps publishing short enough for the run's deadline.
            if len(self._unmerged_rows) >= _PARTS_PER_MERGE:
                unmerged, self._unmerged_rows = self._unmerged_rows, {}
                if sum(unmerged.values()) <= parquet.ROW_GROUP_ROWS:
                    self._write_merged_part([*unmerged])

    def publish(self) -> None:
        self.flush()
        names = self._store.list_parquet(self._folder)
        published = f"{self._month}/{self.run_id}.parquet"
        self._store.create(published, parquet.encode(self._merge(names, "published")))
        self.is_published = True
        self._store.discard(*names)
        self.close()
        pa.default_memory_pool().release_unused()  # the final report needs the memory
        snapshot.write_packs(self._store, published)

    def close(self) -> None:
        """From now on, another process may resume the run."""
        self._lock_file.close()

    def _lock(self) -> None:
        """Locks settings.json. The operating system frees the lock however this process ends."""
        try:
            descriptor = os.open(self._store.local_path(_settings_name(self.run_id)), os.O_RDWR)
            self._lock_file.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self.is_locked = "://" not in self._store.location  # a bucket's file is only a copy
        except BlockingIOError:
            self.close()
            raise RunError(f"run {self.run_id} is still under way") from None
        except OSError:
            self.close()

    def _merge(self, names: list[str], purpose: str, is_whole: bool = True) -> pa.Table:
        """A damaged part is an error: it may hold a fault, which measuring again would erase."""
        failure = f"run {self.run_id} cannot be {purpose}"
        if not (names := compact.needed_parts(names)):
            raise RunError(f"{failure}: its files were deleted")
        self._store.prefetch(names)
        try:
            for name in names:
                parquet.check_file(self._store.local_path(name))
            return compact.merge([self._store.local_path(name) for name in names], is_whole)
        except (parquet.DamagedError, parquet.NewerFormatError, OSError) as error:
            raise RunError(f"{failure}: {self._store.path(name)}: {cause(error)}") from None

    def _write_merged_part(self, names: list[str]) -> None:
        with contextlib.suppress(RunError):  # the other parts still hold every row
            rows = self._merge(names, "merged", is_whole=False)
            self._write_part(rows, compact.merged_suffix(min(names)))

    def _write_part(self, rows: pa.Table, suffix: str = "-part.parquet") -> str:
        self._last_part += 1
        name = f"{self._folder}/{self._last_part:06}{suffix}"
        self._store.create(name, parquet.encode(rows))
        return name


def read_settings(store: Store, run_id: str, subject: str | None = None) -> dict[str, Any]:
    name = _settings_name(run_id, subject)
    try:
        return parquet.unseal_json(store.read(name))
    except (parquet.DamagedError, parquet.NewerFormatError, OSError) as error:
        raise RunError(f"cannot read {store.path(name)}: {cause(error)}") from None


def _settings_name(run_id: str, subject: str | None = None) -> str:
    suffix = f"-{xxhash.xxh3_64_hexdigest(subject.encode())}" if subject else ""
    return f"{RUNS}/{run_id}/settings{suffix}.json"
