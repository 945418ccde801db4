"""The submitter's end of the pipe to Ray's driver. Any number of threads may have a call open."""

import contextlib
import itertools
import math
import queue
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from fleetbench.plumbing.child import Child, CrashError, SilenceError
from fleetbench.plumbing.errors import FleetbenchError

NOTHING = object()
"""What a call gives while it has no reply yet."""
_SILENCE_S = 120.0  # the driver sends twice a second, unless a call into Ray has hung


class Connection:
    def __init__(self, driver: Child) -> None:
        self._driver = driver
        self._calls: dict[int | None, queue.SimpleQueue[Any]] = {}
        self._numbers, self._sending = itertools.count(), threading.Lock()
        self._heard_at = time.monotonic()
        self._failure: FleetbenchError | None = None
        self._closed = threading.Event()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @contextlib.contextmanager
    def call(self, request: object) -> Iterator[Callable[[float], Any]]:
        """Gives a function that waits so long for the next reply. Leaving cancels the request."""
        number = next(self._numbers)
        replies = self._calls[number] = queue.SimpleQueue()
        self._send(number, request)
        try:
            yield lambda timeout_s: self._next(replies, timeout_s)
        finally:
            del self._calls[number]
            self._send(number, None)

    def close(self, grace_s: float) -> None:
        self._closed.set()
        self._reader.join()
        with self._sending:
            self._driver.end(grace_s)

    def _send(self, number: int, request: object) -> None:
        with self._sending:
            self._driver.send((number, request))

    def _next(self, replies: "queue.SimpleQueue[Any]", timeout_s: float) -> Any:
        failure = self._failure  # read first, since replies that came before it still count
        try:
            reply = replies.get(not failure, timeout_s)
        except queue.Empty:
            if time.monotonic() > self._heard_at + _SILENCE_S:
                raise SilenceError(f"was silent for {_SILENCE_S:.0f} s") from None
            reply = failure or NOTHING
        if isinstance(reply, FleetbenchError):
            raise reply
        return reply

    def _read(self) -> None:
        try:
            while not self._closed.is_set():
                message = self._driver.receive(math.inf, self._closed)
                if isinstance(message, FleetbenchError):
                    raise message
                self._heard_at = time.monotonic()
                number, reply = message
                if replies := self._calls.get(number):
                    replies.put(reply)
        except FleetbenchError as error:
            self._failure = error
        if self._closed.is_set():
            self._failure = CrashError("has been stopped")
