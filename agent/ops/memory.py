"""Runs kernels/portable/memory.cu over all the free memory, and explains what it logged."""

from collections.abc import Iterator, Sequence

import numpy as np

from fleetbench.agent.backends.base import Enqueue
from fleetbench.agent.measure.timing import Timing, rates_of
from fleetbench.agent.ops.base import KernelProcedure, WrongError
from fleetbench.plumbing.errors import RunError
from fleetbench.plumbing.text import abridge, plural
from fleetbench.schemas.operands import Scalars
from fleetbench.schemas.ops.memory import GRAIN_BYTES, Memory
from fleetbench.schemas.result import Evidence, Rates

_ENTRY = np.dtype([(name, "u8") for name in ("index", "found", "multiplier", "key")])
_LOG = np.dtype([("wrong_words", "u8"), ("wrong_bits", "u8"), ("first", _ENTRY, 32)])
_SPARE_BYTES = 2**26  # for the driver, which has yet to load the kernel
# A driver may not give all that it calls free in one piece.
_SHARES = (1.0, 0.99, 0.97, 0.9, 0.5)
_MOST_BYTES = 2**38 - 1  # beyond it, the grid would have more threads than HIP allows
_FEW_BITS = 8


class MemoryProcedure(KernelProcedure[Memory]):
    def prepare(self) -> Sequence[Enqueue]:
        self._log = self.upload(np.zeros(1, _LOG))
        start, self._nbytes = self._take_free_memory()
        at = {"start": start, "end": start + self._nbytes, "log": self._log}
        launch = self.implementation.bind(at, Scalars())
        launch()  # the first has nothing to check
        return [launch]

    def verify(self, launches: int) -> Evidence:
        (log,) = self.session.read(self._log, _LOG, 1)
        evidence = Evidence(checked_launches=launches, tested_bytes=self._nbytes)
        if log["wrong_words"]:
            raise WrongError(explain(log, self._nbytes), evidence)
        return evidence

    def rates(self, timing: Timing) -> Rates:
        return rates_of(self.case, timing, work=2 * self._nbytes / 1e9)

    def _take_free_memory(self) -> tuple[int, int]:
        free = self.session.free_bytes() - self.session.unusable_bytes
        room = min(free - min(_SPARE_BYTES, free // 100), _MOST_BYTES)
        for share in _SHARES:
            nbytes = max(1, int(share * room) // GRAIN_BYTES) * GRAIN_BYTES
            try:
                return self.allocate(nbytes), nbytes
            except RunError as error:
                refusal = error
        raise refusal


def explain(log: np.void, nbytes: int) -> str:
    """Addresses count from the start of the tested memory, as drivers hide the physical ones."""
    entries = log["first"][: log["wrong_words"]].tolist()
    addresses = sorted({8 * index for index, *_ in entries})
    reason = (
        f"{plural(int(log['wrong_words']), 'read')} of a 64-bit word went wrong, "
        f"first at {abridge([f'{address:#x}' for address in addresses], 4)}"
    )
    for address, other in _aliases(entries, nbytes):
        lines = _name_bits(address ^ other)
        return f"{reason}; {address:#x} held what was written to {other:#x} (address {lines})"
    return f"{reason}; data {_name_bits(int(log['wrong_bits']))}"


def _aliases(entries: Sequence[tuple[int, ...]], nbytes: int) -> Iterator[tuple[int, int]]:
    """Addresses that held another's word. Only a random pattern tells that from a flipped bit."""
    for index, found, multiplier, key in entries:
        if multiplier % 2:
            other = (found ^ key) * pow(multiplier, -1, 2**64) % 2**64
            if 8 * other < nbytes:
                yield 8 * index, 8 * other


def _name_bits(mask: int) -> str:
    bits = [str(bit) for bit in range(64) if mask >> bit & 1]
    return f"bit{'s' if len(bits) > 1 else ''} {abridge(bits, _FEW_BITS)}"
