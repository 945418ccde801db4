"""The submitter's side of a run on Ray.

Ray's driver runs in a child process, because Ray changes global state, exits the process when the
head dies, and can block for minutes on an address that is not a Ray cluster's.
"""

import contextlib
import dataclasses
import math
import os
import secrets
import shutil
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from fleetbench.agent.cluster import environment, masks, tokens
from fleetbench.agent.cluster.address import HeadMonitor, resolve
from fleetbench.agent.cluster.connection import NOTHING, Connection
from fleetbench.agent.cluster.protocol import (
    AwaitHold,
    ClaimLock,
    Execute,
    ListNodes,
    ListReleased,
    OwnHead,
    PrivateRay,
    TakeInventory,
)
from fleetbench.agent.executor import Executor, Options, seconds_until
from fleetbench.agent.inventory import DISCOVERY_S
from fleetbench.agent.local import this_machine_by
from fleetbench.agent.result_tracker import DEADLINE_PASSED, TICK_S, CaseResult, Work, track_results
from fleetbench.plumbing.child import START_S, Child, CrashError, SilenceError
from fleetbench.plumbing.errors import FleetbenchError, InputError, RunError
from fleetbench.schemas.device import Node
from fleetbench.schemas.plan import Plan, Result

JOIN_S = 30.0
_HEAD_TIMEOUT_S = 60.0  # as long as Ray's nodes wait for a head to come back
_STOP_S, _STOP_AFTER_DEADLINE_S = 20.0, 3.0
_LOCK_RETRY_S = 1.0
_LOCK_RELEASE_S = 3.0  # how long Ray may take to free the lock of a holder that died


class Door(NamedTuple):
    """What the worker in a hold needs, to join the run."""

    address: str
    variables: dict[str, str]
    """They hold the token, so they must stand on no command line."""


class ClusterExecutor(Executor):
    """Once it is connected, any number of threads may use it."""

    def __init__(
        self,
        address: str | None = None,
        deadline_at: float | None = None,
        wheels: str | os.PathLike[str] | None = None,
    ) -> None:
        """Joins `address`, RAY_ADDRESS or a cluster on this machine, or else starts a private Ray.

        Raises RunError if an address is given and nothing answers there. Every wait ends by
        `deadline_at`.
        """
        self._wheels = environment.find_wheels(wheels)
        self._address = resolve(address)
        self._deadline_at = deadline_at
        self.is_joined = self._address is not None
        self.description = (
            f"the Ray cluster at {self._address}"
            if self._address
            else "a private Ray on this machine"
        )
        self._connection: Connection | None = None
        self._head_monitor: HeadMonitor | None = None
        self._own: PrivateRay | OwnHead | None = None
        self._stopping = threading.Lock()
        self._node_id = ""
        self._listed: set[str] = set()

    def lock_run(self, run_id: str) -> None:
        holder = f"process {os.getpid()} on {socket.gethostname()}"
        other, give_up_at = None, time.monotonic() + START_S
        while self._address:
            found = self._ask(ClaimLock(run_id, holder), JOIN_S, "could not lock")
            if found == holder:
                return
            if found and not other:
                give_up_at = time.monotonic() + _LOCK_RELEASE_S
            other = found or other
            if time.monotonic() > give_up_at or seconds_until(self._deadline_at) < _LOCK_RELEASE_S:
                if other:
                    raise RunError(f"run {run_id} is still under way, in {other}")
                raise RunError(f"could not lock {self.description}: Ray started no worker for it")
            time.sleep(_LOCK_RETRY_S)

    def inventory(self, backend: str | None = None) -> list[Node]:
        if self._address is None:
            return [self._start_private(this_machine_by(self._deadline_at, backend))]
        self._connect()
        limit_s = START_S + DISCOVERY_S + (environment.DELIVERY_S if self._wheels else 0)
        # An unresponsive node must not use up the time for measuring the others.
        request = TakeInventory(backend, min(limit_s, seconds_until(self._deadline_at) / 2))
        nodes: list[Node] = self._ask(request, limit_s + START_S, "could not list the nodes of")
        self._listed = {node.key for node in nodes}
        return nodes

    def open_door(self, ip: str | None) -> Door:
        """In place of a private Ray, it starts a head at `ip`, with a new token."""
        if self._address is None:
            self.description = "the run's own Ray"
            self._own = head = OwnHead(environment.private_folder(), ip, secrets.token_hex(32))
            return Door(self._start(head), environment.admission(head.token))
        if "://" in self._address:
            raise InputError("holds cannot join through Ray Client; give the head's HOST:PORT")
        self._connect()
        return Door(self._address, environment.admission(tokens.in_use()))

    def await_hold(self, hold: AwaitHold, is_over: Callable[[], bool]) -> list[Node]:
        """Its nodes, once they have joined; or none, once `is_over`."""
        with self._stop_on_error("lost touch with"):
            for reply in self._replies(hold, math.inf):
                if reply is not NOTHING:
                    return list(reply)
                if is_over():
                    break
        return []

    def released_nodes(self) -> set[str]:
        if not (self._address and self._listed):
            return set()
        return set(self._ask(ListReleased(), JOIN_S, "lost touch with"))

    def new_nodes(self) -> list[str]:
        if self._address and self._listed and self._connection:
            with contextlib.suppress(RunError):
                names: dict[str, str] = self._ask(ListNodes(), _STOP_S, "lost touch with")
                return sorted(name for key, name in names.items() if key not in self._listed)
        return []

    def execute(self, plan: Plan, options: Options) -> Iterator[list[Result]]:
        return track_results(plan, lambda work: self._measure(work, options))

    def close(self) -> None:
        self._stop(_STOP_S)

    def _stop(self, grace_s: float) -> None:
        with self._stopping:
            connection, own, self._connection, self._own = self._connection, self._own, None, None
            if self._head_monitor:
                self._head_monitor.close()
                self._head_monitor = None
            try:
                if connection:
                    left_s = seconds_until(self._deadline_at) + _STOP_AFTER_DEADLINE_S
                    connection.close(min(grace_s, left_s))
            finally:
                if own:
                    shutil.rmtree(own.folder, ignore_errors=True)

    def _connect(self) -> Connection:
        if not self._connection and self._address:
            self._start(self._address)
        if not (connection := self._connection):
            raise RunError("the Ray for which this plan was made has stopped")
        return connection

    def _ask(self, request: object, limit_s: float, failure: str) -> Any:
        self._connect()
        with self._stop_on_error(failure):
            return next(each for each in self._replies(request, limit_s) if each is not NOTHING)

    def _replies(self, request: object, limit_s: float) -> Iterator[Any]:
        """One for each tick at least, which may be NOTHING. Leaving off cancels the request."""
        give_up_at = time.monotonic() + limit_s
        with self._connect().call(request) as next_reply:
            while True:
                yield next_reply(TICK_S)
                if not seconds_until(self._deadline_at):
                    raise RunError(DEADLINE_PASSED)
                if (monitor := self._head_monitor) and monitor.unreachable_s > _HEAD_TIMEOUT_S:
                    raise SilenceError("has no head")
                if time.monotonic() > give_up_at:
                    raise SilenceError(f"did not answer within {limit_s:,.0f} s")

    def _start_private(self, node: Node) -> Node:
        # Give Ray the GPU count, because it ignores GPUs that it does not recognise.
        ordinals = [d.ordinal for d in node.devices if d.ordinal is not None and not d.is_cpu]
        gpus = max(ordinals, default=-1) + 1
        if not isinstance(self._own, PrivateRay) or self._own.gpus < gpus:
            self._stop(_STOP_S)
            self._own = PrivateRay(environment.private_folder(), gpus)
            self._node_id = self._start(self._own)
        return dataclasses.replace(node, key=self._node_id)

    def _start(self, cluster: str | PrivateRay | OwnHead) -> str:
        # If the submitter dies, a driver with a Ray or a Ray Client session of its own to clean up
        # gets SIGTERM. Any other may be stuck in Ray, and gets SIGKILL; Ray frees its leases.
        limit_s, if_orphaned = START_S, signal.SIGTERM
        if isinstance(cluster, str):
            variables, limit_s = environment.for_joining(cluster, self._wheels), JOIN_S
            if_orphaned = signal.SIGTERM if cluster.startswith("ray://") else signal.SIGKILL
            self._head_monitor = HeadMonitor(cluster)
        else:
            if isinstance(cluster, OwnHead):
                variables = environment.for_own_head(cluster, self._wheels)
            else:
                variables = environment.for_private(cluster.folder)
            variables |= masks.for_ray(variables)
        with self._stop_on_error("could not join" if self._address else "could not start"):
            function = "fleetbench.agent.cluster.driver:serve"
            driver = Child(function, cluster, environment=variables, if_orphaned=if_orphaned)
            try:
                self._await_start(driver, START_S)
                return str(self._await_start(driver, limit_s))
            finally:
                self._connection = Connection(driver)  # which also ends one that failed

    def _await_start(self, driver: Child, limit_s: float) -> object:
        try:
            reply = driver.receive(min(limit_s, seconds_until(self._deadline_at)))
        except SilenceError:
            if not seconds_until(self._deadline_at):
                raise RunError(DEADLINE_PASSED) from None
            raise
        if isinstance(reply, FleetbenchError):
            raise reply
        return reply

    def _measure(self, work: Work, options: Options) -> Iterator[list[CaseResult]]:
        self._connect()
        with self._stop_on_error("lost touch with"):
            for results in self._replies(Execute(work, options), math.inf):
                if results is None:
                    return
                yield [] if results is NOTHING else results
                if not seconds_until(options.deadline_at):
                    break
        self._stop(_STOP_AFTER_DEADLINE_S)
        raise RunError(DEADLINE_PASSED)

    @contextlib.contextmanager
    def _stop_on_error(self, what: str) -> Iterator[None]:
        try:
            yield
        except RunError as error:
            driver_failed = isinstance(error, SilenceError | CrashError)
            cause = f"Ray's driver {error}" if driver_failed else str(error)
            if (monitor := self._head_monitor) and monitor.unreachable_s:
                cause = "its head no longer answers"
            self._stop(0 if driver_failed else _STOP_S)
            raise RunError(tokens.conceal(f"{what} {self.description}: {cause}")) from None
