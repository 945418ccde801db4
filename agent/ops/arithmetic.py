"""Verification against a reference that the host computes, for operations on arrays.

An exact pass on small integers comes first. The host then checks the first output on random data,
and the device holds later launches against that one: see `Audit`.
"""

import dataclasses
from abc import abstractmethod
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from fleetbench.agent.backends.base import STAGING_BYTES, Enqueue, Session
from fleetbench.agent.measure.audit import Audit, in_turn
from fleetbench.agent.measure.reference import Problem
from fleetbench.agent.measure.workspace import Reader, Workspace
from fleetbench.agent.ops.base import KernelProcedure, WrongError, name_units
from fleetbench.schemas.device import Device
from fleetbench.schemas.operands import ceil_div
from fleetbench.schemas.ops.arithmetic import Arithmetic
from fleetbench.schemas.result import Code, Evidence

# Operands that need more copies than this to overflow the cache are so small that their rate
# measures only the cost of launching.
_MOST_COPIES = 256
_MOST_BURN_COPIES = 4096
_BURN_SHARE = 0.85  # of a GPU's total memory; the rest is for the context and the driver
_FEW_UNITS = 4
_EXACT, _FIRST = "exact pass", "first output"
_QUICKLY_CHECKED_BYTES = 2**23
# Sums whose order is left to a race, as with atomics, differ in most launches. A library that makes
# no promise is taken to repeat if no more than this share of its launches differ.
_MOST_DIFFERING = 0.1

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
            timed = pool.submit(lambda: _encoded(case, cls.timed_problem(case)))
            exact = cls.exact_problem(case, np.random.default_rng([case.seed, 0]))
            return _encoded(case, exact), timed.result()

    @property
    def code(self) -> Code:
        """An audit lowers the rate, so a window that has it gives a kernel a history of its own."""
        code = self.implementation.code
        if self.case.audits_window and self.implementation.checks_itself:
            return dataclasses.replace(code, kernel_id=f"{code.kernel_id}+audit")
        return code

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
        self._host_checks: dict[str, Future[Evidence]] = {}
        self._saved: list[tuple[str, Problem, Reader]] = []
        self._launch_first(_EXACT, exact_problem)
        self._launch_first(_FIRST, self._problem)
        self._audit = Audit(self.session, self._workspace, self.allocate)
        self._audit.of(0)()
        self._launches = [code.bind(at, self._problem.scalars) for at in addresses]
        self._audited = [
            in_turn(launch, self._audit.of(copy)) for copy, launch in enumerate(self._launches)
        ]
        return self._audited if case.audits_window else self._launches

    def untimed(self, launches: Sequence[Enqueue]) -> Sequence[Enqueue]:
        return self._audited

    def start_host_work(self) -> Future[Evidence]:
        pool = self.cleanup.enter_context(ThreadPoolExecutor(1))
        for stage, problem, read in self._saved:
            self._host_checks[stage] = pool.submit(self._check, stage, problem, read)
        return self._host_checks[_FIRST]

    def record(self, launches: Sequence[Enqueue]) -> Enqueue | None:
        return self.implementation.record(launches)

    def open_window(self) -> None:
        self._host_checks[_EXACT].result()
        if not self.case.audits_window:
            self._workspace.poison()  # so that only timed launches can have written what is checked

    def verify(self, launches: int) -> Evidence:
        code, audits_window = self.implementation, self.case.audits_window
        self._require_equal_sums(launches)  # first, as it alone can name the unit at fault
        first_output = self._host_checks[_FIRST].result()
        last_outputs = range(0 if audits_window else min(self._workspace.copies, launches))
        for copy in last_outputs:
            self._audit.of(copy, poisons=False)()
        checked = launches if audits_window or code.checks_itself else len(last_outputs)
        differing, audited = self._audit.differences()
        if not differing:
            return dataclasses.replace(first_output, checked_launches=checked)

        # The host can say what is wrong with the last outputs, and judge those that never repeat.
        if audits_window:  # which has left poison in them
            self._launches[0]()
        evidence = self._check("timed launches", self._problem, copies=last_outputs or [0])
        if code.repeats or differing <= max(1, _MOST_DIFFERING * audited):
            raise WrongError(
                f"{differing:,} of {audited:,} audited launches stored other bits than the first",
                Evidence(checked_launches=checked),
            )
        return dataclasses.replace(evidence, checked_launches=len(last_outputs))

    def _launch_first(self, stage: str, problem: Problem) -> None:
        """One launch on new data. The host checks a large output during the warm-up, if there is
        room to save it until then."""
        workspace, code = self._workspace, self.implementation
        workspace.load(problem)
        code.restart()
        code.bind(workspace.addresses(0), problem.scalars)()
        if _QUICKLY_CHECKED_BYTES < workspace.output_bytes <= STAGING_BYTES // 2:
            space = self.session.staging[len(self._saved) * workspace.output_bytes :]
            self._saved.append((stage, problem, workspace.save(space)))
            return
        self._host_checks[stage] = checked = Future[Evidence]()
        try:
            checked.set_result(self._check(stage, problem))
        except WrongError as error:
            checked.set_exception(error)

    def _require_equal_sums(self, launches: int) -> None:
        erred, total, units = self.implementation.mismatches()
        if erred:
            where = name_units(self.session, units)
            hint = "; so many point to memory or a cache" if len(units) > _FEW_UNITS else ""
            raise WrongError(
                f"{erred:,} of {total:,} launches had a wrong sum, on {where}{hint}",
                Evidence(checked_launches=launches, faulty_units=units),
            )

    def _check(
        self, stage: str, problem: Problem, read: Reader | None = None, copies: Sequence[int] = (0,)
    ) -> Evidence:
        try:
            return self._workspace.check(problem, copies, self.implementation.is_uniform, read)
        except WrongError as error:
            raise WrongError(f"{stage}: {error}") from None


def _encoded(case: Arithmetic, problem: Problem) -> Problem:
    for name in problem.inputs:
        problem.encoded(name, case.operands[name].dtype)
    return problem


def copies_for(session: Session, device: Device, case: Arithmetic) -> int:
    """Sets of operands to rotate through: twice the cache, or for a burn, most of memory."""
    nbytes = case.footprint
    if not case.burn_s:
        return max(1, min(_MOST_COPIES, ceil_div(2 * session.cache_bytes, nbytes)))
    # A CPU's memory is shared with the system, which a burn must not starve.
    room = 0 if device.is_cpu else _BURN_SHARE * (device.memory_bytes or 0)
    return max(1, min(_MOST_BURN_COPIES, int(room // nbytes)))
