"""What an operation provides to the runner, which does the timing and reads the sensors."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

from numpy.typing import NDArray

from fleetbench.agent.backends.base import Enqueue, Session
from fleetbench.agent.measure.timing import Timing, rates_of
from fleetbench.kernels.kernel import Tuning
from fleetbench.plumbing.errors import FleetbenchError
from fleetbench.plumbing.text import abridge, plural
from fleetbench.schemas.case import Case
from fleetbench.schemas.device import Device
from fleetbench.schemas.result import Code, Evidence, Rates

CaseType = TypeVar("CaseType", bound=Case)


class WrongError(FleetbenchError):
    """The device's work failed verification."""

    def __init__(self, reason: str, evidence: Evidence | None = None) -> None:
        super().__init__(reason)
        self.evidence = evidence or Evidence()


class Procedure(ABC, Generic[CaseType]):
    """Runs one case on an open device, and verifies it.

    The runner calls `prepare`, launches what that returns for a while, calls `open_window`, times
    more launches, and calls `verify`. Any step may raise WrongError or UnsupportedError.
    """

    def __init__(self, session: Session, device: Device, case: CaseType, tuning: Tuning) -> None:
        self.session, self.device, self.case, self.tuning = session, device, case, tuning
        self.cleanup = contextlib.ExitStack()
        """Releases what the case holds on the device. The runner closes it."""
        self.inputs_ahead: Future[Any] | None = None

    @classmethod
    def check_plan(cls, case: CaseType) -> None:
        """Raises InputError for a case that could never be verified.

        It is asked before the cluster is joined, and again once the case is sized for a device.
        """

    @classmethod
    def make_inputs(cls, case: CaseType) -> Any:
        """Work that needs only the host, and so may be done while an earlier case runs."""
        return None

    def inputs(self) -> Any:
        """What `make_inputs` gives, or has given already."""
        return self.inputs_ahead.result() if self.inputs_ahead else self.make_inputs(self.case)

    @property
    def code(self) -> Code:
        """What ran."""
        return Code()

    def rates(self, timing: Timing) -> Rates:
        return rates_of(self.case, timing)

    @abstractmethod
    def prepare(self) -> Sequence[Enqueue]:
        """Sets the device up, and returns the launches that the runner takes in turn."""

    def untimed(self, launches: Sequence[Enqueue]) -> Sequence[Enqueue]:
        """What takes the place of `prepare`'s launches while no clock runs. It may check more."""
        return launches

    def start_host_work(self) -> Future[Any] | None:
        """Starts work on another thread, as the warm-up begins. The window waits for it."""
        return None

    def record(self, launches: Sequence[Enqueue]) -> Enqueue | None:
        """A `Recorder`, where `prepare`'s launches do the same each time."""
        return None

    def open_window(self) -> None:
        """Queues untimed work just before the first timed launch."""

    @abstractmethod
    def verify(self, launches: int) -> Evidence:
        """Raises WrongError unless the timed launches, so many of them, did their work right."""

    def allocate(self, nbytes: int) -> int:
        """The address of device memory that lasts until the case ends."""
        address = self.session.allocate(nbytes)
        self.cleanup.callback(self.session.free, address)
        return address

    def upload(self, array: NDArray[Any]) -> int:
        """The address of a copy of the array, which lasts until the case ends."""
        address = self.allocate(array.nbytes)
        self.session.write(address, array)
        return address


class KernelProcedure(Procedure[CaseType]):
    """One that runs what the session gives it: our kernel, a vendor's library or NumPy."""

    def __init__(self, session: Session, device: Device, case: CaseType, tuning: Tuning) -> None:
        super().__init__(session, device, case, tuning)
        self.implementation = session.implement(case, tuning)
        self.cleanup.callback(self.implementation.close)

    @property
    def code(self) -> Code:
        return self.implementation.code


def name_units(session: Session, units: Sequence[int]) -> str:
    """Such as "SM 17", or "3 SMs: 4, 5, 17"."""
    if len(units) == 1:
        return f"{session.unit_name} {units[0]}"
    return f"{plural(len(units), session.unit_name)}: {abridge(list(map(str, units)), 8)}"
