"""Runs a launch.

NumPy's cost is by the call, so the waves of many blocks go through the code together. Where a
branch parts them, those at the lowest address run first, and take up the others as they reach them.
"""

import numpy as np

from tests.emulator.code_object import Function
from tests.emulator.control import Jump, Wait
from tests.emulator.decoding import Register
from tests.emulator.faults import BoundsError, EmulatorError
from tests.emulator.memory import GlobalMemory
from tests.emulator.program import Step, blaming, steps_of
from tests.emulator.waves import U64, Waves

_MOST_THREADS_TOGETHER = 8192
_MOST_STEPS = 1_000_000  # about a minute
_ARGUMENT_POINTER = Register(0, 2)


def launch(
    function: Function, memory: GlobalMemory, blocks: int, threads: int, arguments: bytes
) -> None:
    steps, together = steps_of(function), _MOST_THREADS_TOGETHER // threads
    # The compiler may widen a load of the last arguments, as far as the segment's alignment.
    segment = memory.allocate(-(-len(arguments) // 16) * 16)
    try:
        memory.view(segment, len(arguments))[:] = np.frombuffer(arguments, np.uint8)
        for first in range(0, blocks, together):
            part = range(first, min(first + together, blocks))
            waves = Waves(part, threads, function.vgprs, function.lds_bytes, memory)
            waves.write(_ARGUMENT_POINTER, np.full((1, 1), segment, U64))
            run(steps, waves)
    finally:
        memory.free(segment)


def run(steps: dict[int, Step], waves: Waves) -> None:
    """Takes all the waves from address 0 to their ends."""
    ready, at_barriers = {0: waves.active}, {}
    with np.errstate(all="ignore"):  # lanes that are not enabled compute on whatever they hold
        for _ in range(_MOST_STEPS):
            if not ready:  # so every wave is at a barrier, or has ended
                ready, at_barriers = at_barriers, {}
            if not ready:
                return
            address = min(ready)
            if (active := ready.pop(address)) is not waves.active:
                waves.activate(active)
            if address not in steps:
                raise BoundsError(f"a wave goes to {address:#x}, where no instruction starts")
            outcome = _execute(steps[address], waves)
            following = address + steps[address].line.size
            if outcome is None:
                _join(ready, following, active)
            elif isinstance(outcome, Wait):
                _join(at_barriers, following, active)
            elif isinstance(outcome, Jump):
                ways = (outcome.distance, outcome.taken), (0, active & ~outcome.taken)
                for distance, some in ways:
                    if some.any():
                        _join(ready, following + distance, some)
    raise EmulatorError(f"the kernel has not ended after {_MOST_STEPS:,} instructions")


def _execute(step: Step, waves: Waves):
    try:
        return step.run(waves)
    except EmulatorError:
        with blaming(step.line):
            raise


def _join(places: dict[int, np.ndarray], address: int, some: np.ndarray) -> None:
    places[address] = places[address] | some if address in places else some
