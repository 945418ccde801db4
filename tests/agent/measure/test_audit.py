"""Which launches have their output read back, and what a difference between them means."""

import dataclasses
import threading

import numpy as np
import pytest

from fleetbench.agent.backends.base import Windows
from fleetbench.agent.measure.runner import run_case
from fleetbench.agent.measure.workspace import Workspace
from fleetbench.agent.ops import arithmetic
from fleetbench.plumbing.errors import InputError
from fleetbench.schemas.result import Status
from fleetbench.schemas.suite import cases
from tests.agent.measure import faults
from tests.agent.measure.faults import FaultySession
from tests.cases import adam, case_id, gemm
from tests.standin import StandInAdam, card

PLAIN = gemm("bf16", "40x24x32", beta=1, iterations=30)
AUDITED = [
    dataclasses.replace(PLAIN, audit=True),
    dataclasses.replace(PLAIN, iterations=None, burn_s=3),
]
# Launches count from the exact pass's. The stand-in's clock gives the warm-up about twenty.
FIRST, WARMING, TIMED = 1, 15, 40


def run(case, kernel, when, repeats=True):
    session = FaultySession(kernel, when)
    session.windows, session.cache_bytes = Windows(2.0, 0.0), case.footprint
    implement = session.implement

    def promising(*arguments):
        code = implement(*arguments)
        code.repeats = repeats
        return code

    session.implement = promising
    return run_case(session, card("H100", memory_bytes=4 * case.footprint), case, {})


def only(number):
    return lambda launch, _: launch == number


class Racing(faults.Sound):
    """Its sums round another way at each launch, as those of atomics do."""

    rng = np.random.default_rng(0)

    def compute(self, a, b, c, scalars):
        d = super().compute(a, b, c, scalars)
        return d * self.rng.uniform(1, 1.001, d.shape) if self.is_faulty else d


@pytest.mark.parametrize("repeats", [True, False])
@pytest.mark.parametrize("kernel", [faults.FlippedLowBit, faults.DoesNothing])
@pytest.mark.parametrize(
    ("case", "launch"),
    [(PLAIN, WARMING), *((case, at) for case in AUDITED for at in (WARMING, TIMED))],
    ids=case_id,
)
def test_one_launch_that_stores_other_bits_is_wrong(case, launch, kernel, repeats):
    outcome = run(case, kernel, only(launch), repeats)
    assert outcome.status is Status.WRONG
    assert outcome.reason.startswith("1 of ")


def test_no_launch_of_an_audited_case_goes_unchecked_from_the_first_to_the_last():
    launches = []
    assert run(AUDITED[0], faults.Sound, lambda at, _: launches.append(at)).status is Status.OK
    found = {run(AUDITED[0], faults.FlippedLowBit, only(at)).status for at in launches}
    assert (found, len(launches) > TIMED) == ({Status.WRONG}, True)


def test_a_plain_window_has_only_its_last_launch_on_each_copy_read_back():
    found = [run(PLAIN, faults.FlippedLowBit, only(at)).status for at in range(TIMED, TIMED + 20)]
    assert found.count(Status.WRONG) == run(PLAIN, faults.Sound, only(0)).evidence.checked_launches
    assert found.count(Status.WRONG) == 2


@pytest.mark.parametrize("case", [PLAIN, *AUDITED], ids=case_id)
def test_a_library_that_never_repeats_is_judged_by_the_tolerance(case):
    outcome = run(case, Racing, lambda _, is_random: is_random, repeats=False)
    assert outcome.status is Status.OK, outcome.reason
    assert outcome.evidence.checked_launches == (2 if case is PLAIN else 0)
    assert run(case, Racing, lambda _, is_random: is_random).status is Status.WRONG
    broken = run(case, faults.WrongElement, faults.when_timed, repeats=False)
    assert broken.reason.startswith("timed launches: D[")


@pytest.mark.parametrize("output", range(3))
def test_each_of_adams_outputs_is_audited(output):
    launches = iter(range(100))

    class ErrsOnce(StandInAdam):
        def compute(self, *state):
            results = super().compute(*state)
            results[output][7] += next(launches) == 9
            return results

    session, case = FaultySession(), adam(100, iterations=9, audit=True)
    session.implement = lambda case, tuning: ErrsOnce(session, case)
    assert session.run(case).reason.startswith("1 of 14 audited")


@pytest.mark.parametrize(
    ("when", "reason"), [(only(0), "exact pass: "), (only(FIRST), "first output: "), (only(-1), "")]
)
def test_large_outputs_are_checked_on_another_thread_before_the_window(monkeypatch, when, reason):
    inline = run(PLAIN, faults.Sound, when).evidence
    check, threads = Workspace.check, []

    def watched(*arguments):
        threads.append(threading.current_thread())
        return check(*arguments)

    monkeypatch.setattr(Workspace, "check", watched)
    monkeypatch.setattr(arithmetic, "_QUICKLY_CHECKED_BYTES", 0)
    outcome = run(PLAIN, faults.WrongElement, when)
    assert threading.current_thread() not in threads
    assert outcome.reason.startswith(reason) if reason else outcome.evidence == inline


def test_the_gate_audits_its_gemm_and_its_row_says_how_to_repeat_that():
    case = dataclasses.replace(cases("gate")[0], shape=PLAIN.shape)
    assert case.id == "gemm-fp16:fp32-40x24x32-tn-audit"
    assert cases(**case.parameters_of(case.columns())) == [case]
    with pytest.raises(InputError, match="audit must be true or false"):
        cases(dtype="bf16", audit="no")
