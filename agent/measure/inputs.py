"""Makes each case's inputs on another thread, before the case needs them."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from fleetbench.agent.ops import procedure_of
from fleetbench.schemas.case import Case
from fleetbench.schemas.device import Device


class InputsAhead:
    """It starts on the first case's at once, so make it before the device is opened."""

    def __init__(self, device: Device, cases: Sequence[Case]) -> None:
        # A case that the device lacks, or cannot hold, fails before it needs inputs.
        self._wanted = {
            index: case
            for index, case in enumerate(cases)
            if not case.is_lacked_by(device) and case.footprint <= (device.memory_bytes or 0)
        }
        self._made: dict[int, Future[Any]] = {}
        self._thread = ThreadPoolExecutor(1)
        self.start_after(-1)

    def start_after(self, index: int) -> list[Future[Any]]:
        """Starts on the next case that needs inputs, and gives the work that is not yet taken."""
        following = next((later for later in self._wanted if later > index), None)
        if following is not None and following not in self._made:
            case = self._wanted[following]
            self._made[following] = self._thread.submit(
                lambda: procedure_of(case).make_inputs(case)
            )
        return list(self._made.values())

    def take(self, index: int) -> Future[Any] | None:
        return self._made.pop(index, None)
