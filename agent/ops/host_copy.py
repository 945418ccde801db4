"""Round trips between pinned memory and the device. Each is verified, and one way of it timed."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Sequence

import numpy as np

from fleetbench.agent import pci
from fleetbench.agent.backends.base import Bytes, Enqueue
from fleetbench.agent.machine_lock import MachineLock
from fleetbench.agent.measure.timing import Slice, Timing, rates_of
from fleetbench.agent.ops.base import Procedure, WrongError
from fleetbench.plumbing.errors import UnsupportedError
from fleetbench.plumbing.text import plural
from fleetbench.schemas.case import Impl
from fleetbench.schemas.ops.host_copy import Direction, HostCopy
from fleetbench.schemas.result import Code, Evidence, Rates

# Each trip starts a page further into the source, so that the last trip's data cannot pass for its.
_PAGE_BYTES, _SHIFTS = 4096, 16
_PATIENCE_S = 2.0  # a GPU that hangs in its turn must not hold up the others


class HostCopyProcedure(Procedure[HostCopy]):
    @property
    def code(self) -> Code:
        return Code(kernel_id="pinned-copy", native=True)

    def prepare(self) -> Sequence[Enqueue]:
        if self.case.impl is Impl.VENDOR or self.case.kernel_arch:
            raise UnsupportedError("a host copy runs no kernel, so it has no other implementation")
        nbytes, hold = self.case.copy_bytes, self.cleanup.enter_context
        with _running_on(pci.local_cpus(self.device)):  # Linux allocates on the caller's NUMA node
            self._source = hold(self.session.pinned(nbytes + _SHIFTS * _PAGE_BYTES))
            self._returned = hold(self.session.pinned(nbytes))
        words = self._source.view("u8")
        words[:] = np.random.default_rng(self.case.seed).bit_generator.random_raw(len(words))
        self._address = self.allocate(nbytes)
        # GPUs behind one switch share its link, so those of a machine take turns.
        self._turn = hold(contextlib.closing(MachineLock("host-copy")))
        self._seconds: list[float] = []
        return [self._round_trip]

    def verify(self, launches: int) -> Evidence:
        return Evidence(checked_launches=launches)  # a wrong trip raises at once

    def rates(self, timing: Timing) -> Rates:
        """The best copy says what the link can do, where other work on the host slows many."""
        copies = [Slice(1, seconds) for seconds in self._seconds[-timing.sustained.launches :]]
        best = self.case.work / min(copy.seconds for copy in copies)
        rates = rates_of(self.case, Timing(timing.burst, copies))
        return dataclasses.replace(rates, gb_per_s=best, window_s=timing.sustained.seconds)

    def _round_trip(self) -> None:
        session, trip = self.session, len(self._seconds)
        sent = self._source[trip % _SHIFTS * _PAGE_BYTES :][: self.case.copy_bytes]
        with self._turn.held(_PATIENCE_S):
            start = session.mark()
            session.upload(self._address, sent)
            middle = session.mark()
            session.download(self._address, self._returned)
            end = session.mark()
        timed = (start, middle) if self.case.direction is Direction.TO_DEVICE else (middle, end)
        self._seconds.append(session.seconds_between(*timed))
        if not np.array_equal(sent.view("u8"), self._returned.view("u8")):
            raise WrongError(self._explain(sent))

    def _explain(self, sent: Bytes) -> str:
        wrong = np.flatnonzero(sent != self._returned)
        first, found = int(wrong[0]), self._returned[wrong]
        self.session.download(self._address, self._returned)
        # What comes back wrong a second time lies so on the device.
        way = "to the device" if np.array_equal(self._returned[wrong], found) else "to the host"
        return (
            f"a copy {way} changed {plural(len(wrong), 'byte')}, "
            f"first at {first:#x}, from {sent[first]:#04x} to {found[0]:#04x}"
        )


@contextlib.contextmanager
def _running_on(cpus: set[int]) -> Iterator[None]:
    """Keeps this thread to those of the CPUs that it may use, if there are any."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus & allowed or allowed)
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)
