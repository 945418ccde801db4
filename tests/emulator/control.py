"""Branches, barriers and the end of a wave. Each tells the scheduler where its waves go next."""

from dataclasses import dataclass

import numpy as np

from tests.emulator.counters import LDS
from tests.emulator.decoding import EXEC, VCC, Meaning, Register
from tests.emulator.faults import EmulatorError, UnknownError
from tests.emulator.waves import U32

_WHOLE_BLOCK = 0xFFFF  # -1, among the numbers of barriers


@dataclass(frozen=True)
class Jump:
    taken: np.ndarray
    distance: int
    """In bytes, from the next instruction."""


class Wait:
    """The waves stay until the rest of their block has come to a barrier, or has ended."""


class End:
    pass


def _branch(condition):
    def run(waves, words):
        distance = 4 * ((words.number % 2**16 ^ 0x8000) - 0x8000)
        return Jump(waves.active & condition(waves), distance)

    return Meaning(run)


def _signal(waves, barrier):
    _check_barrier(waves, barrier, ahead=0)
    waves.counters.check_idle(LDS, waves.active)  # or other waves may yet see the old contents
    waves.signalled += waves.active


def _wait(waves, barrier):
    _check_barrier(waves, barrier, ahead=1)
    waves.waited += waves.active
    return Wait()


def _check_barrier(waves, barrier, ahead):
    if barrier.number % 2**16 != _WHOLE_BLOCK:
        raise UnknownError("a named barrier")
    if (waves.active & (waves.signalled - waves.waited != ahead)).any():
        raise EmulatorError("a barrier's signal and wait do not alternate")


OPCODES = {
    "s_branch": _branch(lambda waves: True),
    "s_cbranch_scc0": _branch(lambda waves: ~waves.scc),
    "s_cbranch_scc1": _branch(lambda waves: waves.scc),
    "s_cbranch_vccz": _branch(lambda waves: waves.read(Register(VCC), U32) == 0),
    "s_cbranch_vccnz": _branch(lambda waves: waves.read(Register(VCC), U32) != 0),
    "s_cbranch_execz": _branch(lambda waves: waves.read(Register(EXEC), U32) == 0),
    "s_cbranch_execnz": _branch(lambda waves: waves.read(Register(EXEC), U32) != 0),
    "s_barrier_signal": Meaning(_signal),
    "s_barrier_wait": Meaning(_wait),
    "s_endpgm": Meaning(lambda waves: End()),
}
