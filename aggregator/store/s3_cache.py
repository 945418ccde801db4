"""Local copies of a bucket's files, in a cache that many processes may share.

A copy is written atomically, and is used only if its seal is valid. No lock is needed, since
processes that race write the same bytes.
"""

import contextlib
import functools
import hashlib
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from fleetbench.aggregator.store import parquet
from fleetbench.plumbing import atomic
from fleetbench.plumbing.errors import RunError
from fleetbench.plumbing.folders import cache_folder

_DAY_S = 86400
_UNUSED_S, _MAX_BYTES = 30 * _DAY_S, 4 * 2**30
_IN_USE_S = _DAY_S  # another process's DuckDB may be about to open a copy this recent


class S3Cache:
    def __init__(self) -> None:
        self._folder = cache_folder() / "s3"
        with contextlib.suppress(OSError):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not os.access(self._folder, os.W_OK):
            self._folder = Path(_private_folder().name)

    def fetch(self, key: str, download: Callable[[], bytes]) -> Path:
        path = self._folder / hashlib.sha256(key.encode()).hexdigest()[:32]
        with contextlib.suppress(OSError, parquet.DamagedError, parquet.NewerFormatError):
            os.utime(path)
            if parquet.verify_seal(path.read_bytes()):
                return path
        self._put(path, download())
        return path

    def prune(self) -> None:
        """Deletes copies that are long unused, and the least recently used over the size limit."""
        files = []
        for path in self._folder.glob("*"):
            with contextlib.suppress(OSError):
                stat = path.stat()
                files.append((time.time() - stat.st_mtime, stat.st_size, path))
        total = 0
        for idle_s, size, path in sorted(files):
            total += size
            if idle_s > (_IN_USE_S if total > _MAX_BYTES else _UNUSED_S):
                with contextlib.suppress(OSError):
                    path.unlink()

    def _put(self, path: Path, data: bytes) -> None:
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            atomic.write(path, data)
        except OSError as error:
            cure = "make room there, or name another with FLEETBENCH_CACHE"
            raise RunError(
                f"cannot write to the cache {self._folder}: {error.strerror}; {cure}"
            ) from None


@functools.cache
def _private_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="fleetbench-")
