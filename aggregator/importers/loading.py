"""Runs one import: reads and checks every file, then stores the new rows in one Parquet file."""

import contextlib
import fcntl
import os
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from fleetbench.aggregator.database import Database
from fleetbench.aggregator.importers import (
    csv,
    cutlass,
    dedupe,
    hipblaslt,
    links,
    spellings,
    superbench,
)
from fleetbench.aggregator.importers.base import MAX_BYTES, Importer, Options, check_count
from fleetbench.aggregator.importers.rows import FileRows, to_rows
from fleetbench.aggregator.store import parquet, snapshot
from fleetbench.aggregator.store.files import RESULTS, RUNS, Store
from fleetbench.aggregator.store.pruned_imports import IMPORT_MARK
from fleetbench.aggregator.store.snapshot import Damage
from fleetbench.plumbing.errors import InputError
from fleetbench.plumbing.garbage import less_garbage_collection
from fleetbench.plumbing.text import decode_text, format_bytes

IMPORTERS: list[Importer] = [links, superbench, hipblaslt, cutlass, csv]
"""The first that matches a file reads it."""

_BINARY_FORMATS = {
    b"PK\x03\x04": "a workbook or a zip archive; save it as CSV",
    b"\xd0\xcf\x11\xe0": "a workbook; save it as CSV",
    b"\x1f\x8b": "compressed; unpack it first",
    b"PAR1": "Parquet; copy a file of results into the store's results/ folder",
}


@dataclass(frozen=True)
class ImportedFile:
    file: str
    rows: int
    added: int
    known: int
    """Rows that were already in the store, or in an earlier line or file."""
    not_ok: int
    """Added rows that are failures or missing results."""
    runs: int
    devices: int
    notes: tuple[str, ...]
    """What was left out or assumed."""


@dataclass(frozen=True)
class Imported:
    files: tuple[ImportedFile, ...]
    stored_as: str | None
    """None if nothing was new."""
    damaged: tuple[Damage, ...]

    @property
    def added(self) -> int:
        return sum(file.added for file in self.files)


@less_garbage_collection()
def load(paths: Sequence[Path], store: Store, options: Options) -> Imported:
    now = datetime.now(UTC)
    folder = f"{RESULTS}/{now:%Y/%m}"
    store.check_writable(folder)
    files = list(_read_all(paths, options))
    with _import_lock(store):
        files, stored = _beside_store(files, store)
        additions = list(map(stored.add_new, files))
        name = None
        if len(rows := pa.concat_tables(additions)):
            name = f"{folder}/{now:%Y%m%d-%H%M%S}{IMPORT_MARK}{secrets.token_hex(3)}.parquet"
            store.create(name, parquet.encode(rows))
            snapshot.write_packs(store, name)
    summaries = tuple(map(_summarise, files, additions))
    return Imported(summaries, name and store.path(name), stored.damaged)


def _read_all(paths: Sequence[Path], options: Options) -> Iterator[FileRows]:
    bytes_left, count = MAX_BYTES, 0
    for path in paths:
        data = _read_at_most(path, bytes_left)
        bytes_left -= len(data)
        for signature, kind in _BINARY_FORMATS.items():
            if data.startswith(signature):
                raise InputError(f"{path} is {kind}")
        text = decode_text(data, str(path))
        del data
        if not text or text.isspace():
            raise InputError(f"{path} is empty")
        importer = next(each for each in IMPORTERS if each.matches(text))
        file = to_rows(importer.read(text, str(path), options), str(path), options)
        check_count(count := count + len(file.rows), str(path))
        yield file


def _read_at_most(path: Path, bytes_left: int) -> bytes:
    try:
        with path.open("rb") as file:
            # A pipe has no size until it has been read.
            if (
                os.fstat(file.fileno()).st_size <= bytes_left
                and len(data := file.read(bytes_left + 1)) <= bytes_left
            ):
                return data
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    raise InputError(f"{path}: one import takes at most {format_bytes(MAX_BYTES)}; split it")


@contextlib.contextmanager
def _import_lock(store: Store) -> Iterator[None]:
    """Stops two imports from both adding the same rows. S3 has no such lock."""
    root = store.path("")
    with contextlib.ExitStack() as stack:
        if Path(root).is_absolute():
            with contextlib.suppress(OSError):  # some network file systems cannot lock
                Path(root).mkdir(parents=True, exist_ok=True)
                descriptor = os.open(root, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def _beside_store(files: list[FileRows], store: Store) -> tuple[list[FileRows], dedupe.Stored]:
    """The files with their names spelt as the store has them, and what it has of their rows."""
    stored = dedupe.Stored()
    if not store.list(RESULTS, ".parquet") and not store.list(RUNS, ".parquet"):
        return list(map(spellings.Spellings({}).respell, files)), stored
    with Database(store) as database:
        stored.fetch(store, database, pa.concat_tables(file.rows for file in files))
        names = spellings.Spellings(spellings.fetch_stored(database))
    return list(map(names.respell, files)), stored


def _summarise(file: FileRows, added: pa.Table) -> ImportedFile:
    is_ok = pc.is_in(added["status"], pa.array(["ok", "unsupported"]))
    return ImportedFile(
        file.path,
        rows=len(file.rows),
        added=len(added),
        known=len(file.rows) - len(added),
        not_ok=len(added) - (pc.sum(is_ok).as_py() or 0),
        runs=len(added["run_id"].unique()),
        devices=len(added["device_id"].unique()),
        notes=file.notes,
    )
