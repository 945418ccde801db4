"""The one runner: times a case, reads the sensors, and gives a rate only to verified work."""

import functools
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

from fleetbench.agent.backends.base import BusyError, Session
from fleetbench.agent.measure.inputs import InputsAhead
from fleetbench.agent.measure.telemetry import Sampler
from fleetbench.agent.measure.timing import HostWork, Stopwatch, Timing
from fleetbench.agent.measure.warmth import Warmth
from fleetbench.agent.ops import procedure_of
from fleetbench.agent.ops.base import Procedure, WrongError
from fleetbench.kernels.kernel import Tuning
from fleetbench.plumbing.errors import UnsupportedError, describe
from fleetbench.schemas.case import Case
from fleetbench.schemas.device import Device
from fleetbench.schemas.result import Code, Outcome, Status

_STATUS: dict[type, Status] = {
    BusyError: Status.BUSY,
    UnsupportedError: Status.UNSUPPORTED,
}


def run_cases(
    session: Session,
    device: Device,
    cases: Sequence[Case],
    tuning: Tuning,
    inputs: InputsAhead | None = None,
) -> Iterator[Outcome]:
    """The host makes each case's inputs while the device warms up for the case before."""
    inputs, warmth = inputs or InputsAhead(device, cases), Warmth()
    for index, case in enumerate(cases):
        meanwhile = functools.partial(inputs.start_after, index)
        yield run_case(session, device, case, tuning, inputs.take(index), meanwhile, warmth)


def run_case(
    session: Session,
    device: Device,
    case: Case,
    tuning: Tuning,
    inputs: Future[Any] | None = None,
    meanwhile: HostWork = tuple,
    warmth: Warmth | None = None,
) -> Outcome:
    """Never raises: whatever goes wrong becomes the outcome's status and reason."""
    procedure, warmth = None, warmth or Warmth()
    sampler = Sampler(session.monitor)
    try:
        procedure = procedure_of(case)(session, device, case, tuning)
        with procedure.cleanup:
            _require_idle(session)
            procedure.inputs_ahead = inputs
            timing = _time(session, procedure, sampler, meanwhile, warmth)
            ended_at = time.monotonic()
            evidence = procedure.verify(timing.sustained.launches)
            _require_idle(session)
        rates = procedure.rates(timing)
    except UnsupportedError as error:
        return failure(error)
    except Exception as error:
        code = procedure.code if procedure else Code()
        return replace(failure(error), code=code, telemetry=sampler.summary())
    telemetry = sampler.summary()
    if session.windows.for_case(case).warm_s:
        warmth.note(telemetry, ended_at)
    return Outcome(Status.OK, None, procedure.code, rates, evidence, telemetry)


def failure(error: Exception) -> Outcome:
    if isinstance(error, WrongError):
        return Outcome(Status.WRONG, describe(error), evidence=error.evidence)
    return Outcome(_STATUS.get(type(error), Status.ERROR), describe(error))


def _time(
    session: Session,
    procedure: Procedure[Any],
    sampler: Sampler,
    meanwhile: HostWork,
    warmth: Warmth,
) -> Timing:
    def open_window() -> None:
        procedure.open_window()
        sampler.start()

    case, windows = procedure.case, session.windows.for_case(procedure.case)
    launches = procedure.prepare()
    timing = Stopwatch(session, launches, procedure.record, procedure.untimed(launches)).time(
        warmth.end_break(case, windows.warm_s),
        case.burn_s or windows.timed_s,
        case.iterations,
        open_window,
        meanwhile=lambda: [procedure.start_host_work(), *meanwhile()],
    )
    sampler.stop()
    return timing


def _require_idle(session: Session) -> None:
    if evidence := session.monitor.intruder():
        raise BusyError(evidence)
