"""The wait counters. Loads take effect at once here, so this checks that the code awaits them."""

import numpy as np

from tests.emulator.decoding import Register, name_of
from tests.emulator.faults import WaitError

GLOBAL_LOADS, LDS, SCALAR_LOADS = "loadcnt", "dscnt", "kmcnt"


class Counters:
    """Each wave numbers its operations on each counter from 1, and knows up to which are done."""

    def __init__(self, waves: int) -> None:
        names = GLOBAL_LOADS, LDS, SCALAR_LOADS
        self._issued = {name: np.zeros((waves, 1), int) for name in names}
        self._done = {name: np.zeros((waves, 1), int) for name in names}
        # By register and then counter: the operation that each wave last aimed at it.
        self._loading: dict[int, dict[str, np.ndarray]] = {}

    def issue(self, counter: str, active: np.ndarray, target: Register | None = None) -> None:
        self._issued[counter] += active
        for number in target.numbers if target else ():
            last = self._loading.setdefault(number, {})
            last[counter] = np.where(active, self._issued[counter], last.get(counter, 0))

    def wait(self, counter: str, active: np.ndarray, left: int) -> None:
        if counter == SCALAR_LOADS and left:
            return  # these return in any order, so only a wait for all says that one is done
        done = self._done[counter]
        np.maximum(done, self._issued[counter] - left, out=done, where=active)
        for number, last in list(self._loading.items()):
            if counter in last and not (last[counter] > done).any():
                del last[counter]
                if not last:
                    del self._loading[number]

    def check(self, register: Register, active: np.ndarray) -> None:
        for number in self._loading.keys() & register.numbers if self._loading else ():
            for counter, last in self._loading[number].items():
                if (active & (last > self._done[counter])).any():
                    raise WaitError(f"{name_of(number)} is used before its s_wait_{counter}")

    def check_idle(self, counter: str, active: np.ndarray) -> None:
        if (active & (self._issued[counter] > self._done[counter])).any():
            raise WaitError(f"a wave gets here with no s_wait_{counter} for its last access")
