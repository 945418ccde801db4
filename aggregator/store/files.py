"""The store's files. Names are relative to its root, and no file is ever replaced."""

import builtins
import contextlib
import fcntl
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path, PurePosixPath

from fleetbench.aggregator.store.local import Folder
from fleetbench.aggregator.store.s3 import Bucket
from fleetbench.plumbing.errors import InputError
from fleetbench.plumbing.folders import DEFAULT_STORE
from fleetbench.plumbing.names import Location

RUNS, RESULTS, DECISIONS, INCIDENTS = "runs", "results", "decisions", "incidents"
_PRUNED = re.compile(r"\.pruned-([0-9]{5})\.parquet$")


class Store:
    """An OSError means that one file failed. A failing server raises a FleetbenchError."""

    def __init__(self, location: Location) -> None:
        self.location = os.fspath(location)
        self._files = _open(self.location)

    def path(self, name: str) -> str:
        """The file's path or URL, for messages."""
        return self._files.path(name)

    def local_path(self, name: str) -> str:
        """The file itself or, for a bucket, a downloaded copy."""
        return self._files.local_path(name)

    def check_readable(self) -> None:
        entries = self._files.root_names()
        if entries is None:
            cure = "name one with --store or FLEETBENCH_STORE"
            raise InputError(f"there is no store at {self.location}; {cure}")
        if entries and not {RUNS, RESULTS} & entries:
            raise InputError(f"{self.location} is not a store: it holds no {RESULTS}/ or {RUNS}/")

    def has(self, name: str) -> bool:
        """Whether there is such a file at the root."""
        return name in (self._files.root_names() or ())

    def check_writable(self, *folders: str) -> None:
        """Tries a write in each folder, or in its nearest parent. It leaves no file behind."""
        self._files.check_writable(folders)

    def list_parquet(self, folder: str) -> builtins.list[str]:
        return self.list(folder, ".parquet")

    def list_results(self) -> builtins.list[str]:
        """The files of results that count: of one that was pruned, only its last successor."""
        latest = {_PRUNED.sub(".parquet", name): name for name in self.list_parquet(RESULTS)}
        return sorted(latest.values())

    def while_reading(self) -> AbstractContextManager[None]:
        """Keeps `prune` from deleting files. A bucket needs no lock, as its files are copied."""
        return self._locked(fcntl.LOCK_SH)

    def without_readers(self) -> AbstractContextManager[None]:
        return self._locked(fcntl.LOCK_EX)

    @contextlib.contextmanager
    def _locked(self, mode: int) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):  # some network file systems cannot lock
                if isinstance(self._files, Folder):
                    descriptor = os.open(self.path(RESULTS), os.O_RDONLY | os.O_DIRECTORY)
                    stack.callback(os.close, descriptor)
                    fcntl.flock(descriptor, mode)
            yield

    def list(self, folder: str, suffix: str = "") -> builtins.list[str]:
        """The names that end in `suffix`, sorted, at any depth. Hidden files are left out."""
        names = self._files.names(folder)
        return sorted(name for name in names if name.endswith(suffix) and "/." not in name)

    def prefetch(self, names: Iterable[str]) -> None:
        """Downloads files from a bucket in parallel. Call it before reading many."""
        self._files.prefetch(names)

    def read(self, name: str) -> bytes:
        return Path(self.local_path(name)).read_bytes()

    def create(self, name: str, data: bytes) -> None:
        """The file appears whole or not at all, even if the power fails."""
        self._files.create(name, data)

    def discard(self, *names: str) -> None:
        """Deletes files that are no longer needed. A failure is ignored."""
        self._files.discard(names)


def open_store(location: Location | None) -> Store:
    return Store(default_location() if location is None else location)


def default_location() -> str:
    return os.environ.get("FLEETBENCH_STORE") or DEFAULT_STORE


def run_id_of(name: str) -> str:
    """Of runs/<run_id>/<part>.parquet or results/.../<run_id>.parquet."""
    path = PurePosixPath(name)
    return (
        path.parent.name
        if path.parts[0] == RUNS
        else _PRUNED.sub("", path.name).removesuffix(".parquet")
    )


def is_pruned(name: str) -> bool:
    return bool(_PRUNED.search(name))


def successor_of(name: str) -> str:
    """A pruned file's name. It sorts later, so a listing that has missed one has the other."""
    number = int(found[1]) + 1 if (found := _PRUNED.search(name)) else 1
    return _PRUNED.sub(".parquet", name).removesuffix(".parquet") + f".pruned-{number:05}.parquet"


def _open(location: str) -> Folder | Bucket:
    if not location.strip():
        raise InputError("the store's name is empty")
    if location.strip().lower().startswith("s3://"):
        return Bucket(location.strip())
    if location.lower().startswith("s3:/"):  # pathlib turns s3:// into this
        raise InputError("a store on S3 begins with s3:// (in Python, give a str, not a Path)")
    url = re.match(r"[A-Za-z][A-Za-z0-9+.-]*://", location)
    if url and not location.startswith("file:///"):
        raise InputError(
            f"a store at {url[0]} is not supported; give a directory or s3://BUCKET/PREFIX"
        )
    if not location.isprintable():
        raise InputError(f"the store's name {location!r} holds a character that cannot be printed")
    return Folder(location)
