"""The store's files. Names are relative to its root, and no file is ever replaced."""

import builtins
import contextlib
import os
import re
import secrets
from collections.abc import Iterable
from os import PathLike, fspath
from pathlib import Path, PurePosixPath

from pyarrow import fs

from fleetbench.schemas.errors import InputError, RunError

RUNS, RESULTS = "runs", "results"


class Store:
    def __init__(self, location: str | PathLike[str]) -> None:
        self.location = fspath(location)
        self._fs = fs.LocalFileSystem()
        self._root = _directory(self.location)

    def path(self, name: str) -> str:
        return str(self._root / name)

    def check_readable(self) -> None:
        try:
            entries = self._fs.get_file_info(fs.FileSelector(self.path("")))
        except FileNotFoundError:
            cure = "name one with --store or FLEETBENCH_STORE"
            raise InputError(f"there is no store at {self.location}; {cure}") from None
        except OSError as error:
            raise InputError(f"cannot read the store {self.location}: {cause(error)}") from None
        if entries and not {RUNS, RESULTS} & {entry.base_name for entry in entries}:
            raise InputError(f"{self.location} is not a store: it holds no {RESULTS}/ or {RUNS}/")

    def check_writable(self, *folders: str) -> None:
        """Tries a write where each folder is or would be made, and leaves nothing behind."""
        try:
            for folder in folders:
                wanted = self._root / folder
                nearest = next(path for path in (wanted, *wanted.parents) if os.path.lexists(path))
                probe = str(nearest / f".fleetbench-{secrets.token_hex(4)}.tmp")
                try:
                    with self._fs.open_output_stream(probe) as stream:
                        stream.write(b"probe")
                finally:
                    with contextlib.suppress(OSError):
                        self._fs.delete_file(probe)
                self._fs.get_file_info(str(wanted))  # fails for a name that is too long
        except OSError as error:
            raise InputError(f"cannot write to the store {self.location}: {cause(error)}") from None

    def list_parquet(self, folder: str) -> builtins.list[str]:
        return self.list(folder, ".parquet")

    def list(self, folder: str, suffix: str = "") -> builtins.list[str]:
        """The names that end in `suffix`, sorted, at any depth, but for hidden ones."""
        selector = fs.FileSelector(self.path(folder), allow_not_found=True, recursive=True)
        try:
            entries = self._fs.get_file_info(selector)
        except OSError as error:
            raise InputError(f"cannot list {self.path(folder)}: {cause(error)}") from None
        start = len(selector.base_dir)
        names = (folder + e.path[start:] for e in entries if e.type != fs.FileType.Directory)
        return sorted(name for name in names if name.endswith(suffix) and "/." not in name)

    def prefetch(self, names: Iterable[str]) -> None:
        """Call it before reading many files: those that are far away come side by side."""

    def local_path(self, name: str) -> str:
        """A file on this machine with the same bytes, for DuckDB."""
        return self.path(name)

    def read(self, name: str) -> bytes:
        with self._fs.open_input_file(self.path(name)) as file:
            data: bytes = file.read()
        return data

    def create(self, name: str, data: bytes) -> None:
        """The file appears whole or not at all, even if the power fails."""
        path = self._root / name
        aside = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
        try:
            if self._fs.get_file_info(str(path)).type != fs.FileType.NotFound:
                raise RunError(f"{path} exists already, and a stored file is never replaced")
            self._fs.create_dir(str(path.parent))
            with self._fs.open_output_stream(str(aside), compression=None) as stream:
                stream.write(data)
            _sync(aside)
            self._fs.move(str(aside), str(path))
            _sync(path.parent)
        except OSError as error:
            raise RunError(f"cannot write {path}: {cause(error)}") from error
        finally:
            with contextlib.suppress(OSError):
                self._fs.delete_file(str(aside))

    def discard(self, name: str) -> None:
        """For files that are no longer needed, and do no harm if they stay."""
        with contextlib.suppress(OSError):
            self._fs.delete_file(self.path(name))


def run_id_of(name: str) -> str:
    """Of runs/<run_id>/<part>.parquet or results/.../<run_id>.parquet."""
    path = PurePosixPath(name)
    return path.parent.name if path.parts[0] == RUNS else path.stem


def cause(error: OSError) -> str:
    """The system's own words, without PyArrow's repeat of the path."""
    return os.strerror(error.errno) if error.errno else str(error)


def _directory(location: str) -> Path:
    if not location.strip():
        raise InputError("the store's name is empty")
    if not location.isprintable():
        raise InputError(f"the store's name {location!r} holds a character that cannot be printed")
    if location.startswith("file:///"):
        location = fs.FileSystem.from_uri(location)[1]
    elif url := re.match(r"[A-Za-z][A-Za-z0-9+.-]*://", location):
        raise InputError(
            f"a store at {url[0]} is not supported; give a directory, local or mounted"
        )
    return Path(os.path.realpath(os.path.expanduser(location)))  # noqa: PTH111 (never raises)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError:
        if not path.is_dir():  # some network file systems cannot sync a directory
            raise
    finally:
        os.close(descriptor)
