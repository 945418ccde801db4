"""The process that drives all of a node's GPUs in link cases."""

import contextlib
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from multiprocessing.connection import Connection
from pkgutil import resolve_name
from typing import Any

from fleetbench.agent import backends
from fleetbench.agent.backends.base import BusyError
from fleetbench.agent.backends.endpoint import Endpoint
from fleetbench.agent.backends.nccl import LinkError, NoLibraryError
from fleetbench.agent.links.protocol import Begun, LoadLibrary, Open, Reply, Request, Run
from fleetbench.agent.measure.runner import failure
from fleetbench.agent.measure.telemetry import Sampler
from fleetbench.agent.ops.links import LinkProcedure
from fleetbench.agent.slurm_gpus import MEASURING
from fleetbench.plumbing.errors import describe
from fleetbench.plumbing.processes import name_this_process
from fleetbench.schemas.device import Device
from fleetbench.schemas.result import Outcome, ReasonCode, Status


def serve(link: "Connection[Any, Any]", devices: Mapping[str, Device]) -> None:
    """Sends a Reply for each request, and None whenever it has started or got further."""
    name_this_process(MEASURING)
    link.send(None)
    gpus = _Gpus(devices, link.send)
    with contextlib.suppress(EOFError, OSError):
        while True:
            link.send(gpus.answer(link.recv()))
    with contextlib.suppress(Exception):
        gpus.end_step()
    os._exit(0)  # the driver frees the contexts sooner than we could


class _Gpus:
    def __init__(self, devices: Mapping[str, Device], tell: Callable[[Begun | None], None]) -> None:
        self._devices, self._tell = devices, tell
        self._open: dict[str, Endpoint] = {}
        self._samplers: dict[str, Sampler] = {}
        self._last: LinkProcedure[Any] | None = None

    def answer(self, request: Request) -> Reply:
        try:
            self.end_step()
            match request:
                case Open(device_id):
                    device = self._devices[device_id]
                    self._open[device_id] = backends.load(device.backend).open_endpoint(device)
                    self._samplers[device_id] = Sampler(self._open[device_id].session.monitor)
                    return Reply()
                case LoadLibrary(makes_id):
                    library = next(iter(self._open.values())).library()
                    return Reply(meeting=library.new_id() if makes_id else b"")
                case Run():
                    return Reply(self._run(request))
        except NoLibraryError as error:
            code = ReasonCode.NO_LIBRARY
            return Reply(failure=Outcome(Status.UNSUPPORTED, describe(error), reason_code=code))
        except LinkError as error:
            code = ReasonCode.LINK_ERROR
            return Reply(failure=Outcome(Status.ERROR, describe(error), reason_code=code))
        except Exception as error:
            return Reply(failure=failure(error))

    def end_step(self) -> None:
        """A step is cleared away only at the next request, by when its partner has finished too."""
        last, self._last = self._last, None
        if last:
            last.cleanup.close()

    def _run(self, step: Run) -> dict[str, Outcome]:
        ranks = {name: rank for rank, name in enumerate(step.members) if name in self._open}
        own = {rank: self._open[name] for name, rank in ranks.items()}
        kind: type[LinkProcedure[Any]] = resolve_name(step.case.procedure)
        procedure = kind(step.case, step.members, own, step.meeting)
        self._tell(Begun(procedure.code, procedure.paths()))
        _require_idle(own)
        for _ in procedure.launches():
            self._tell(None)
        outcomes = {
            name: procedure.outcome(ranks[name]) for name in step.reporting if name in ranks
        }
        if all(each.status is Status.OK for each in outcomes.values()):  # no job excuses wrong data
            _require_idle(own)
        self._last = procedure
        return {name: self._with_health(name, outcome) for name, outcome in outcomes.items()}

    def _with_health(self, device_id: str, outcome: Outcome) -> Outcome:
        """Counters run on from the GPU's last row, so they cover its time as a destination too."""
        telemetry = self._samplers[device_id].summary()
        self._samplers[device_id] = Sampler(self._open[device_id].session.monitor)
        return replace(outcome, telemetry=telemetry)


def _require_idle(own: Mapping[int, Endpoint]) -> None:
    for endpoint in own.values():
        if evidence := endpoint.intruder():
            raise BusyError(evidence)
