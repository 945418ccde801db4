"""A store's files in a directory, local or mounted."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from pyarrow import fs

from fleetbench.aggregator.store.errors import ExistsError, cause
from fleetbench.plumbing import atomic
from fleetbench.plumbing.errors import InputError, RunError


class Folder:
    """`Store` describes the methods."""

    def __init__(self, location: str) -> None:
        self._location = location
        if location.startswith("file:///"):
            location = fs.FileSystem.from_uri(location)[1]
        self._root = Path(os.path.realpath(os.path.expanduser(location)))  # noqa: PTH111 (never raises)

    def path(self, name: str) -> str:
        return str(self._root / name)

    local_path = path

    def root_names(self) -> set[str] | None:
        """None if the root does not exist."""
        try:
            return {path.name for path in self._root.iterdir()}
        except FileNotFoundError:
            return None
        except OSError as error:
            raise InputError(f"cannot read the store {self._location}: {cause(error)}") from None

    def check_writable(self, folders: Iterable[str]) -> None:
        try:
            for folder in folders:
                wanted = self._root / folder
                atomic.check_writable(next(filter(os.path.lexists, (wanted, *wanted.parents))))
                with contextlib.suppress(FileNotFoundError):
                    wanted.stat()  # fails for a name that is too long
        except OSError as error:
            why = cause(error)
            raise InputError(f"cannot write to the store {self._location}: {why}") from None

    def names(self, folder: str) -> list[str]:
        """Follows links, but enters each folder once. A link to nothing is listed as a file."""
        names: list[str] = []
        entered = {str(self._root)}

        def fail(error: OSError) -> None:
            if not isinstance(error, FileNotFoundError):
                raise InputError(f"cannot list {self.path(folder)}: {cause(error)}") from None

        for parent, folders, files in os.walk(self.path(folder), onerror=fail, followlinks=True):
            if (real := os.path.realpath(parent)) in entered:
                folders.clear()
            else:
                entered.add(real)
                inside = os.path.relpath(parent, self._root)
                names += (f"{inside}/{name}" for name in files)
        return names

    def prefetch(self, names: Iterable[str]) -> None:
        """Local files need no download."""

    def create(self, name: str, data: bytes) -> None:
        path = self._root / name
        try:
            if path.exists():
                raise ExistsError(str(path))
            path.parent.mkdir(parents=True, exist_ok=True)
            atomic.write(path, data, durable=True)
        except OSError as error:
            raise RunError(f"cannot write {path}: {cause(error)}") from error

    def discard(self, names: Iterable[str]) -> None:
        for name in names:
            with contextlib.suppress(OSError):
                (self._root / name).unlink()
