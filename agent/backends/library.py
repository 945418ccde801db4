"""What cuBLASLt and hipBLASLt share: their heuristics offer algorithms, and we try each."""

import contextlib
import dataclasses
import hashlib
import time
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fleetbench.agent.backends.base import Enqueue, Implementation
from fleetbench.agent.backends.gpu import GpuSession
from fleetbench.schemas.operands import Operand, Scalars
from fleetbench.schemas.ops.gemm import Gemm

CANDIDATES = 8
_TRIAL_S, _TRIAL_ROUNDS = 0.004, 4


class LibraryGemm(Implementation):
    has_algorithms = True

    def __init__(self, session: GpuSession, case: Gemm, workspace_bytes: int) -> None:
        self._session, self._case = session, case
        self._held = contextlib.ExitStack()
        with self._held:  # releases what was made so far, if a later step fails
            self._matmul = self._describe_product()
            self._layouts = [self._describe_matrix(case.operands[name]) for name in "abd"]
            self.candidates = self._heuristics()
            self._workspace = session.allocate(workspace_bytes)
            self._held.callback(session.free, self._workspace)
            self._held = self._held.pop_all()
        self._chosen = self.candidates[0]

    @abstractmethod
    def _describe_product(self) -> Any:
        """Makes the library's descriptor, and leaves its release to `_held`, as the next does."""

    @abstractmethod
    def _describe_matrix(self, operand: Operand) -> Any: ...

    @abstractmethod
    def _heuristics(self) -> list[Any]:
        """C structures, each with an `algo`. Raises UnsupportedError if there is none."""

    @abstractmethod
    def bind_to(self, candidate: Any, at: Mapping[str, int], scalars: Scalars) -> Enqueue: ...

    def _alpha_and_beta(self, scalars: Scalars) -> list[bytes]:
        """Both libraries take them in the accumulator's type."""
        kind = self._case.acc_dtype.numpy_name
        return [np.array(value, kind).tobytes() for value in (scalars.alpha, scalars.beta)]

    def record(self, launches: Sequence[Enqueue]) -> Enqueue:
        return self._session.record(launches, self._held)

    def close(self) -> None:
        self._held.close()

    def choose_algorithm(self, copies: Sequence[Mapping[str, int]], scalars: Scalars) -> None:
        launches = [[self.bind_to(one, at, scalars) for at in copies] for one in self.candidates]
        self._chosen = self.candidates[fastest_first(self._session, launches)[0]]
        algorithm = hashlib.sha256(bytes(self._chosen.algo)).hexdigest()[:12]
        self.code = dataclasses.replace(self.code, algorithm=algorithm)

    def bind(self, addresses: Mapping[str, int], scalars: Scalars) -> Enqueue:
        return self.bind_to(self._chosen, addresses, scalars)


def fastest_first(session: GpuSession, candidates: Sequence[Sequence[Enqueue]]) -> list[int]:
    """Ranks by the median of some bursts from graphs. A candidate has a launch for each copy."""

    def burst_s(work: Enqueue, lead: Enqueue) -> float:
        lead()  # keeps the queue from being empty at the start
        start = session.mark()
        work()
        seconds = session.seconds_between(start, session.mark())
        time.sleep(seconds)  # or the power limit would set in, and slow whichever came later
        return seconds

    for launches in candidates:
        launches[0]()  # loads its code, which cannot be done while a graph is recorded
    first = candidates[0][0]
    count = max(1, round(_TRIAL_S / burst_s(first, first)))
    with contextlib.ExitStack() as cleanup:
        trials = [
            (session.record([each[i % len(each)] for i in range(count)], cleanup), each[-1])
            for each in candidates
        ]
        rounds = [[burst_s(*trial) for trial in trials] for _ in range(_TRIAL_ROUNDS)]
    return [int(index) for index in np.median(rounds, axis=0).argsort()]
