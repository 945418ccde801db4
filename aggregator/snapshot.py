"""The store as it is at one moment, while runs may be writing to it."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fleetbench.aggregator import parquet
from fleetbench.aggregator.store import RESULTS, RUNS, Store, cause, run_id_of
from fleetbench.schemas.arrow import KEY, SCHEMA
from fleetbench.schemas.errors import InputError


@dataclass(frozen=True)
class Damage:
    """A file that was skipped."""

    path: str
    cause: str

    def __str__(self) -> str:
        return f"skipped {self.path}: {self.cause}"


@dataclass(frozen=True)
class Snapshot:
    sealed: tuple[str, ...]
    """Paths of published files that were found sound. They never change, so DuckDB reads them."""
    unsealed: pa.Table
    """Rows of published files that other programs wrote, which only decoding can check."""
    unfinished: pa.Table
    damaged: tuple[Damage, ...]


def take(store: Store) -> Snapshot:
    store.check_readable()
    # A run deletes its parts only after it has published. So if a part vanishes while runs/ is
    # read, the listing of results/, which comes later, has the whole run.
    by_run = itertools.groupby(store.list_parquet(RUNS), run_id_of)
    unfinished = {run_id: read_run(store, names) for run_id, names in by_run}
    sealed, unsealed = [], [SCHEMA.empty_table()]
    damaged: list[Damage] = []
    for name in store.list_parquet(RESULTS):
        with _noting_damage(store, name, damaged):
            data = store.read(name)
            if parquet.verify_seal(data):
                sealed.append(store.path(name))
            else:
                unsealed.append(parquet.decode(data))
            unfinished.pop(run_id_of(name), None)
    return Snapshot(
        tuple(sealed),
        pa.concat_tables(unsealed),
        pa.concat_tables([SCHEMA.empty_table(), *(rows for rows, _ in unfinished.values())]),
        tuple(itertools.chain(damaged, *(found for _, found in unfinished.values()))),
    )


def check_format(store: Store) -> None:
    """Refuses a store that a newer fleetbench has written to, before a run adds to it.

    As no run follows such a file, the last one tells.
    """
    for name in store.list_parquet(RESULTS)[-1:]:
        with _noting_damage(store, name, []):
            parquet.verify_seal(store.read(name))


def read_run(store: Store, names: Iterable[str]) -> tuple[pa.Table, list[Damage]]:
    """An unfinished run's rows. Of those with one key the last counts, and the plan comes first."""
    tables = [SCHEMA.empty_table()]
    damaged: list[Damage] = []
    for name in names:
        with _noting_damage(store, name, damaged):
            tables.append(parquet.decode(store.read(name)))
    rows = pa.concat_tables(tables).combine_chunks()
    numbered = rows.select(KEY).append_column("number", pa.array(np.arange(len(rows))))
    last = numbered.group_by(KEY, use_threads=False).aggregate([("number", "max")])
    return rows.take(last["number_max"]), damaged


@contextlib.contextmanager
def _noting_damage(store: Store, name: str, damaged: list[Damage]) -> Iterator[None]:
    shown = f"{store.location.rstrip('/')}/{name}"
    try:
        yield
    except parquet.DamagedError as error:
        damaged.append(Damage(shown, str(error)))
    except OSError as error:
        damaged.append(Damage(shown, cause(error)))
    except parquet.NewerFormatError as error:
        raise InputError(f"{shown} {error}; upgrade fleetbench") from None
