"""The submitter's side. Ray's driver runs in a child process, for Ray changes the process that it
is in, ends it when the head dies, and can block it for minutes on an address that is not Ray's."""

import contextlib
import dataclasses
import os
import shutil
import signal
import time
from collections.abc import Iterator
from typing import Any

from fleetbench.agent.child import START_S, Child, CrashError, SilenceError
from fleetbench.agent.cluster import environment
from fleetbench.agent.cluster.address import resolve
from fleetbench.agent.cluster.protocol import MASK, Execute, Place, Private, TakeInventory
from fleetbench.agent.executor import Executor, Options
from fleetbench.agent.inventory import DISCOVERY_S, this_machine
from fleetbench.agent.ledger import TICK_S, Answer, Work, account
from fleetbench.schemas.device import Node
from fleetbench.schemas.errors import FleetbenchError, RunError
from fleetbench.schemas.plan import Plan, Result

JOIN_S = 30.0
_SILENCE_S = 120.0  # the driver speaks twice a second, unless a call into Ray has hung
_STOP_S = 20.0


class ClusterExecutor(Executor):
    def __init__(self, address: str | None = None, deadline_at: float | None = None) -> None:
        """Joins `address`, RAY_ADDRESS or a cluster on this machine, or else starts a private Ray.

        Raises RunError if an address is given and nothing answers there.
        """
        self._address = resolve(address)
        self.description = (
            f"the Ray cluster at {self._address}"
            if self._address
            else "a private Ray on this machine"
        )
        self._deadline_at = deadline_at
        self._driver: Child | None = None
        self._private: Private | None = None
        self._node_id = ""

    def inventory(self, backend: str | None = None) -> list[Node]:
        if self._address is None:
            return [self._start_private(this_machine(backend))]
        driver = self._driver or self._start(self._address)
        driver.send(TakeInventory(backend))
        with self._or_fail("could not list the nodes of"):
            nodes: list[Node] = _reply(driver, 2 * START_S + DISCOVERY_S)
        return nodes

    def execute(self, plan: Plan, options: Options) -> Iterator[list[Result]]:
        return account(plan, lambda work: self._measure(work, options))

    def close(self, grace_s: float = _STOP_S) -> None:
        driver, private, self._driver, self._private = self._driver, self._private, None, None
        try:
            if driver:
                driver.end(grace_s)
        finally:
            if private:
                shutil.rmtree(private.folder, ignore_errors=True)

    def _start_private(self, node: Node) -> Node:
        # Ray's own count would be 0, in silence, for any GPU that it does not know.
        ordinals = [d.ordinal for d in node.devices if d.ordinal is not None and not d.is_cpu]
        gpus = max(ordinals, default=-1) + 1
        if not self._private or self._private.gpus < gpus:
            self.close()
            self._private = Private(environment.private_folder(), gpus)
            self._start(self._private)
        return dataclasses.replace(node, key=Place(self._node_id, os.environ.get(MASK)).key)

    def _start(self, cluster: str | Private) -> Child:
        if isinstance(cluster, Private):
            variables, limit_s = environment.for_private(cluster.folder), START_S
        else:
            variables, limit_s = environment.for_joining(cluster), JOIN_S
        with self._or_fail("could not join" if self._address else "could not start"):
            self._driver = driver = Child(
                "fleetbench.agent.cluster.driver:serve",
                cluster,
                environment=variables,
                if_orphaned=signal.SIGTERM,  # so that it clears up
            )
            _reply(driver, START_S)
            self._node_id = _reply(driver, limit_s)
        return driver

    def _measure(self, work: Work, options: Options) -> Iterator[list[Answer]]:
        driver = self._driver or self._start(self._address or self._no_private())
        driver.send(Execute(work, options))
        heard = time.monotonic()
        try:
            with self._or_fail("lost touch with"):
                while True:
                    try:
                        answers = _reply(driver, TICK_S)
                        heard = time.monotonic()
                    except SilenceError:
                        if time.monotonic() > heard + _SILENCE_S:
                            raise SilenceError(f"was silent for {_SILENCE_S:.0f} s") from None
                        answers = []
                    if answers is None:
                        return
                    yield answers
        except GeneratorExit:
            if self._driver is driver:
                self._cancel(driver)
            raise

    def _cancel(self, driver: Child) -> None:
        driver.send(None)
        try:
            while _reply(driver, _STOP_S) is not None:
                pass
        except RunError:
            self.close(0)

    def _no_private(self) -> Private:
        raise RunError("the private Ray for which this plan was made has stopped")

    @contextlib.contextmanager
    def _or_fail(self, what: str) -> Iterator[None]:
        try:
            yield
        except (SilenceError, CrashError) as error:
            self.close(0)
            raise RunError(f"{what} {self.description}: Ray's driver {error}") from None
        except RunError as error:
            self.close()
            raise RunError(f"{what} {self.description}: {error}") from None


def _reply(driver: Child, timeout_s: float) -> Any:
    reply = driver.receive(timeout_s)
    if isinstance(reply, FleetbenchError):
        raise reply
    return reply
