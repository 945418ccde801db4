"""The process that is Ray's driver. It serves requests until the executor closes the pipe."""

import asyncio
import contextlib
import logging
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
from fleetbench.agent.cluster.lock import ClusterLock
from fleetbench.agent.cluster.node_runner import run_nodes
from fleetbench.agent.cluster.protocol import (
    ClaimLock,
    Execute,
    ListNodes,
    ListReleased,
    PrivateRay,
    TakeInventory,
)
from fleetbench.agent.cluster.worker import explain
from fleetbench.agent.result_tracker import TICK_S, CaseResult
from fleetbench.plumbing.child import prctl
from fleetbench.plumbing.errors import FleetbenchError, RunError

_PACKAGE = Path(__file__).parents[2]
_OBJECT_STORE_BYTES = 2**27  # rows are small, and Ray would claim 30% of the memory
_PR_SET_CHILD_SUBREAPER = 36
_REAP_S = 10.0


def serve(link: "Connection[Any, Any]", cluster: str | PrivateRay) -> None:
    """Sends None once started, then the private Ray's node id or "", then a reply per request."""
    link.send(None)
    # Ray puts the driver's folder first on each worker's path, where its files would shadow ours.
    os.chdir("/")
    cloudpickle.register_pickle_by_value(bootstrap)  # type: ignore[no-untyped-call]
    lock = ClusterLock()
    try:
        link.send(_start(cluster) if isinstance(cluster, PrivateRay) else _join(cluster))
        while True:
            match link.recv():
                case ClaimLock(holder):
                    link.send(lock.claim(holder))
                case TakeInventory() as request:
                    link.send(asyncio.run(_inventory(request)))
                case ListReleased():
                    link.send(inventory.released_nodes())
                case ListNodes():
                    link.send(
                        {node["NodeID"]: inventory.name_of(node) for node in inventory.live_nodes()}
                    )
                case Execute() as request:
                    asyncio.run(_execute(link, request))
                    link.send(None)
    except Exception as error:
        with contextlib.suppress(OSError):  # the executor may have closed the pipe
            link.send(RunError(_cause(error)))
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        ray.shutdown()
        if isinstance(cluster, PrivateRay):
            _end_descendants()
            shutil.rmtree(cluster.folder, ignore_errors=True)


def _cause(error: Exception) -> str:
    # Matched by name, because older Ray versions lack this class.
    if type(error).__name__ == "AuthenticationError":
        return tokens.explain_refusal(str(error))
    return explain(error)


def _start(private: PrivateRay) -> str:
    check_can_be_private(ray.__version__)
    prctl(_PR_SET_CHILD_SUBREAPER, 1)  # adopt the workers that outlive their raylet
    ray.init(
        address="local",
        num_gpus=private.gpus,
        object_store_memory=_OBJECT_STORE_BYTES,
        include_dashboard=False,
        log_to_driver=False,
        logging_level=logging.ERROR,
    )
    return str(ray.get_runtime_context().get_node_id())


def _join(address: str) -> str:
    ray.init(
        address=address,
        runtime_env={
            "py_modules": [str(_PACKAGE)],
            "excludes": ["__pycache__"],
            "env_vars": FOR_WORKERS | wheel_delivery.for_workers(),
        },
        log_to_driver=False,
        logging_level=logging.ERROR,
    )
    return ""


async def _inventory(request: TakeInventory) -> object:
    try:
        return await inventory.list_nodes(request.backend, request.straggler_s)
    except FleetbenchError as error:
        return error


async def _execute(link: "Connection[Any, Any]", request: Execute) -> None:
    results: list[CaseResult] = []
    all_nodes = asyncio.create_task(run_nodes(request.work, request.options, results.extend))
    while True:
        await asyncio.wait([all_nodes], timeout=TICK_S / 2)
        is_done = all_nodes.done()
        batch, results[:] = results[:], []
        # Sent from a thread, so that a slow reader cannot make the nodes time out.
        await asyncio.to_thread(link.send, batch)
        if is_done:
            all_nodes.result()
            return
        if link.poll():
            return  # asyncio.run cancels each node's run, which releases its leases


def _end_descendants() -> None:
    """Kills the private Ray. As a subreaper, this process is the parent of all its orphans."""
    deadline = time.monotonic() + _REAP_S
    while (children := _children()) and time.monotonic() < deadline:
        for pid in children:
            with contextlib.suppress(ProcessLookupError, ChildProcessError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, os.WNOHANG)
        time.sleep(0.02)


def _children() -> list[int]:
    found = []
    for stat in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError):
            if int((stat / "stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(stat.name))
    return found
