"""The store as it is at one moment, while runs may be writing to it."""

import contextlib
import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from fleetbench.aggregator.store import compact, parquet
from fleetbench.aggregator.store.errors import cause
from fleetbench.aggregator.store.files import DECISIONS, INCIDENTS, RESULTS, RUNS, Store, run_id_of
from fleetbench.plumbing.errors import FleetbenchError, InputError
from fleetbench.schemas.arrow import DECISION_SCHEMA, INCIDENT_LOG_SCHEMA, SCHEMA

Content = TypeVar("Content")
Seals = dict[str, parquet.Seal | None]


@dataclass(frozen=True, order=True)
class Damage:
    """A file that was skipped."""

    path: str
    cause: str

    def __str__(self) -> str:
        return f"skipped {self.path}: {self.cause}"


@dataclass(frozen=True)
class Snapshot:
    """Sound Parquet files on this machine, which will not change while DuckDB reads them."""

    published: tuple[str, ...]
    unfinished: tuple[str, ...]
    decisions: tuple[str, ...]
    incident_log: tuple[str, ...]
    damaged: tuple[Damage, ...]
    originals: tuple[str, ...]
    """The names in the store of the files that those rows came from."""
    copies: tuple[str, ...]
    """The names of files that were left out, as they repeat another."""
    total_bytes: int
    """Of the files in `published` and `unfinished`."""


def take(store: Store, scratch: Path) -> Snapshot:
    """Rows that DuckDB cannot read in place, or only slowly, are copied to `scratch`."""
    store.check_readable()
    while True:
        reader = _Reader(store, scratch)
        taken = _take(store, reader)
        # `prune` may delete a bucket's file between its listing and its download.
        gone = {name for name in reader.damaged if name.startswith(f"{RESULTS}/")}
        if not gone or gone <= set(store.list_results()):
            return taken


def _take(store: Store, reader: "_Reader") -> Snapshot:
    # The log comes first, so that it speaks of no result that the snapshot lacks.
    logged, run_files = store.list_parquet(INCIDENTS), store.list(RUNS)
    finished = set(map(run_id_of, store.list_parquet(RESULTS)))
    parts = [n for n in run_files if n.endswith(".parquet") and run_id_of(n) not in finished]
    parts_of = {
        run_id: reader.sound_parts(list(names))
        for run_id, names in itertools.groupby(parts, run_id_of)
    }
    merged = {run_id: reader.merged(names) for run_id, names in parts_of.items() if names}
    # A run deletes its parts only after it has published. So if a part vanished just now, this
    # second listing has the whole run.
    published, decided = store.list_results(), store.list_parquet(DECISIONS)
    settings = [name for name in run_files if name.endswith("/settings.json")]
    store.prefetch([*published, *decided, *logged, *settings])
    sound = reader.seals(published)
    seals = reader.without_copies(sound)
    finished = set(map(run_id_of, seals))
    unfinished = {run: path for run, path in merged.items() if path and run not in finished}
    for name in parts:
        if run_id_of(name) in finished:
            reader.damaged.pop(name, None)
    reader.read_each(settings, lambda name: parquet.unseal_json(store.read(name)))
    parts = [name for run_id in unfinished for name in parts_of[run_id]]
    originals = (*seals, *parts, *decided, *logged)
    paths = reader.published(seals)
    return Snapshot(
        paths,
        tuple(unfinished.values()),
        (reader.copy(decided, DECISION_SCHEMA),),
        (reader.copy(logged, INCIDENT_LOG_SCHEMA),),
        tuple(sorted(reader.damaged.values())),
        tuple(name for name in originals if name not in reader.damaged),
        tuple(name for name in sound if name not in seals),
        sum(Path(path).stat().st_size for path in (*paths, *unfinished.values())),
    )


def check_format(store: Store) -> None:
    """Refuses a store that a newer fleetbench has written to, before a run adds to it.

    Every run makes this check, so only the last file can have a newer format.
    """
    _Reader(store, Path()).seals(store.list_parquet(RESULTS)[-1:])


def write_packs(store: Store, published: str) -> None:
    """Writes any missing packs, if the file `published` ends one. A failure is ignored."""
    if not compact.ends_pack(published):
        return
    reader = _Reader(store, Path())
    with contextlib.suppress(FleetbenchError):
        names, stored = store.list_results(), store.list_parquet(compact.PACKS)
        store.prefetch(names)
        for pack in compact.packs_of(reader.seals(names)):
            if pack.name and pack.name not in stored:
                rows = reader.rows(pack.members)
                if reader.damaged.keys().isdisjoint(pack.members):
                    store.create(pack.name, parquet.encode(rows))


class _Reader:
    """Skips damaged files, and collects them in `damaged`."""

    def __init__(self, store: Store, scratch: Path) -> None:
        self._store, self._scratch, self._numbers = store, scratch, itertools.count()
        self.damaged: dict[str, Damage] = {}

    def read_each(self, names: Sequence[str], read: Callable[[str], Content]) -> dict[str, Content]:
        contents = {}

        def attempt(name: str) -> None:
            shown = f"{self._store.location.rstrip('/')}/{name}"
            try:
                contents[name] = read(name)
            except (parquet.DamagedError, OSError) as error:
                self.damaged[name] = Damage(shown, cause(error))
            except parquet.NewerFormatError as error:
                raise InputError(f"{shown} {error}; upgrade fleetbench") from None

        with ThreadPoolExecutor(2) as pool:  # hashing and decoding release the GIL
            list(pool.map(attempt, names))
        return {name: contents[name] for name in names if name in contents}

    def seals(self, names: Sequence[str]) -> Seals:
        """Leaves out files whose seal is broken. A file that has no seal gets None."""
        return self.read_each(names, lambda name: parquet.seal_of(self._store.local_path(name)))

    def without_copies(self, seals: Seals) -> Seals:
        """Of files with the same bytes, only the one with the shortest name."""
        kept: dict[bytes, str] = {}
        for name in sorted(seals, key=len):
            seal = seals[name]
            kept.setdefault(
                seal.digest if seal else xxhash.xxh3_128_digest(self._store.read(name)), name
            )
        return {name: seals[name] for name in sorted(kept.values())}

    def rows(self, names: Sequence[str], schema: pa.Schema = SCHEMA) -> pa.Table:
        tables = self.read_each(names, lambda name: parquet.decode(self._store.read(name), schema))
        return pa.concat_tables([schema.empty_table(), *tables.values()]).combine_chunks()

    def copy(self, names: Sequence[str], schema: pa.Schema = SCHEMA) -> str:
        """Decodes the files, and returns the path of one scratch file with all their rows."""
        return self._write_scratch(self.rows(names, schema))

    def published(self, seals: Seals) -> tuple[str, ...]:
        packs, stored = list(compact.packs_of(seals)), self._store.list_parquet(compact.PACKS)
        usable = [pack.name for pack in packs if pack.name and pack.name in stored]
        self._store.prefetch(usable)
        sound = {name for name, seal in self.seals(usable).items() if seal}
        small = {name for pack in packs for name in pack.members}
        # Newest first, so that a search for the latest run stops early.
        large = [name for name, seal in reversed(seals.items()) if seal and name not in small]
        return (
            *map(self._store.local_path, (*large, *sorted(sound))),
            *(self.copy(pack.members) for pack in packs if pack.name not in sound),
            # Another program wrote these, and only decoding can check them.
            *(self.copy([name]) for name, seal in seals.items() if not seal),
        )

    def sound_parts(self, names: Sequence[str]) -> list[str]:
        def check(name: str) -> None:
            parquet.check_file(self._store.local_path(name))

        self._store.prefetch(compact.needed_parts(names))
        return compact.needed_parts(names, lambda name: name in self.read_each([name], check))

    def merged(self, parts: Sequence[str]) -> str | None:
        """The path of one file with the run's latest rows. None if a part has just vanished."""
        try:
            paths = [self._store.local_path(name) for name in parts]
            return self._write_scratch(compact.merge(paths))
        except FileNotFoundError:
            return None

    def _write_scratch(self, rows: pa.Table) -> str:
        path = str(self._scratch / f"{next(self._numbers)}.parquet")
        pq.write_table(rows, path, row_group_size=parquet.ROW_GROUP_ROWS)
        return path
