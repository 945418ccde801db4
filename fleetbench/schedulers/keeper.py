"""Ends a run's holds however the run ends, from a process that outlives it by seconds."""

import contextlib
import signal
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection
from typing import Any

from fleetbench.plumbing.child import START_S, Child
from fleetbench.plumbing.errors import RunError
from fleetbench.schedulers.holds import Holder

# The first try may come before a hold that was being submitted, or meet a scheduler that is away.
_PAUSES_S = (0, 2, 30)


@contextlib.contextmanager
def keeping(holder: Holder) -> Iterator[None]:
    # SIGCONT does no harm: the keeper learns of this process's death from its pipe.
    keeper = Child(f"{__name__}:keep", holder, if_orphaned=signal.SIGCONT)
    try:
        keeper.receive(START_S)
        yield
    finally:
        holder.close()  # if this fails, the keeper tries again once this process has exited
        keeper.send(None)
        keeper.end()


def keep(link: "Connection[Any, Any]", holder: Holder) -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):  # a service manager signals every process
        signal.signal(number, lambda *_: None)
    link.send(None)
    with contextlib.suppress(EOFError, OSError):
        link.recv()
        return
    for pause_s in _PAUSES_S:
        time.sleep(pause_s)
        with contextlib.suppress(RunError):
            holder.close()
            if pause_s:
                return
