"""Reads the health of a node's devices, busy or not: with no load, context, lease or hold.

The drivers' management libraries find a card by its UUID or PCI address, and heed no mask.
"""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any

from fleetbench.agent import backends
from fleetbench.agent.machine import is_starting_up, with_kernel_log
from fleetbench.agent.measure.telemetry import summarise
from fleetbench.plumbing.child import START_S, Child, CrashError, KilledError, SilenceError
from fleetbench.plumbing.errors import describe
from fleetbench.schemas.device import Device
from fleetbench.schemas.result import Outcome, Status, Telemetry

READING_S = 60.0  # without persistence mode, the driver takes seconds to wake each GPU
_NO_SENSORS = "the device reports nothing of its health"


def read_health(devices: Sequence[Device], stop: threading.Event | None = None) -> list[Outcome]:
    """An outcome for each device. It never raises, and setting `stop` cuts the wait short.

    A fault that only keeps kernels from running, such as a missing package, is no obstacle.
    """
    wanted = {at: device for at, device in enumerate(devices) if may_answer(device)}
    outcomes = dict(_ask_child(wanted, stop)) if wanted else {}
    for at, device in enumerate(devices):
        if device.fault and not (at in outcomes and outcomes[at].status is Status.OK):
            outcomes[at] = device.fault.outcome
    return [outcomes[at] for at in range(len(devices))]


def with_health(busy: Outcome, reading: Outcome) -> Outcome:
    """The outcome of a case that could not run, with what `read_health` gave for its device.

    A case that another program interrupted keeps what its own sensors saw.
    """
    if reading.status is not Status.OK:
        return busy
    own = {name: value for name, value in vars(busy.telemetry).items() if value is not None}
    return replace(
        busy,
        telemetry=replace(reading.telemetry, **own),
        evidence=replace(busy.evidence, kernel_log=reading.evidence.kernel_log),
    )


def may_answer(device: Device) -> bool:
    if not device.fault:
        return True
    return bool(device.name) and device.fault.status in (Status.ERROR, Status.UNSUPPORTED)


def _ask_child(
    devices: Mapping[int, Device], stop: threading.Event | None
) -> Iterator[tuple[int, Outcome]]:
    unread = set(devices)
    try:
        with Child(f"{__name__}:serve", devices) as child:
            child.receive(START_S, stop)
            deadline = time.monotonic() + READING_S
            while unread:
                at, outcome = child.receive(max(0.0, deadline - time.monotonic()), stop)
                unread.remove(at)
                yield at, outcome
        return
    except SilenceError:
        failure = Outcome(Status.TIMEOUT, f"its health could not be read within {READING_S:.0f} s")
    except KilledError as error:
        failure = Outcome(Status.BUSY, f"the process that reads its health {error}")
    except CrashError as error:
        failure = Outcome(Status.ERROR, f"the process that reads its health {error}")
    except Exception as error:
        failure = Outcome(Status.ERROR, f"its health cannot be read: {describe(error)}")
    yield from ((at, with_kernel_log(failure, devices[at], is_last=True)) for at in unread)


def serve(link: "Connection[Any, Any]", devices: Mapping[int, Device]) -> None:
    """Runs in the child. Sends None once started, and then each device's key and outcome.

    Each device has a thread, so that a card that hangs its caller is the only one to be blamed.
    """
    link.send(None)
    with ThreadPoolExecutor(len(devices)) as pool:
        keys = {pool.submit(_read, device): at for at, device in devices.items()}
        for reading in as_completed(keys):
            link.send((keys[reading], reading.result()))


def _read(device: Device) -> Outcome:
    try:
        reading = backends.load(device.backend).monitor(device).health()
    except Exception as error:
        outcome = Outcome(Status.ERROR, f"its health cannot be read: {describe(error)}")
    else:
        if reading == Telemetry():
            return Outcome(Status.UNSUPPORTED, _NO_SENSORS)
        outcome = Outcome(Status.OK, telemetry=_summary(reading))
    return with_kernel_log(outcome, device, is_last=True)


def _summary(reading: Telemetry) -> Telemetry:
    # NVML tells of an Xid only while someone listens, so to hear of none says nothing.
    reading = replace(reading, xids=reading.xids or None)
    if is_starting_up() and reading.fabric_state in ("not started", "in progress"):
        reading = replace(reading, fabric_state=None, nvlinks=None)
    return summarise(Telemetry(), [reading], reading)
