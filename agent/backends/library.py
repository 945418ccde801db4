"""What cuBLASLt and hipBLASLt share: their heuristics offer algorithms, and we try each."""

import contextlib
import dataclasses
import hashlib
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fleetbench.agent.backends.base import Enqueue, Implementation
from fleetbench.agent.backends.gpu import GpuSession
from fleetbench.schemas.operands import Operand, Scalars
from fleetbench.schemas.ops.gemm import Gemm

CANDIDATES = 8
_TRIAL_S, _TRIAL_ROUNDS = 0.004, 3


class LibraryGemm(Implementation):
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
        self._chosen: Any = None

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

    def bind(self, addresses: Mapping[str, int], scalars: Scalars) -> Enqueue:
        """The first call chooses the algorithm, by trying each on these operands."""
        if self._chosen is None:
            self._chosen = self.ranked(addresses, scalars)[0]
            algorithm = hashlib.sha256(bytes(self._chosen.algo)).hexdigest()[:12]
            self.code = dataclasses.replace(self.code, algorithm=algorithm)
        return self.bind_to(self._chosen, addresses, scalars)

    def ranked(self, addresses: Mapping[str, int], scalars: Scalars) -> list[Any]:
        """The heuristic's algorithms, fastest first."""
        launches = [self.bind_to(one, addresses, scalars) for one in self.candidates]
        return [self.candidates[index] for index in fastest_first(self._session, launches)]


def fastest_first(session: GpuSession, launches: list[Enqueue]) -> list[int]:
    """Candidates run from graphs in short alternating rounds, so all see the same clock speed."""

    def seconds(work: Enqueue, lead: Enqueue) -> float:
        lead()  # keeps the queue from being empty at the start
        start = session.mark()
        work()
        return session.seconds_between(start, session.mark())

    for launch in launches:
        launch()  # loads its code, which cannot be done while a graph is recorded
    count = max(1, round(_TRIAL_S / seconds(launches[0], launches[0])))
    with contextlib.ExitStack() as cleanup:
        trials = [(session.record([one] * count, cleanup), one) for one in launches]
        rounds = [[seconds(*trial) for trial in trials] for _ in range(_TRIAL_ROUNDS)]
    return [int(index) for index in np.median(rounds, axis=0).argsort()]
