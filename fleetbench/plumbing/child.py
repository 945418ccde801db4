"""A function run in a process of its own, so that a hang or crash cannot harm the parent."""

import collections
import contextlib
import ctypes
import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from fleetbench.plumbing.errors import RunError, describe

START_S = 120.0  # to start Python and import NumPy, perhaps from a cold network disk
_KILL_S = 10.0  # wait no longer: SIGKILL does not end a process stuck in a GPU driver
_POLL_S = 0.2
_PR_SET_PDEATHSIG = 1

NO_FORK = threading.Lock()
"""No child starts while this is held. A fork stops OpenBLAS's threads, and a product that another
thread has begun then never ends. Python forks where vfork is off, and importing dpctl turns it off.
"""


class SilenceError(RunError):
    """The child sent no message before the timeout."""


class CrashError(RunError):
    """The child ended, or never started."""


class KilledError(CrashError):
    """Someone ended the child: a scheduler, a person, or the kernel for want of memory."""


class Child(contextlib.AbstractContextManager["Child"]):
    """Calls `function`, given as `module:name`, with its end of a pipe and then `arguments`."""

    def __init__(
        self,
        function: str,
        *arguments: object,
        environment: Mapping[str, str] | None = None,
        if_orphaned: signal.Signals = signal.SIGKILL,
    ) -> None:
        """Linux sends the child `if_orphaned` when the calling thread ends, so keep it alive."""
        self._link, child_end = Pipe()
        # The child gets our sys.path, and -P keeps the working folder off it, so that it imports
        # the same copy of fleetbench. On a node, that is the copy that came with the job.
        path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
        numbers = (child_end.fileno(), os.getpid(), if_orphaned.value)
        environment = without_secrets() if environment is None else environment
        try:
            with NO_FORK:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__, *map(str, numbers)],
                    env={**environment, "PYTHONPATH": path},
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    pass_fds=[child_end.fileno()],
                    start_new_session=True,  # Ctrl-C is for the parent, which ends its children
                )
        except OSError as error:
            self._link.close()
            raise CrashError(f"could not be started ({describe(error)})") from None
        finally:
            child_end.close()
        self._output: collections.deque[bytes] = collections.deque(maxlen=20)
        self._reader = threading.Thread(target=self._read_output, daemon=True)
        self._reader.start()
        self.send((function, arguments))

    def __exit__(self, *_: object) -> None:
        self.end()

    def send(self, message: object) -> None:
        with contextlib.suppress(OSError):  # the next `receive` reports why the child ended
            self._link.send(message)

    def receive(self, timeout_s: float, stop: threading.Event | None = None) -> Any:
        """The next message. Setting `stop` cuts the wait short."""
        deadline = time.monotonic() + timeout_s
        try:
            while not self._link.poll(min(_POLL_S, timeout_s)):
                if self._process.poll() is not None and not self._link.poll():
                    raise EOFError  # the child ended, but a grandchild still holds the pipe
                if time.monotonic() >= deadline or (stop and stop.is_set()):
                    raise SilenceError(f"did not answer within {timeout_s:,.0f} s")
            return self._link.recv()
        except (EOFError, OSError):
            reason = self._exit_reason()
            is_killed = self._process.returncode in (-signal.SIGTERM, -signal.SIGKILL)
            raise (KilledError if is_killed else CrashError)(reason) from None

    def end(self, grace_s: float = 0.0) -> bool:
        """Closes the pipe, and kills the child after `grace_s`. False if it is still alive."""
        if not self._link.closed:
            self._link.close()
            try:
                self._wait(grace_s)
            finally:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(self._process.pid, signal.SIGKILL)
                self._wait(_KILL_S)
        return self._process.poll() is not None

    def _wait(self, seconds: float) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)

    def _read_output(self) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            while line := output.readline(4096):
                self._output.append(line)

    def _exit_reason(self) -> str:
        self._wait(_KILL_S)
        self._reader.join(1.0)
        code = self._process.returncode
        if code is None:
            reason = "closed its pipe"
        elif code < 0:
            names = {known.value: known.name for known in signal.Signals}
            reason = f"was killed by {names.get(-code, f'signal {-code}')}"
        else:
            reason = f"exited with code {code}"
        text = re.sub(r"\x1b\[[0-9;]*m", "", b"".join(list(self._output)).decode(errors="replace"))
        # Indented lines are a traceback's frames.
        lines = [line for line in text.splitlines() if re.match(r"(?!Traceback)\S.*\w", line)]
        last_output = " ".join(" ".join(lines[-3:]).split())[-300:]
        return f"{reason}: {last_output}" if last_output else reason


def without_secrets() -> dict[str, str]:
    """This process's environment, less Ray's token: a crashed child's output is stored."""
    return {name: value for name, value in os.environ.items() if name != "RAY_AUTH_TOKEN"}


def prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def _main(descriptor: int, parent: int, if_orphaned: int) -> None:
    prctl(_PR_SET_PDEATHSIG, if_orphaned)
    if os.getppid() != parent:
        return  # the parent died before prctl took effect
    os.set_inheritable(descriptor, False)
    link: Connection[Any, Any] = Connection(descriptor)
    function, arguments = link.recv()
    resolve_name(function)(link, *arguments)


if __name__ == "__main__":
    _main(*map(int, sys.argv[1:]))
