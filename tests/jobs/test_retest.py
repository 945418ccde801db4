import time

import pytest

import fleetbench
from fleetbench.aggregator.steps import Steps
from fleetbench.plumbing.errors import InputError
from tests.aggregator.made_up import ok, outcome
from tests.scripted import Listener, column

pytestmark = pytest.mark.slow

SLOW = "GPU-n1-3"
RATES = f"SELECT [tflops, first_rate] FROM results WHERE device_id = '{SLOW}'"


def submit(cluster, second, **keywords):
    """One of eight cards is slow at first, and then answers `second`."""
    cluster.has(n1="A100," * 8)
    cluster.outcomes = {SLOW: ok(70.0)}
    listener = Listener()

    def hear(text):
        if text == "Measuring again what looks slow: 1 case on 1 device.":
            cluster.outcomes = {SLOW: second}

    listener.message = hear
    return cluster.submit(progress=listener, **keywords)


def test_a_dip_that_does_not_repeat_is_no_finding_and_the_run_stays_one_run(cluster):
    report = submit(cluster, ok(100.0))
    assert (report.ok, cluster.measured) == (True, [(SLOW, "bf16")])
    assert column(RATES) == [[100, 70]]
    assert [(row["run_id"], row["expected"]) for row in fleetbench.runs()] == [(report.run_id, 8)]


def test_a_slowdown_that_repeats_is_confirmed(cluster):
    (found,) = submit(cluster, ok(71.0)).device_findings
    assert (found["action"], found["observed"]) == ("inspect", 71)


def test_the_first_result_stands_if_the_second_says_nothing(cluster):
    (found,) = submit(cluster, outcome("busy")).device_findings
    assert (found["action"], column(RATES)) == ("retest", [[70, None]])


def test_a_wrong_second_result_is_kept(cluster):
    assert submit(cluster, outcome("wrong")).device_findings[0]["kind"] == "corruption"


def test_nothing_is_measured_again_after_the_deadline(cluster, monkeypatch):
    execute, now = cluster.execute, time.time

    def take_an_hour(plan, options):
        yield from execute(plan, options)
        monkeypatch.setattr(time, "time", lambda: now() + 3600)

    cluster.execute = take_an_hour
    assert not submit(cluster, ok(100.0), deadline="1h").ok
    assert len(cluster.measured) == 8


def test_a_label_that_no_node_has_now_is_a_clear_error_or_works(cluster):
    cluster.has(n1="A100")
    cluster.submit()
    with pytest.raises(InputError, match="label for --peer-by"):
        cluster.submit(peer_by="rack")


@pytest.mark.parametrize(("rate", "judgings"), [(100.0, 1), (70.0, 2)])
def test_the_fleet_is_judged_again_only_after_a_retest(cluster, monkeypatch, rate, judgings):
    make, names = Steps._make, []
    monkeypatch.setattr(Steps, "_make", lambda self, name: names.append(name) or make(self, name))
    cluster.has(n1="A100," * 8)
    cluster.outcomes = {SLOW: ok(rate)}
    assert cluster.submit().ok == (judgings == 1)
    assert names.count("open_findings") == judgings
