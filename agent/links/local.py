"""Runs link cases on this machine, without Ray."""

import asyncio
import contextlib
import queue
import threading
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from fleetbench.agent.executor import Options, seconds_until
from fleetbench.agent.links.meeting import Side, run_meetings
from fleetbench.agent.links.process import LinkProcess
from fleetbench.agent.links.protocol import Reply, Request
from fleetbench.agent.links.steps import Part
from fleetbench.agent.result_tracker import DEADLINE_PASSED, TICK_S, CaseResult, Work
from fleetbench.plumbing.errors import RunError

Returned = TypeVar("Returned")


class LocalSide(Side):
    def __init__(self, part: Part, options: Options, variables: Mapping[str, str]) -> None:
        self._arguments = part, options, variables
        self._thread = ThreadPoolExecutor(1)
        self._process: LinkProcess | None = None

    async def take(self) -> None:
        self._process = LinkProcess(*self._arguments)

    async def exchange(self, request: Request | None) -> Reply | None:
        return await self._call(LinkProcess.exchange, request)

    async def halt(self) -> Reply:
        return await self._call(LinkProcess.halt)

    async def close(self) -> None:
        if self._process:
            await self._call(LinkProcess.close)
        self._thread.shutdown()

    async def _call(self, method: Callable[..., Returned], *arguments: Any) -> Returned:
        return await asyncio.wrap_future(self._thread.submit(method, self._process, *arguments))


def measure_links(
    work: Work, options: Options, side_of: Callable[[Part], Side] | None = None
) -> Generator[list[CaseResult], None, None]:
    """Closing it ends the processes. Its loop has a thread, as the caller may have a loop too."""
    side_of = side_of or (lambda part: LocalSide(part, options, {}))
    results: queue.SimpleQueue[list[CaseResult]] = queue.SimpleQueue()
    stop = threading.Event()

    async def run() -> None:
        task = asyncio.create_task(run_meetings(work, options, side_of, results.put))
        while not (task.done() or stop.is_set()):  # asyncio.run then cancels what is left
            await asyncio.wait([task], timeout=TICK_S / 2)
        if task.done():
            task.result()

    with ThreadPoolExecutor(1) as pool, contextlib.ExitStack() as cleanup:
        cleanup.callback(stop.set)
        running = pool.submit(asyncio.run, run())
        running.add_done_callback(lambda _: results.put([]))
        while not (running.done() and results.empty()):
            try:
                yield results.get(timeout=TICK_S)
            except queue.Empty:
                yield []
            if not seconds_until(options.deadline_at):
                raise RunError(DEADLINE_PASSED)
        running.result()
