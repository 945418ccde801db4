"""A store's files in an S3 bucket. They are read from local copies."""

import contextlib
import errno
import re
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from pyarrow import fs

from fleetbench.aggregator.store.errors import ExistsError
from fleetbench.aggregator.store.s3_cache import S3Cache
from fleetbench.aggregator.store.s3_endpoint import Endpoint
from fleetbench.plumbing.errors import InputError, RunError

_PARALLEL_REQUESTS = 16
_PROBE = ".fleetbench-probe"
# Requests are retried, so that a run survives a server's restart, but only after a first answer.
_RETRY_FOR_S, _PAUSE_S = 20.0, 1.0

Reply = TypeVar("Reply")


class Bucket:
    """`Store` describes the methods."""

    def __init__(self, url: str) -> None:
        bucket, self._root = _parse(url)
        self._endpoint = Endpoint.from_environment()
        with self._explaining(f"cannot open the store {self.path('')}"):
            self._fs = self._endpoint.connect(bucket)
        self._cache = S3Cache()
        self._listed: dict[str, Any] = {}
        self._fetched: dict[str, Path] = {}
        self._may_retry = False

    def path(self, name: str) -> str:
        return f"s3://{self._root}/{name}".rstrip("/")

    def root_names(self) -> set[str] | None:
        """None if the root does not exist."""
        with self._explaining(f"cannot open the store {self.path('')}"):
            try:
                entries = self._fs.get_file_info(fs.FileSelector(self._root))
            except FileNotFoundError:
                entries = None
        self._may_retry = True
        self._cache.prune()
        return None if entries is None else {entry.base_name for entry in entries} - {_PROBE}

    def check_writable(self, folders: Iterable[str]) -> None:
        self.root_names()  # some servers would create a misspelt bucket at the first write
        self._request("write to the store", "", lambda: self._put(_PROBE, b"probe"))
        self.discard([_PROBE])

    def names(self, folder: str) -> list[str]:
        selector = fs.FileSelector(f"{self._root}/{folder}", allow_not_found=True, recursive=True)
        entries = self._request("list", folder, lambda: self._fs.get_file_info(selector))
        found = {e.path[len(self._root) + 1 :]: e for e in entries if e.is_file}
        self._listed |= found
        for name in found:
            self._fetched.pop(name, None)
        return list(found)

    def prefetch(self, names: Iterable[str]) -> None:
        def fetch(name: str) -> None:
            with contextlib.suppress(FileNotFoundError):  # reading the file will raise it again
                self.local_path(name)

        _in_parallel(fetch, names)

    def local_path(self, name: str) -> str:
        if name not in self._fetched or not self._fetched[name].exists():
            info = self._listed.get(name) or self._request("read", name, lambda: self._info(name))
            if not info.is_file:
                raise FileNotFoundError(errno.ENOENT, "no such file", self.path(name))
            self._fetched[name] = self._cache.fetch(
                self._cache_key(info), lambda: self._request("read", name, lambda: self._get(name))
            )
        return str(self._fetched[name])

    def create(self, name: str, data: bytes) -> None:
        # PyArrow has no conditional write, but writers that race for a name have the same rows.
        if self._request("write", name, lambda: self._info(name)).is_file:
            raise ExistsError(self.path(name))
        self._request("write", name, lambda: self._put(name, data))

    def discard(self, names: Iterable[str]) -> None:
        def delete(name: str) -> None:
            with contextlib.suppress(FileNotFoundError):
                # A report may still be reading the copy of a file that is pruned.
                if (copy := self._fetched.pop(name, None)) and name.startswith("runs/"):
                    copy.unlink(missing_ok=True)
                self._fs.delete_file(f"{self._root}/{name}")

        with contextlib.suppress(OSError):  # stop at the first failure
            _in_parallel(delete, names)

    def _cache_key(self, info: Any) -> str:
        """It has size and time, since a bucket may be emptied and filled again."""
        return repr((self._endpoint.url, info.path, info.size, (info.mtime_ns or 0) // 10**9))

    def _info(self, name: str) -> Any:
        return self._fs.get_file_info(f"{self._root}/{name}")

    def _get(self, name: str) -> bytes:
        with self._fs.open_input_file(f"{self._root}/{name}") as file:
            data: bytes = file.read()
        return data

    def _put(self, name: str, data: bytes) -> None:
        def put(name: str) -> None:
            with self._fs.open_output_stream(f"{self._root}/{name}", compression=None) as stream:
                stream.write(data)

        # Closing commits the object, so Ctrl-C before the write would leave an empty one.
        # Ctrl-C does not interrupt a worker thread.
        _in_parallel(put, [name])

    def _request(self, verb: str, name: str, request: Callable[[], Reply]) -> Reply:
        started = time.monotonic()
        while True:
            try:
                with self._explaining(f"cannot {verb} {self.path(name)}"):
                    return request()
            except RunError:
                if not self._may_retry or time.monotonic() > started + _RETRY_FOR_S:
                    self._may_retry = False
                    raise
            time.sleep(_PAUSE_S)

    @contextlib.contextmanager
    def _explaining(self, failed: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise
        except OSError as error:
            raise self._endpoint.explain(error, failed) from None


def _parse(url: str) -> tuple[str, str]:
    """The bucket, and the root as PyArrow names it. A bad URL may hold a key, so none is shown."""
    parts = [part for part in url.partition("://")[2].split("/") if part]
    if re.search(r"://[^/]*[:@]|\?", url):
        raise InputError(
            "a store on S3 is s3://BUCKET/PREFIX and no more; give the server in AWS_ENDPOINT_URL, "
            "and keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        )
    if not parts or not re.fullmatch(r"[\w.-]+", parts[0], re.ASCII):
        raise InputError("a store on S3 is s3://BUCKET/PREFIX, and this names no valid bucket")
    if {".", ".."} & set(parts) or not url.isprintable():
        raise InputError("a prefix on S3 cannot hold . or .. as a folder, or control characters")
    return parts[0], "/".join(parts)


def _in_parallel(action: Callable[[str], None], names: Iterable[str]) -> None:
    """Raises the first error, after the requests in progress have finished."""
    with ThreadPoolExecutor(_PARALLEL_REQUESTS) as pool:
        try:
            list(pool.map(action, names))
        finally:
            pool.shutdown(cancel_futures=True)
