"""The process that is Ray's driver. It serves requests until the executor closes the pipe."""

import asyncio
import contextlib
import logging
import math
import os
import shutil
import signal
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import ray
from ray import cloudpickle

from fleetbench.agent.cluster import bootstrap, inventory, tokens, wheel_delivery
from fleetbench.agent.cluster.environment import FOR_WORKERS, check_can_be_private
from fleetbench.agent.cluster.free_resources import FreeResources, SharedPoll
from fleetbench.agent.cluster.lock import ClusterLock
from fleetbench.agent.cluster.node_runner import run_nodes
from fleetbench.agent.cluster.protocol import (
    OBJECT_STORE_BYTES,
    AwaitHold,
    ClaimLock,
    Execute,
    ListNodes,
    ListReleased,
    OwnHead,
    PrivateRay,
    TakeInventory,
)
from fleetbench.agent.cluster.worker import explain
from fleetbench.agent.inventory import DISCOVERY_S
from fleetbench.agent.result_tracker import TICK_S, CaseResult
from fleetbench.plumbing.child import START_S
from fleetbench.plumbing.errors import FleetbenchError, RunError
from fleetbench.plumbing.processes import adopt_orphans, end_descendants
from fleetbench.schemas.device import Node

_PACKAGE = Path(__file__).parents[2]
_REAP_S = 10.0
_QUIET: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR}


def serve(link: "Connection[Any, Any]", cluster: str | PrivateRay | OwnHead) -> None:
    """Sends None once started, then what `_enter` returns, and then the replies to requests."""
    link.send(None)
    # Ray puts the driver's folder first on each worker's path, where its files would shadow ours.
    os.chdir("/")
    cloudpickle.register_pickle_by_value(bootstrap)  # type: ignore[no-untyped-call]
    try:
        _serve_until_closed(link, cluster)
    finally:  # also if SIGTERM, which Ray turns into SystemExit, has cut its shutdown short
        if not isinstance(cluster, str):
            end_descendants(_REAP_S)
            shutil.rmtree(cluster.folder, ignore_errors=True)


def _serve_until_closed(link: "Connection[Any, Any]", cluster: str | PrivateRay | OwnHead) -> None:
    try:
        link.send(_enter(cluster))
        asyncio.run(_Server(link).serve())
    except Exception as error:
        with contextlib.suppress(OSError):  # the executor may have closed the pipe
            link.send(RunError(_cause(error)))
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        ray.shutdown()


def _cause(error: Exception) -> str:
    # Matched by name, because older Ray versions lack this class.
    if type(error).__name__ == "AuthenticationError":
        return tokens.explain_refusal(str(error))
    return explain(error)


def _enter(cluster: str | PrivateRay | OwnHead) -> str:
    """Joins or starts Ray. Returns a private Ray's node id, or its own head's address."""
    with_package = {
        "py_modules": [str(_PACKAGE)],
        "excludes": ["__pycache__"],
        "env_vars": FOR_WORKERS | wheel_delivery.for_workers(),
    }
    if isinstance(cluster, str):
        ray.init(cluster, runtime_env=with_package, **_QUIET)
        return ""
    check_can_be_private(ray.__version__)
    adopt_orphans()  # workers may outlive their raylet
    own: dict[str, Any] = _QUIET | {
        "object_store_memory": OBJECT_STORE_BYTES,
        "include_dashboard": False,
    }
    if isinstance(cluster, PrivateRay):
        ray.init("local", num_gpus=cluster.gpus, **own)
        return str(ray.get_runtime_context().get_node_id())
    own |= {"_node_ip_address": cluster.ip} if cluster.ip else {}
    ray.init("local", num_cpus=0, num_gpus=0, runtime_env=with_package, **own)
    return str(ray.get_runtime_context().gcs_address)


class _Server:
    """Each request is a task of its own, so that holds come and go while others are measured."""

    def __init__(self, link: "Connection[Any, Any]") -> None:
        self._link = link
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._outbox: asyncio.Queue[tuple[int | None, object]] = asyncio.Queue()
        self._lock, self._resources = ClusterLock(), FreeResources()
        self._held_nodes = SharedPoll(inventory.nodes_by_hold)

    async def serve(self) -> None:
        """Ends with the pipe. asyncio.run then cancels each task, which releases its leases."""
        loop = asyncio.get_running_loop()
        loop.add_reader(self._link.fileno(), self._receive)
        while True:
            try:
                message = await asyncio.wait_for(self._outbox.get(), TICK_S)
            except TimeoutError:
                message = None, None  # a sign of life
            # Sent from a thread, so that a slow reader cannot make the nodes time out.
            await asyncio.to_thread(self._link.send, message)

    def _receive(self) -> None:
        try:
            number, request = self._link.recv()
        except (EOFError, OSError):
            asyncio.get_running_loop().remove_reader(self._link.fileno())
            self._outbox.put_nowait((None, None))  # sending fails, which ends `serve`
            return
        if request is None:
            self._tasks.pop(number).cancel()
        else:
            self._tasks[number] = asyncio.create_task(self._answer(number, request))

    async def _answer(self, number: int, request: object) -> None:
        try:
            reply = await self._reply(number, request)
        except FleetbenchError as error:
            reply = error
        except Exception as error:
            reply = RunError(_cause(error))
        self._outbox.put_nowait((number, reply))

    async def _reply(self, number: int, request: object) -> object:
        match request:
            case ClaimLock(run_id, holder):
                return self._lock.claim(run_id, holder)
            case TakeInventory(backend, straggler_s):
                return await inventory.list_nodes(inventory.live_nodes(), backend, straggler_s)
            case AwaitHold():
                return await self._await_hold(request)
            case ListReleased():
                return inventory.released_nodes()
            case ListNodes():
                return {node["NodeID"]: inventory.name_of(node) for node in inventory.live_nodes()}
            case Execute():
                await self._execute(number, request)
        return None

    async def _await_hold(self, hold: AwaitHold) -> list[Node]:
        entries: list[inventory.Entry] = []
        enough_at = math.inf
        while len(entries) < hold.nodes and time.monotonic() < enough_at:
            await self._held_nodes.until_stale()
            if entries := (await self._held_nodes.latest()).get(hold.name, []):
                enough_at = min(enough_at, time.monotonic() + START_S)  # these idle meanwhile
        return await inventory.list_nodes(entries, hold.backend, START_S + DISCOVERY_S, hold.gpus)

    async def _execute(self, number: int, request: Execute) -> None:
        results: list[CaseResult] = []
        running = run_nodes(request.work, request.options, self._resources, results.extend)
        all_nodes = asyncio.create_task(running)
        try:
            while not all_nodes.done():
                await asyncio.wait([all_nodes], timeout=TICK_S / 2)
                if results:
                    self._outbox.put_nowait((number, results[:]))
                    results.clear()
            all_nodes.result()
        finally:
            all_nodes.cancel()
