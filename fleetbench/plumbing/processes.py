"""This machine's processes, as /proc shows them."""

import contextlib
import os
import signal
import time
from collections.abc import Iterator
from pathlib import Path

from fleetbench.plumbing.child import prctl

_PR_SET_CHILD_SUBREAPER = 36


class NewProcesses:
    def __init__(self) -> None:
        self._seen: set[int] = set()

    def names(self) -> list[str]:
        """Of the processes that have started since the last call. The first call gives all."""
        before, self._seen = self._seen, set(_ids())
        return [status[0] for pid in self._seen - before if (status := _status(pid))]


def name_this_process(name: str) -> None:
    """As `ps` and `NewProcesses` show it. The kernel keeps 15 bytes."""
    with contextlib.suppress(OSError):
        Path("/proc/self/comm").write_text(name)


def adopt_orphans() -> None:
    """Descendants that outlive their parents become this process's children."""
    prctl(_PR_SET_CHILD_SUBREAPER, 1)


def end_descendants(patience_s: float) -> None:
    """Kills them, and waits until they are gone. Call `adopt_orphans` before any starts."""
    deadline = time.monotonic() + patience_s
    while (family := _descendants()) and time.monotonic() < deadline:
        for pid in reversed(family):  # the youngest generation first, which does the work
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.02)
        for pid in family:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, os.WNOHANG)


def _descendants() -> list[int]:
    parents = {pid: status[1] for pid in _ids() if (status := _status(pid))}
    family = [os.getpid()]
    for member in family:
        family += (pid for pid, parent in parents.items() if parent == member)
    return family[1:]


def _ids() -> Iterator[int]:
    return (int(entry.name) for entry in Path("/proc").glob("[0-9]*"))


def _status(pid: int) -> tuple[str, int] | None:
    """Its name and its parent's id, unless it has ended."""
    with contextlib.suppress(OSError, IndexError):
        name, _, rest = Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")
        return name.partition("(")[2], int(rest.split()[1])
    return None
