"""Shrinks the store to what its verdicts need.

No file is replaced. Each old one gets a smaller successor, which readers take in its place from
then on, and only then is it deleted. So the store is whole at every moment.
"""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fleetbench.aggregator.database import Database
from fleetbench.aggregator.store import compact, parquet, pruned, pruned_imports, snapshot
from fleetbench.aggregator.store.errors import ExistsError
from fleetbench.aggregator.store.files import (
    RESULTS,
    RUNS,
    Store,
    is_pruned,
    run_id_of,
    successor_of,
)
from fleetbench.plumbing.errors import InputError, RunError
from fleetbench.schemas.arrow import KEY

_SPARE_ROWS = """
    SELECT number, started_at FROM file_keys AS stored JOIN run_order USING (run_id)
    ANTI JOIN (FROM ({needed}) WHERE run_id IN (SELECT run_id FROM file_keys)) AS needed
        ON needed.run_id = stored.run_id AND needed.device_id = stored.device_id
            AND needed.case_id IS NOT DISTINCT FROM stored.case_id
            AND needed.impl IS NOT DISTINCT FROM stored.impl
    WHERE started_at < getvariable('cut_off')"""
_NEEDED = "FROM needed_results UNION ALL FROM needed_link_results"
_RUNS_OF_READINGS = """
    SELECT run_id FROM run_order ANTI JOIN loaded_runs USING (run_id)
    WHERE started_at < getvariable('cut_off')"""


@dataclass(frozen=True)
class Pruned:
    removed: int
    """Results."""
    kept: int
    files: int
    """How many were made smaller."""
    freed_bytes: int
    before: datetime
    """The cut-off: no run that began at or after it was touched."""


def prune(store: Store, before: datetime, is_dry_run: bool, only_health: bool = False) -> Pruned:
    if not is_dry_run:
        store.check_writable(RESULTS)
    removed = files = freed_bytes = 0
    with Database(store) as database:
        names = _sound_files(store, database)
        database.set("cut_off", before)
        if only_health:
            runs = {row["run_id"] for row in database.fetch(_RUNS_OF_READINGS)}
            names = [name for name in names if run_id_of(name) in runs and not is_pruned(name)]
        (count,) = database.fetch("SELECT count(*) AS results FROM results")
        for name in names:
            if smaller := _without_spare_rows(store, name, before, database, only_health):
                data, dropped = smaller
                removed, files = removed + dropped, files + 1
                freed_bytes += Path(store.local_path(name)).stat().st_size - len(data)
                if not is_dry_run:
                    pruned_imports.remember(store, name)
                    _create(store, successor_of(name), data)
    if not is_dry_run:
        _delete_what_is_superseded(store)
    return Pruned(removed, count["results"] - removed, files, freed_bytes, before)


def _sound_files(store: Store, database: Database) -> list[str]:
    """Those that fleetbench wrote. Another program's file is its own."""
    if database.damaged:
        raise InputError(f"a damaged store cannot be pruned ({database.damaged[0]})")
    if database.copies:  # after pruning, the copy would be read as new results
        raise InputError(f"{store.path(database.copies[0])} is a copy of another file; delete it")
    names = (name for name in database.files if name.startswith(f"{RESULTS}/"))
    return [name for name in names if parquet.seal_of(store.local_path(name))]


def _without_spare_rows(
    store: Store, name: str, before: datetime, database: Database, only_health: bool
) -> tuple[bytes, int] | None:
    """The smaller file, and how many rows it lacks. None if all are needed."""
    path = store.local_path(name)
    keys = pq.read_table(path, columns=list(KEY), partitioning=None)
    database.give("file_keys", keys.append_column("number", [np.arange(len(keys))]))
    needed = "FROM needed_readings" if only_health else _NEEDED
    spare = database.arrow(_SPARE_ROWS.format(needed=needed))
    if not len(spare):
        return None
    is_kept = np.ones(len(keys), bool)
    is_kept[spare["number"].to_numpy()] = False
    # In the file's own schema, which may have the columns of a later release.
    with pq.ParquetFile(path) as file:
        parts, first = [], 0
        for batch in file.iter_batches(parquet.ROW_GROUP_ROWS):
            parts.append(batch.filter(is_kept[first : (first := first + len(batch))]))
        rows = pa.Table.from_batches(parts, file.schema_arrow).combine_chunks()
    span = pruned.Span(pc.min(spare["started_at"]).as_py(), before)
    whole_span = None if only_health else pruned.pruned_span(store, [name], span)
    return parquet.encode(pruned.marked(rows, whole_span)), len(spare)


def _create(store: Store, name: str, data: bytes) -> None:
    try:
        store.create(name, data)
    except ExistsError:
        raise RunError("another `prune` is under way") from None


def _delete_what_is_superseded(store: Store) -> None:
    """Also what an earlier call left, when it was cut off."""
    with store.without_readers():
        current = store.list_results()
        superseded = set(store.list_parquet(RESULTS)) - set(current)
        successors = {run_id_of(name) for name in superseded}
        for name in current:
            if run_id_of(name) in successors and not _is_sound(store, name):
                raise RunError(f"{store.path(name)} is damaged; delete it, and prune again")
        # A published run may have left its merged parts, and packs hold copies of the old files.
        parts = [name for name in store.list_parquet(RUNS) if run_id_of(name) in successors]
        packs = store.list_parquet(compact.PACKS) if superseded else []
        store.discard(*parts, *packs, *sorted(superseded))
    if left := set(store.list_parquet(RESULTS)) & superseded:
        raise RunError(f"cannot delete {store.path(min(left))}; check the right to delete there")
    if superseded and (last := next(filter(compact.ends_pack, current), None)):
        snapshot.write_packs(store, last)


def _is_sound(store: Store, name: str) -> bool:
    try:
        return parquet.seal_of(store.local_path(name)) is not None
    except parquet.DamagedError:
        return False
