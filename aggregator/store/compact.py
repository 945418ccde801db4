"""Merges a run's parts, and says which merged files may be read in place of which others.

Opening a Parquet file takes milliseconds however few rows it has, and a store can have thousands:
a slow run writes a part each second. So small files also get merged copies. The originals stay.
"""

import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import duckdb
import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from fleetbench.aggregator.connection import connect, keep_ctrl_c
from fleetbench.aggregator.sources import scan
from fleetbench.aggregator.store import parquet
from fleetbench.plumbing.errors import RunError
from fleetbench.schemas.arrow import KEY, SCHEMA
from fleetbench.schemas.result import ReasonCode

Positions = NDArray[np.intp]

PACKS = "packs"

_SMALL_BYTES = 256 * 1024
_MEAN_PACK_FILES, _MIN_PACK_FILES = 96, 16
_IS_LATEST = f"""row_number() OVER (
    PARTITION BY {", ".join(KEY)} ORDER BY file_index DESC, file_row_number DESC) = 1"""


def latest_rows_sql(paths: Sequence[str], is_whole: bool = True) -> str:
    """Of the rows with one key, only the last, in the order of `paths`.

    A withdrawal goes with the row that it takes back, so it stays unless the run `is_whole`.
    """
    stands = f" AND reason_code IS DISTINCT FROM '{ReasonCode.WITHDRAWN}'" if is_whole else ""
    return scan(paths, SCHEMA) + (f" QUALIFY {_IS_LATEST}{stands}" if paths else "")


def merge(paths: Sequence[str], is_whole: bool = True) -> pa.Table:
    """The latest rows of one run. Check the files first, since DuckDB checks no seal.

    DuckDB reads only the keys, and PyArrow moves the rows. Sorting a large fleet's whole rows takes
    DuckDB over twice as long, and version 1.4 runs out of memory.
    """
    files, rows = _find_latest(paths, is_whole)
    tables = [
        _take(parquet.decode(Path(paths[file]).read_bytes()).columns, rows[files == file])
        for file in np.unique(files)
    ]
    columns = pa.concat_tables([SCHEMA.empty_table(), *tables]).columns
    del tables
    return _take(columns, np.argsort(np.argsort(files, kind="stable")))


def _find_latest(paths: Sequence[str], is_whole: bool) -> tuple[Positions, Positions]:
    """Each latest row's file, and its position there."""
    # Sorted rows compress well, and a query for one node can skip most row groups.
    sql = f"""SELECT file_index, file_row_number {latest_rows_sql(paths, is_whole)}
              ORDER BY node, device_id, case_id, impl"""
    try:
        with (
            tempfile.TemporaryDirectory(prefix="fleetbench-") as scratch,
            connect(scratch) as connection,
            keep_ctrl_c(),
        ):
            files, rows = connection.sql(sql).to_arrow_table().columns
    except (duckdb.Error, OSError) as error:
        for path in paths:
            Path(path).stat()  # raises FileNotFoundError if the run has just been published
        raise RunError(f"cannot merge the parts of a run: {error}") from error
    return files.to_numpy(), rows.to_numpy()


def _take(columns: list[pa.ChunkedArray], positions: Positions) -> pa.Table:
    """Empties `columns` as it goes, so that the rows are never in memory twice."""
    return pa.table([columns.pop(0).take(positions) for _ in SCHEMA], SCHEMA)


def part_number(name: str) -> int:
    number = PurePosixPath(name).name.partition("-")[0]
    return int(number) if number.isdecimal() else 0


def merged_suffix(first_part: str) -> str:
    """Ends the name of a part that replaces all those from `first_part` up to itself."""
    return f"-from-{part_number(first_part):06}.parquet"


def needed_parts(names: Sequence[str], is_sound: Callable[[str], bool] = bool) -> list[str]:
    """The sound parts of a run, in order, less those that a sound merged part replaces."""
    needed, replaced_from = [], None
    for name in reversed(names):
        if (replaced_from is None or part_number(name) < replaced_from) and is_sound(name):
            needed.append(name)
            if merged := re.search(r"-from-(\d+)\.parquet$", name):
                replaced_from = int(merged[1])
    return needed[::-1]


class Pack(NamedTuple):
    """Small published files whose rows are also stored together, in one file."""

    name: str | None
    """A hash of the members' seals, so a pack goes unused once a member is damaged or deleted.

    None for the newest files, which do not fill a pack yet.
    """
    members: tuple[str, ...]


def ends_pack(name: str) -> bool:
    """Decided by the name alone, so that adding or deleting a file changes few packs."""
    return xxhash.xxh3_64_intdigest(name.encode(errors="replace")) % _MEAN_PACK_FILES == 0


def packs_of(seals: Mapping[str, parquet.Seal | None]) -> Iterator[Pack]:
    """From the seals of all published files, in the order of their names."""
    members, digest = [], xxhash.xxh3_128()
    for name, seal in seals.items():
        if seal and seal.file_bytes < _SMALL_BYTES:
            members.append(name)
            digest.update(seal.digest)
            if ends_pack(name) and len(members) >= _MIN_PACK_FILES:
                yield Pack(f"{PACKS}/{digest.hexdigest()}.parquet", tuple(members))
                members, digest = [], xxhash.xxh3_128()
    yield Pack(None, tuple(members))
