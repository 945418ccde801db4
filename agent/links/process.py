"""Keeps a node's link process to its deadline, and adds what that process cannot say itself."""

import contextlib
import os
import re
import socket
import tempfile
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from fleetbench.agent.executor import Options
from fleetbench.agent.links.nccl_log import NcclLog
from fleetbench.agent.links.protocol import Begun, Reply, Request, Run
from fleetbench.agent.links.steps import Part
from fleetbench.agent.machine import with_kernel_log
from fleetbench.agent.slurm_gpus import SlurmWatch
from fleetbench.agent.supervisor import take_turn, unkillable
from fleetbench.plumbing.child import (
    START_S,
    Child,
    CrashError,
    KilledError,
    SilenceError,
    without_secrets,
)
from fleetbench.schemas.result import Outcome, Route, Status

_TURN_S, _LOOK_S, _CLOSE_S = 1.0, 0.2, 10.0
_SLOWEST_BYTES_PER_S = 1e8  # a deadline is meant to catch hangs, and not gigabit Ethernet
_SETTING = re.compile(r"(NCCL|RCCL|FI)_(?!DEBUG)")


class LinkProcess:
    """One node's side of the steps that it runs alone, or with one other node.

    Its child starts at the first request, and again after a failure. Call it from one thread, which
    must outlive the child.
    """

    def __init__(self, part: Part, options: Options, variables: Mapping[str, str]) -> None:
        """`variables` are added to the child's environment."""
        node, self._devices, self._options = part.node, part.devices, options
        self._environment = {**without_secrets(), **variables}
        self._settings = " ".join(
            f"{name}={value}"
            for name, value in sorted(self._environment.items())
            if _SETTING.match(name)
        )
        if part.is_alone:  # NCCL's ranks meet through a socket, which then need not face outwards
            self._environment.setdefault("NCCL_SOCKET_IFNAME", "lo")
        self._held = contextlib.ExitStack()
        rival = take_turn(node, options, self._held)
        self._refusal = Outcome(Status.BUSY, rival) if rival else None
        """Why no more requests are taken."""
        self._slurm = self._held.enter_context(contextlib.closing(SlurmWatch(node, lambda: None)))
        self._log_file = self._held.enter_context(
            tempfile.NamedTemporaryFile("r", errors="replace", prefix="fleetbench-nccl-")  # noqa: SIM115
        )
        self._log, self._begun = NcclLog(), Begun()
        self._child: Child | None = None
        self._step: Run | None = None
        self._give_up_at = 0.0

    def exchange(self, request: Request | None) -> Reply | None:
        """Sends a request, if given one, and waits a second for the reply, which may not come."""
        try:
            if request:
                self._step, self._begun = request if isinstance(request, Run) else None, Begun()
                if refusal := self.look():
                    return self._fail(refusal)
                self._send(request)
            return self._receive()
        except KilledError as error:  # no GPU does that, and whoever did wants the room
            return self._fail(Outcome(Status.BUSY, f"the link test's process {error}"))
        except CrashError as error:
            return self._fail(Outcome(Status.ERROR, f"the link test's process {error}"))

    def look(self) -> Outcome | None:
        """Ends the child if Slurm has given a GPU away. Call it between requests too."""
        taken = map(self._slurm.why_taken, self._devices.values())
        if not self._refusal and (reason := next(filter(None, taken), None)):
            self._refusal = Outcome(Status.BUSY, reason)
            self._end(0)
        return self._refusal

    def halt(self) -> Reply:
        """Ends the child, as its partner has failed."""
        return self._fail(Outcome(Status.PENDING))

    def close(self) -> None:
        self._end(0 if self._step else _CLOSE_S)
        self._held.close()

    def _send(self, request: Request) -> None:
        self._give_up_at = time.monotonic() + (self._patience_s if self._child else START_S)
        if not self._child:
            os.truncate(self._log_file.name, 0)
            self._log_file.seek(0)
            self._log = NcclLog()
            logging = {"NCCL_DEBUG": "INFO", "NCCL_DEBUG_SUBSYS": "INIT,ENV"}
            logging["NCCL_DEBUG_FILE"] = self._log_file.name
            serve = "fleetbench.agent.links.child:serve"
            self._child = Child(serve, self._devices, environment=self._environment | logging)
        self._child.send(request)

    @property
    def _patience_s(self) -> float:
        """For one launch, or for any other request."""
        nbytes = self._step.case.link_bytes or 0 if self._step else 0
        return self._options.timeout_s + nbytes / _SLOWEST_BYTES_PER_S

    def _receive(self) -> Reply | None:
        turn_ends_at = time.monotonic() + _TURN_S
        while time.monotonic() < turn_ends_at:
            if refusal := self.look():
                return self._fail(refusal)
            assert self._child
            try:
                message: Reply | Begun | None = self._child.receive(_LOOK_S)
            except SilenceError:
                if time.monotonic() < self._give_up_at:
                    continue
                reason = f"the link test got no further within {self._patience_s:,.0f} s"
                return self._fail(Outcome(Status.TIMEOUT, reason))
            self._give_up_at = time.monotonic() + self._patience_s
            if isinstance(message, Reply):
                return self._fail(message.failure) if message.failure else self._complete(message)
            self._begun = message or self._begun
        return None

    def _fail(self, failure: Outcome) -> Reply:
        if failure.status is not Status.UNSUPPORTED:
            self._end(0)  # most errors leave a context or a communicator unusable
        rows = self._step.reporting if self._step else ()
        own = {name: failure for name in rows if name in self._devices}
        return self._complete(Reply(own, failure))

    def _end(self, grace_s: float) -> None:
        child, self._child = self._child, None
        if child and not child.end(grace_s):
            self._refusal = unkillable()

    def _complete(self, reply: Reply) -> Reply:
        step, self._step = self._step, None
        if not step:
            return reply
        lines = self._log_file.readlines()
        self._log.read(lines)
        _keep_for_operator(lines)
        outcomes = {
            name: with_kernel_log(
                replace(outcome, code=self._begun.code, route=self._route(step, name)),
                self._devices[name],
                is_last=False,
            )
            for name, outcome in reply.outcomes.items()
        }
        return replace(reply, outcomes=outcomes)

    def _route(self, step: Run, device_id: str) -> Route:
        if not step.case.is_collective:
            return self._begun.paths.get((0, 1), Route())
        if set(step.members) <= self._devices.keys():
            route = self._log.within_node(self._begun.paths)
        else:
            route = self._log.between_nodes(step.members.index(device_id))
        return replace(route, link_settings=self._settings or None)


def _keep_for_operator(lines: list[str]) -> None:
    """NCCL has one log, and we need it. Whoever asked for it in a file gets a copy."""
    if lines and (name := os.environ.get("NCCL_DEBUG_FILE")):
        name = name.replace("%h", socket.gethostname()).replace("%p", str(os.getpid()))
        with contextlib.suppress(OSError), Path(name).open("a") as file:
            file.writelines(lines)
