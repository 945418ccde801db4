"""Locks among a machine's processes: for a run's turn on a node, and for turns on the host link."""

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

    def __init__(self, purpose: str) -> None:
        name = f"{purpose}-{os.getuid()}-{socket.gethostname()}.lock"  # machines may share a home
        for folder in (cache_folder(), Path(tempfile.gettempdir())):
            with contextlib.suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                descriptor = os.open(folder / name, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
                self._file = os.fdopen(descriptor, "r+", errors="replace")
                return
        raise RunError(f"cannot create a lock file in {cache_folder()}; set FLEETBENCH_CACHE")

    def join(self, holder: str) -> str | None:
        """Takes the lock, which processes of one holder share. Returns who else has it, if any."""
        if self._try(fcntl.LOCK_EX):
            self._file.truncate(0)
            self._file.seek(0)
            self._file.write(holder)
            self._file.flush()
        fcntl.flock(self._file, fcntl.LOCK_SH)  # this waits only while a name is being written
        self._file.seek(0)
        if (found := self._file.read()) == holder:
            return None
        fcntl.flock(self._file, fcntl.LOCK_UN)
        return found

    @contextlib.contextmanager
    def held(self, patience_s: float) -> Iterator[None]:
        """Waits for the lock, and goes on without it once patience runs out."""
        deadline = time.monotonic() + patience_s
        while not self._try(fcntl.LOCK_EX) and time.monotonic() < deadline:
            time.sleep(0.001)
        try:
            yield
        finally:
            fcntl.flock(self._file, fcntl.LOCK_UN)

    def close(self) -> None:
        self._file.close()

    def _try(self, kind: int) -> bool:
        try:
            fcntl.flock(self._file, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True
