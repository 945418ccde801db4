"""The submitter's side of a run on Ray.

Ray's driver runs in a child process, because Ray changes global state, exits the process when the
head dies, and can block for minutes on an address that is not a Ray cluster's.
"""

import contextlib
import dataclasses
import os
import shutil
import signal
import socket
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from fleetbench.agent.cluster import environment, masks, tokens
from fleetbench.agent.cluster.address import HeadMonitor, resolve
from fleetbench.agent.cluster.protocol import (
    ClaimLock,
    Execute,
    ListNodes,
    ListReleased,
    PrivateRay,
    TakeInventory,
)
from fleetbench.agent.executor import Executor, Options, OverlapError, seconds_until
from fleetbench.agent.inventory import DISCOVERY_S
from fleetbench.agent.local import this_machine_by
from fleetbench.agent.machine_lock import MachineLock
from fleetbench.agent.result_tracker import DEADLINE_PASSED, TICK_S, CaseResult, Work, track_results
from fleetbench.plumbing.child import START_S, Child, CrashError, SilenceError
from fleetbench.plumbing.errors import FleetbenchError, RunError
from fleetbench.schemas.device import Node
from fleetbench.schemas.plan import Plan, Result

JOIN_S = 30.0
_DRIVER_TIMEOUT_S = 120.0  # the driver sends twice a second, unless a call into Ray has hung
_HEAD_TIMEOUT_S = 60.0  # as long as Ray's nodes wait for a head to come back
_STOP_S, _STOP_AFTER_DEADLINE_S = 20.0, 3.0
_LOCK_RETRY_S = 1.0
_LOCK_RELEASE_S = 3.0  # how long Ray may take to free the lock of a holder that died


class ClusterExecutor(Executor):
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
        self._driver: Child | None = None
        self._head_monitor: HeadMonitor | None = None
        self._private: PrivateRay | None = None
        self._machine_lock: MachineLock | None = None
        self._node_id = ""
        self._listed: set[str] = set()

    def exclusive(self, holder: str) -> None:
        since = f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC"
        holder = f"{holder} (process {os.getpid()} on {socket.gethostname()}, since {since})"
        place = self.description if self._address else "this machine"
        other, give_up_at = None, time.monotonic() + START_S
        while (found := self._claim(holder)) != holder:
            if found and not other:
                give_up_at = time.monotonic() + _LOCK_RELEASE_S
            other = found or other
            if time.monotonic() > give_up_at or seconds_until(self._deadline_at) < _LOCK_RELEASE_S:
                if other:
                    raise OverlapError(f"{other} is still measuring {place}")
                raise RunError(f"could not lock {place}: Ray started no worker for the lock")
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

    def released_nodes(self) -> set[str]:
        return self._ask(ListReleased(), JOIN_S, "lost touch with") if self._address else set()

    def new_nodes(self) -> list[str]:
        if self._address and self._driver:
            with contextlib.suppress(RunError):
                names: dict[str, str] = self._ask(ListNodes(), _STOP_S, "lost touch with")
                return sorted(name for key, name in names.items() if key not in self._listed)
        return []

    def execute(self, plan: Plan, options: Options) -> Iterator[list[Result]]:
        return track_results(plan, lambda work: self._measure(work, options))

    def close(self) -> None:
        try:
            self._stop(_STOP_S)
        finally:
            if self._machine_lock:
                self._machine_lock.close()
                self._machine_lock = None

    def _stop(self, grace_s: float) -> None:
        driver, private, self._driver, self._private = self._driver, self._private, None, None
        if self._head_monitor:
            self._head_monitor.close()
            self._head_monitor = None
        try:
            if driver:
                driver.end(min(grace_s, seconds_until(self._deadline_at) + _STOP_AFTER_DEADLINE_S))
        finally:
            if private:
                shutil.rmtree(private.folder, ignore_errors=True)

    def _claim(self, holder: str) -> str | None:
        if self._address:
            found: str | None = self._ask(ClaimLock(holder), JOIN_S, "could not lock")
            return found
        self._machine_lock = self._machine_lock or MachineLock()
        return self._machine_lock.claim(holder)

    def _connect(self) -> Child:
        if not (self._driver or self._address):
            raise RunError("the private Ray for which this plan was made has stopped")
        return self._driver or self._start(self._address or "")

    def _ask(self, request: object, limit_s: float, failure: str) -> Any:
        driver = self._connect()
        driver.send(request)
        with self._stop_on_error(failure):
            return self._await(driver, limit_s)

    def _start_private(self, node: Node) -> Node:
        # Give Ray the GPU count, because it ignores GPUs that it does not recognise.
        ordinals = [d.ordinal for d in node.devices if d.ordinal is not None and not d.is_cpu]
        gpus = max(ordinals, default=-1) + 1
        if not self._private or self._private.gpus < gpus:
            self._stop(_STOP_S)
            self._private = PrivateRay(environment.private_folder(), gpus)
            self._start(self._private)
        return dataclasses.replace(node, key=self._node_id)

    def _start(self, cluster: str | PrivateRay) -> Child:
        # If the submitter dies, a driver with a private Ray or a Ray Client session to clean up
        # gets SIGTERM. Any other may be stuck in Ray, and gets SIGKILL; Ray frees its leases.
        if isinstance(cluster, PrivateRay):
            variables, limit_s = environment.for_private(cluster.folder), START_S
            variables |= masks.for_ray(variables)
            if_orphaned = signal.SIGTERM
        else:
            variables, limit_s = environment.for_joining(cluster, self._wheels), JOIN_S
            if_orphaned = signal.SIGTERM if cluster.startswith("ray://") else signal.SIGKILL
            self._head_monitor = HeadMonitor(cluster)
        with self._stop_on_error("could not join" if self._address else "could not start"):
            self._driver = driver = Child(
                "fleetbench.agent.cluster.driver:serve",
                cluster,
                environment=variables,
                if_orphaned=if_orphaned,
            )
            self._await(driver, START_S)
            self._node_id = self._await(driver, limit_s)
        return driver

    def _await(self, driver: Child, limit_s: float) -> Any:
        try:
            return _reply(driver, min(limit_s, seconds_until(self._deadline_at)))
        except SilenceError:
            if not seconds_until(self._deadline_at):
                raise RunError(DEADLINE_PASSED) from None
            raise

    def _measure(self, work: Work, options: Options) -> Iterator[list[CaseResult]]:
        driver = self._connect()
        driver.send(Execute(work, options))
        last_reply_at = time.monotonic()
        try:
            with self._stop_on_error("lost touch with"):
                while seconds_until(options.deadline_at):
                    try:
                        results = _reply(driver, TICK_S)
                        last_reply_at = time.monotonic()
                    except SilenceError:
                        if time.monotonic() > last_reply_at + _DRIVER_TIMEOUT_S:
                            raise SilenceError(
                                f"was silent for {_DRIVER_TIMEOUT_S:.0f} s"
                            ) from None
                        results = []
                    if results is None:
                        return
                    yield results
                    if self._head_monitor and self._head_monitor.unreachable_s > _HEAD_TIMEOUT_S:
                        raise SilenceError("has no head")
        except GeneratorExit:
            if self._driver is driver:
                self._cancel(driver)
            raise
        self._stop(_STOP_AFTER_DEADLINE_S)
        raise RunError(DEADLINE_PASSED)

    def _cancel(self, driver: Child) -> None:
        driver.send(None)
        try:
            while self._await(driver, _STOP_S) is not None:
                pass
        except RunError:
            self._stop(0)

    @contextlib.contextmanager
    def _stop_on_error(self, what: str) -> Iterator[None]:
        try:
            yield
        except RunError as error:
            driver_failed = isinstance(error, SilenceError | CrashError)
            cause = f"Ray's driver {error}" if driver_failed else str(error)
            if self._head_monitor and self._head_monitor.unreachable_s:
                cause = "its head no longer answers"
            self._stop(0 if driver_failed else _STOP_S)
            raise RunError(tokens.conceal(f"{what} {self.description}: {cause}")) from None


def _reply(driver: Child, timeout_s: float) -> Any:
    reply = driver.receive(timeout_s)
    if isinstance(reply, FleetbenchError):
        raise reply
    return reply
