"""Verification against a reference that the host computes, for operations on arrays.

An exact pass on small integers comes first. Then random data is timed, and its output checked.
"""

import contextlib
import dataclasses
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from fleetbench.agent.backends.base import Enqueue, Implementation, Session
from fleetbench.agent.measure.reference import OUTPUT_POISON, Problem
from fleetbench.agent.measure.workspace import Workspace
from fleetbench.agent.ops.base import KernelProcedure, WrongError, name_units
from fleetbench.plumbing.text import plural
from fleetbench.schemas.device import Device
from fleetbench.schemas.operands import ceil_div
from fleetbench.schemas.ops.arithmetic import Arithmetic
from fleetbench.schemas.result import Evidence

# Operands that need more copies than this to overflow the cache are so small that their rate
# measures only the cost of launching.
_MOST_COPIES = 256
_MOST_BURN_COPIES = 4096
_BURN_SHARE = 0.85  # of a GPU's total memory; the rest is for the context and the driver
_FEW_UNITS = 4

CaseType = TypeVar("CaseType", bound=Arithmetic)


class ArithmeticProcedure(KernelProcedure[CaseType]):
    @staticmethod
    @abstractmethod
    def exact_problem(case: CaseType, rng: np.random.Generator) -> Problem:
        """Data on which a sound device makes no rounding error, in any order of operations."""

    @staticmethod
    @abstractmethod
    def random_problem(case: CaseType, rng: np.random.Generator) -> Problem:
        """The data that is timed. It is dense, since zeros draw less power and so run faster."""

    @classmethod
    def timed_problem(cls, case: CaseType) -> Problem:
        return cls.random_problem(case, np.random.default_rng([case.seed, 1]))

    @classmethod
    def make_inputs(cls, case: CaseType) -> tuple[Problem, Problem]:
        """The exact pass's problem, and the timed one."""
        with ThreadPoolExecutor(1) as pool:
            timed = pool.submit(cls.timed_problem, case)
            return cls.exact_problem(case, np.random.default_rng([case.seed, 0])), timed.result()

    @staticmethod
    def verify_exactly(workspace: Workspace, problem: Problem, code: Implementation) -> None:
        workspace.load(problem)
        code.bind(workspace.addresses(0), problem.scalars)()
        with _stage("exact pass"):
            workspace.check(problem, [0], code.is_uniform)

    def prepare(self) -> Sequence[Enqueue]:
        case, code = self.case, self.implementation
        copies = copies_for(self.session, self.device, case)
        self._workspace = self.cleanup.enter_context(Workspace(self.session, case, copies))
        exact_problem, self._problem = self.inputs()
        addresses = [self._workspace.addresses(copy) for copy in range(copies)]
        if code.has_algorithms:
            # The exact pass's data draws little power, and so ranks algorithms in another order.
            self._workspace.load(self._problem)
            code.choose_algorithm(addresses, self._problem.scalars)
        self.verify_exactly(self._workspace, exact_problem, code)
        self._workspace.load(self._problem)
        launches = [code.bind(at, self._problem.scalars) for at in addresses]
        code.restart()
        self.session.fill(self._workspace.scratch, 8, 0)  # the audits' count
        return self._audited(launches) if self._audits_each_launch else launches

    def record(self, launches: Sequence[Enqueue]) -> Enqueue | None:
        return self.implementation.record(launches)

    def open_window(self) -> None:
        if not self._audits_each_launch:
            self._workspace.poison()  # so that only timed launches can have written what is checked

    def verify(self, launches: int) -> Evidence:
        self._require_no_mismatch(launches)
        used = range(min(self._workspace.copies, launches))
        if self._audits_each_launch:
            evidence = self._first_product
        elif self.case.burn_s:  # whose copies are too many for the host to check
            evidence = self._check("timed launches", [0])
            for copy in used[1:]:
                self._audit_of(copy)()
        else:
            evidence = self._check("timed launches", used)
        if differences := int(self.session.read(self._workspace.scratch, np.dtype("u8"), 1)[0]):
            chunks = plural(differences, "16-byte chunk")
            raise WrongError(f"burn: {chunks} differed from the verified product")
        checks_all = self.implementation.checks_itself or self._audits_each_launch
        return dataclasses.replace(evidence, checked_launches=launches if checks_all else len(used))

    @property
    def _audits_each_launch(self) -> bool:
        """A burn checks every launch, with a second kernel if its own does not."""
        return bool(self.case.burn_s) and not self.implementation.checks_itself

    def _require_no_mismatch(self, launches: int) -> None:
        erred, total, units = self.implementation.mismatches()
        if erred:
            where = name_units(self.session, units)
            hint = "; so many point to memory or a cache" if len(units) > _FEW_UNITS else ""
            raise WrongError(
                f"{erred:,} of {total:,} launches had a wrong sum, on {where}{hint}",
                Evidence(checked_launches=launches, faulty_units=units),
            )

    def _check(self, stage: str, copies: Sequence[int]) -> Evidence:
        with _stage(stage):
            return self._workspace.check(self._problem, copies, self.implementation.is_uniform)

    def _audited(self, launches: Sequence[Enqueue]) -> list[Enqueue]:
        """The host verifies the first copy's output, and the device compares all others with it."""
        launches[0]()
        self._first_product = self._check("first product", [0])
        return [_in_turn(launches[copy], self._audit_of(copy)) for copy in range(1, len(launches))]

    def _audit_of(self, copy: int) -> Enqueue:
        workspace = self._workspace
        at, verified = workspace.addresses(copy), workspace.addresses(0)
        audits = [
            self.session.bind_audit(
                at[name], verified[name], workspace.scratch, output.nbytes, OUTPUT_POISON
            )
            for name, output in workspace.outputs.items()
        ]
        return _in_turn(*audits)


def _in_turn(*steps: Enqueue) -> Enqueue:
    return lambda: [step() for step in steps]


def copies_for(session: Session, device: Device, case: Arithmetic) -> int:
    """Sets of operands to rotate through: twice the cache, or for a burn, most of memory."""
    nbytes = case.footprint
    if not case.burn_s:
        return max(1, min(_MOST_COPIES, ceil_div(2 * session.cache_bytes, nbytes)))
    # A CPU's memory is shared with the system, which a burn must not starve.
    room = 0 if device.is_cpu else _BURN_SHARE * (device.memory_bytes or 0)
    return max(2, min(_MOST_BURN_COPIES, int(room // nbytes)))


@contextlib.contextmanager
def _stage(name: str) -> Iterator[None]:
    try:
        yield
    except WrongError as error:
        raise WrongError(f"{name}: {error}") from None
