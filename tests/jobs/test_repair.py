"""Swapping a card, and `--suspects`."""

import dataclasses
from datetime import UTC, datetime

import pytest

import fleetbench
from fleetbench.jobs.hours import parse_hours
from fleetbench.plumbing.errors import InputError, RunError
from fleetbench.schemas.device import Device, Fault, Node
from fleetbench.schemas.result import Telemetry
from tests import standin
from tests.aggregator.made_up import ok, outcome
from tests.scripted import Listener, column, node

pytestmark = pytest.mark.slow

SPARE = dataclasses.replace(standin.card("L4", 1, "n1"), uuid="GPU-spare")


def verdicts():
    return {row["node"]: row["verdict"] for row in fleetbench.nodes().rows}


def cases_of(report):
    rows = f"FROM results WHERE run_id = '{report.run_id}' ORDER BY ALL"
    return column(f"SELECT device_id || ' ' || case_id {rows}")


@pytest.fixture
def fleet(cluster):
    cluster.has(n1="L4,L4", n2="L4,L4")
    cluster.outcomes["GPU-n1-1", "fp16"] = outcome("wrong")
    cluster.submit(dtype=["bf16", "fp16"], shape="64x64x64", iterations=5)
    cluster.outcomes.clear()
    return cluster


def test_a_swapped_card_needs_no_bookkeeping_and_keeps_its_record(fleet):
    fleet.has(n1=node("n1", "L4", SPARE), n2="L4,L4")
    for _ in range(2):
        assert fleet.submit().ok
    assert verdicts() == {"n1": "pass", "n2": "pass"}
    old = fleetbench.device("GPU-n1-1")
    assert (old.identity["state"], old.identity["replaced_by"]) == ("retired", "GPU-spare")
    assert "wrong" in [row["status"] for row in old.history]
    fleet.has(n1=node("n1", "L4", SPARE), n2=node("n2", "L4,L4", standin.card("L4", 1, "n1")))
    fleet.submit()
    assert verdicts() == {"n1": "pass", "n2": "fail"}  # the sick card has only moved


def test_a_neighbour_that_moves_up_to_a_lost_cards_address_replaces_nothing(fleet):
    moved = dataclasses.replace(standin.card("L4", 1, "n2"), pci_bus_id="0000:01:00.0")
    fleet.has(n1="L4,L4", n2=Node("n2", (moved,)))
    fleet.submit()
    assert column("SELECT device_id FROM findings WHERE kind = 'missing'") == ["GPU-n2-0"]


def test_suspects_repeat_the_failed_case_on_its_own_data(fleet):
    report = fleetbench.submit(suspects=True)
    assert cases_of(report) == ["GPU-n1-1 gemm-fp16-64x64x64-tn-iterations5"]
    assert column("SELECT count(DISTINCT seed) FROM results") == [1]
    assert not report.ok  # a wrong result is not undone by a right one


def test_a_suspects_successor_runs_the_whole_suite(fleet):
    fleet.has(n1=node("n1", "L4", SPARE), n2="L4,L4")
    tested = cases_of(fleetbench.submit(suspects=True))
    assert {each.split()[0] for each in tested} == {"GPU-spare"}
    assert len(tested) == len(fleetbench.cases())


def test_a_finding_on_health_gets_the_memory_test_and_clears(cluster):
    cluster.has(n1="L4,L4,L4")
    cluster.outcomes["GPU-n1-2"] = dataclasses.replace(
        ok(9), telemetry=Telemetry(ecc_uncorrected=1)
    )
    cluster.outcomes |= dict.fromkeys(("GPU-n1-0", "GPU-n1-1"), ok(9))
    assert not cluster.submit().ok
    cluster.outcomes["GPU-n1-2"] = ok(9)
    cluster.outcomes["GPU-n1-2", "int32"] = ok(gb_per_s=250)  # the memory test has a reference
    report = fleetbench.submit(suspects=True)
    assert ("GPU-n1-2 memory" in cases_of(report), report.ok) == (True, True)


def test_a_card_that_could_not_say_what_it_is_is_found_once_mended(cluster):
    cluster.has(n1="L4", n2=Node("n2", (Device("cuda", 0, fault=Fault("no driver", "mend it")),)))
    cluster.submit()
    cluster.has(n1="L4", n2="L4")
    report = fleetbench.submit(suspects=True, dtype="bf16")
    assert ([each.split()[0] for each in cases_of(report)], report.ok) == (["GPU-n2-0"], True)


def test_with_no_suspect_nothing_is_run(cluster):
    cluster.has(n1="L4,L4")
    with pytest.raises(InputError, match="--suspects needs earlier results"):
        fleetbench.submit(suspects=True)
    cluster.submit()
    report = fleetbench.submit(suspects=True, progress=(heard := Listener()))
    assert (report.ok, report.run_id) == (True, None)
    assert "With a finding, or due for a return: 0 of 2 devices." in heard.messages


def test_a_run_of_suspects_is_resumed(fleet):
    fleet.dies_after = 0
    cut = fleetbench.submit(suspects=True)
    fleet.submit(resume=cut.run_id)
    assert column(f"SELECT status FROM results WHERE run_id = '{cut.run_id}'") == ["ok"]


def test_absent_members_of_a_hostlist_are_named(fleet):
    fleet.submit(node="n[1-4]", progress=(heard := Listener()))
    assert "Not found, and not measured: n3, n4." in heard.messages


def test_a_cpu_that_stood_in_for_hidden_gpus_is_not_expected_for_ever(stand_in, monkeypatch):
    monkeypatch.setenv("FLEETBENCH_NODE", "x")
    for cards in ("", "L4,L4,L4"):
        stand_in(cards)
        fleetbench.run(dtype="fp32", shape="64x64x64")
    assert [(row["node"], row["verdict"]) for row in fleetbench.nodes().rows] == [("x", "pass")]


@pytest.mark.parametrize(
    ("hours", "allowed"),
    [("02:00-03:00", [2]), ("22:30 - 1:00", [0, 23]), ("9:00-9:00", range(24))],
)
def test_a_run_starts_only_within_its_hours(hours, allowed):
    def may_start(hour):
        try:
            parse_hours(hours, "").check(datetime(2027, 1, 1, hour, tzinfo=UTC))
        except RunError:
            return False
        return True

    assert list(filter(may_start, range(24))) == list(allowed)


def test_a_run_outside_its_hours_measures_nothing_and_is_posted(cluster, hook):
    cluster.has(n1="L4")
    hour = datetime.now().astimezone().hour
    with pytest.raises(RunError, match="may start only from"):
        cluster.submit(start_between=f"{(hour + 2) % 24}:00-{(hour + 3) % 24}:00", webhook=hook.url)
    assert (cluster.measured, len(hook.texts)) == ([], 1)
