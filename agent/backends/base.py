"""What a back end provides. Data, verification and timing are shared by all back ends."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from fleetbench.kernels.kernel import Tuning
from fleetbench.plumbing.errors import FleetbenchError, RunError, UnsupportedError
from fleetbench.plumbing.text import format_bytes
from fleetbench.schemas.case import Case
from fleetbench.schemas.device import Device
from fleetbench.schemas.operands import Scalars
from fleetbench.schemas.result import Code, Telemetry

if TYPE_CHECKING:
    from fleetbench.agent.backends.endpoint import Endpoint

Bytes = NDArray[np.uint8]
Enqueue = Callable[[], object]
"""Puts work on the device's queue, and need not wait for it."""
Recorder = Callable[[Sequence[Enqueue]], Enqueue | None]
"""Joins launches into a graph, which the host queues in one call. None if it has no graphs."""

# As kernels/portable/audit.cu has them.
AUDIT_RECORD = np.dtype([("checksum", "u4"), ("audits", "u4")])
AUDIT_LOG = np.dtype([("launches", "u4"), ("last_launch", "u4")])
STAGING_BYTES = 2**29  # two outputs of the largest default GEMM


class BusyError(FleetbenchError):
    """Someone else is using the device."""


def no_room(needed: int, free: int) -> RunError:
    """The error for an allocation that failed."""
    return RunError(
        f"the case needs {format_bytes(needed)} of device memory, and {format_bytes(free)} is free"
    )


@dataclass(frozen=True)
class Windows:
    """Seconds of load before the timed window, and in it.

    A power-limited GPU's clock swings with a period of about 1.1 s, and shorter windows catch one
    part of the swing. Two whole periods, after a second of load, repeat to a few parts in 1,000.
    """

    warm_s: float = 1.0
    timed_s: float = 2.2

    def for_case(self, case: Case) -> "Windows":
        return Windows(0.0, min(case.window_s, self.timed_s)) if case.window_s else self


class Mismatches(NamedTuple):
    """What the launches' own checks found."""

    launches: int
    out_of: int
    units: tuple[int, ...]
    """The SMs or CUs that erred."""


class Implementation(ABC):
    """Turns one case and its buffers into something to launch."""

    code: Code
    is_uniform: bool = False
    """Whether equal rows and columns give equal bits wherever they lie in the output."""
    repeats: bool = False
    """Whether it is known to give the same bits at every launch on the same inputs."""
    checks_itself: bool = False
    """Whether each launch compares its sums with the first one's, on the device."""
    has_algorithms: bool = False
    """Whether it must try several on the timed data, with `choose_algorithm`, before `bind`."""

    def choose_algorithm(  # noqa: B027 (optional)
        self, copies: Sequence[Mapping[str, int]], scalars: Scalars
    ) -> None:
        """Keeps the one that is fastest on these copies of the operands."""

    @abstractmethod
    def bind(self, addresses: Mapping[str, int], scalars: Scalars) -> Enqueue:
        """One launch on the operands at `addresses`, laid out as the case's `operands` says."""

    def record(self, launches: Sequence[Enqueue]) -> Enqueue | None:
        """A `Recorder` for launches of its own. The graph lasts until `close`."""
        return None

    def restart(self) -> None:  # noqa: B027 (optional)
        """Makes the next launch the first, as it must be once the data has changed."""

    def mismatches(self) -> Mismatches:
        """Among the launches since the restart."""
        return Mismatches(0, 0, ())

    def close(self) -> None:  # noqa: B027 (optional)
        """Releases what it holds on the device."""


class Monitor:
    """A device's sensors. This one has none."""

    def sample(self) -> Telemetry:
        """A quick reading, under load. `xids` are those since the last reading."""
        return Telemetry()

    def health(self) -> Telemetry:
        """A full reading, before or after a case. Counts of errors are running totals."""
        return self.sample()

    def intruder(self) -> str | None:
        """Evidence that another process is using the device, if there is any."""
        return None


class Session(ABC):
    """One open device. All its work goes through one queue, in order."""

    windows = Windows()
    monitor = Monitor()
    cache_bytes = 0
    """Of the last-level cache. Launches rotate through enough operands to overflow it."""
    units = 1
    """Multiprocessors, as the runtime counts them."""
    unit_name = "SM"
    unusable_bytes = 0
    """How much of what `free_bytes` reports may not really be had."""

    @abstractmethod
    def implement(self, case: Case, tuning: Tuning) -> Implementation:
        """Raises UnsupportedError, with the reason, if the device lacks the case."""

    @abstractmethod
    def allocate(self, nbytes: int) -> int:
        """The address of new memory, aligned to 256 bytes."""

    @abstractmethod
    def free(self, address: int) -> None: ...

    @abstractmethod
    def upload(self, address: int, source: Bytes) -> None: ...

    @abstractmethod
    def download(self, address: int, target: Bytes) -> None: ...

    @abstractmethod
    def fill(self, address: int, nbytes: int, byte: int) -> None: ...

    @abstractmethod
    def copy(self, target: int, source: int, nbytes: int) -> None: ...

    @abstractmethod
    def mark(self) -> Any:
        """Queues an event."""

    @abstractmethod
    def seconds_between(self, start: Any, end: Any) -> float:
        """Waits for `end`, and gives the device's time between the two events."""

    def read(self, address: int, dtype: np.dtype[Any], count: int) -> NDArray[Any]:
        array = np.empty(count, dtype)
        self.download(address, array.view(np.uint8))
        return array

    def write(self, address: int, array: NDArray[Any]) -> None:
        self.upload(address, array.view(np.uint8))

    def bind_audit(
        self, output: int, nbytes: int, records: int, log: int, poison: int | None
    ) -> Enqueue:
        """Work that reads an output back, as kernels/portable/audit.cu does. This one has the host
        do it, which suits only a device whose memory is the host's."""

        def audit() -> None:
            checksum = xxhash.xxh32_intdigest(self.read(output, np.dtype("u1"), nbytes).data)
            ((first, audits),) = self.read(records, AUDIT_RECORD, 1).tolist()
            self.write(
                records, np.array([(first if audits else checksum, audits + 1)], AUDIT_RECORD)
            )
            ((launches, last),) = self.read(log, AUDIT_LOG, 1).tolist()
            if audits and checksum != first and last != audits:
                self.write(log, np.array([(launches + 1, audits)], AUDIT_LOG))
            if poison is not None:
                self.fill(output, nbytes, poison)

        return audit

    def spread(self, address: int, table: Bytes, ids: NDArray[np.intp]) -> bool:
        """Has the device lay out the rows of `table` that `ids` name. False if it cannot."""
        return False

    @functools.cached_property
    def staging(self) -> Bytes:
        """Host memory in which outputs wait to be checked. Cases share it: new pages are slow."""
        return np.empty(STAGING_BYTES, np.uint8)

    def free_bytes(self) -> int:
        """How much can be allocated. Only the memory test needs it."""
        raise UnsupportedError("this back end cannot say how much memory is free")

    def pinned(self, nbytes: int) -> AbstractContextManager[Bytes]:
        """Host memory that the device copies to and from directly."""
        raise UnsupportedError("this back end has no pinned host memory")

    def precompile(self, cases: Sequence[Case], tuning: Tuning) -> None:  # noqa: B027 (optional)
        """Starts compiling the kernels of cases that will run later."""

    def close(self) -> None:  # noqa: B027 (optional)
        """Releases the device."""


class Backend(ABC):
    @abstractmethod
    def discover(self) -> list[Device]:
        """Its devices on this machine, faulty ones too, found without creating a context."""

    @abstractmethod
    def open(self, device: Device) -> Session:
        """Raises BusyError if the device is in use."""

    def open_endpoint(self, device: Device) -> "Endpoint":
        """Opens it for link tests, beside the node's other GPUs. Raises BusyError too."""
        raise UnsupportedError("this back end has no link tests")

    def monitor(self, device: Device) -> Monitor:
        """The sensors of a device that is not open. It creates no context."""
        return Monitor()
