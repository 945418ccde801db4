"""A lock among a machine's processes: for a private Ray's run, and for turns on the host link."""

import contextlib
import fcntl
import os
import socket
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from fleetbench.plumbing.errors import RunError
from fleetbench.plumbing.folders import cache_folder


class MachineLock:
    """A file lock, which the kernel frees when its holder dies."""

    def __init__(self, purpose: str = "fleetbench") -> None:
        name = f"{purpose}-{os.getuid()}-{socket.gethostname()}.lock"  # machines may share a home
        for folder in (cache_folder(), Path(tempfile.gettempdir())):
            with contextlib.suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                descriptor = os.open(folder / name, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
                self._file = os.fdopen(descriptor, "r+", errors="replace")
                return
        raise RunError(f"cannot create a lock file in {cache_folder()}; set FLEETBENCH_CACHE")

    def claim(self, holder: str) -> str | None:
        """Tries to take the lock. Returns its holder, or None if the name is not written yet."""
        self._file.seek(0)
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return self._file.read() or None
        self._file.truncate()
        self._file.write(holder)
        self._file.flush()
        return holder

    @contextlib.contextmanager
    def held(self, patience_s: float) -> Iterator[None]:
        """Waits for the lock, and goes on without it once patience runs out."""
        deadline, name = time.monotonic() + patience_s, str(os.getpid())
        while self.claim(name) != name and time.monotonic() < deadline:
            time.sleep(0.001)
        try:
            yield
        finally:
            fcntl.flock(self._file, fcntl.LOCK_UN)

    def close(self) -> None:
        self._file.close()
