"""The process that a supervisor starts for a device. Only it imports the runner, which is slow."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any

from fleetbench.agent import backends
from fleetbench.agent.measure.inputs import InputsAhead
from fleetbench.agent.measure.runner import failure, run_cases
from fleetbench.agent.measure.telemetry import health_of
from fleetbench.agent.slurm_gpus import MEASURING
from fleetbench.kernels.kernel import Tuning
from fleetbench.plumbing.processes import name_this_process
from fleetbench.schemas.case import Case
from fleetbench.schemas.device import Device
from fleetbench.schemas.result import Status


def serve(
    link: "Connection[Any, Any]", device: Device, cases: Sequence[Case], tuning: Tuning
) -> None:
    """Sends None once started, then None or the failure to open the device, then each outcome."""
    name_this_process(MEASURING)
    link.send(None)
    inputs = InputsAhead(device, cases)
    try:
        session = backends.load(device.backend).open(device)
        session.precompile(cases, tuning)
    except Exception as error:
        refusal = failure(error)
        if refusal.status is Status.ERROR:
            refusal = replace(refusal, telemetry=health_of(device))
        link.send(refusal)
        return
    link.send(None)
    with contextlib.closing(session):
        for outcome in run_cases(session, device, cases, tuning, inputs):
            link.send(outcome)
            if outcome.status is Status.ERROR:
                return  # most GPU errors leave the context unusable
