from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetbench.agent.result_tracker import CaseResult, track_results
from fleetbench.plumbing.errors import RunError
from fleetbench.schemas.device import Fault, Node
from fleetbench.schemas.result import Outcome, Rates, Status
from tests.agent.harness import outcomes, plan_for, statuses
from tests.standin import card

PLAN = plan_for([Node("n1", (card("L4", 0), card("L4", 1)))], ["bf16", "fp16"])
places = st.integers(0, 1)


@given(st.lists(st.tuples(places, places, st.sampled_from([Status.OK, Status.BUSY]))))
def test_the_first_answer_counts_and_a_case_with_none_is_lost(sent):
    batches = [[CaseResult(at, case, Outcome(status))] for at, case, status in sent]
    first = {(at, case): status for at, case, status in reversed(sent)}
    assert statuses(outcomes(track_results(PLAN, lambda work: batches), PLAN)) == {
        (target.device_id, case.types): first.get((at, place), Status.LOST)
        for at, target in enumerate(PLAN)
        for place, case in enumerate(target.cases)
    }


def test_what_an_executor_that_is_cut_off_still_owed_is_pending_with_its_reason():
    def measure(work):
        yield [CaseResult(0, 0, Outcome(Status.OK))]
        raise RunError("the head died")

    found = outcomes(track_results(PLAN, measure), PLAN)
    assert [outcome.reason for outcome in found.values()] == [None, *["the head died"] * 3]
    assert [*statuses(found).values()] == ["ok", *["pending"] * 3]


def test_a_faulty_device_is_answered_for_and_never_run():
    split = replace(card("A100"), fault=Fault("in MIG mode", "turn it off", Status.UNSUPPORTED))
    planned = plan_for([Node("n1", (split,))], ["bf16", "fp16"])
    found = outcomes(track_results(planned, pytest.fail), planned).values()
    assert {(o.status, o.reason) for o in found} == {("unsupported", "in MIG mode; turn it off")}


@pytest.mark.parametrize(
    ("model", "tflops", "status"),
    [("L4", 130, "ok"), ("L4", 190, "error"), ("L4", float("nan"), "error"), ("Z9", 9e3, "ok")],
)
def test_a_rate_far_above_a_known_peak_is_an_error(model, tflops, status):
    planned = plan_for([Node("n1", (card(model),))], "bf16")
    answer = CaseResult(0, 0, Outcome(Status.OK, rates=Rates(tflops=tflops)))
    (outcome,) = outcomes(track_results(planned, lambda work: [[answer]]), planned).values()
    assert (outcome.status, outcome.rates.tflops) == (status, tflops if status == "ok" else None)
