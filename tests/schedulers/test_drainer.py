"""The choices of `drain`, on a made-up scheduler. tests/services has the real ones."""

import pytest

import fleetbench
from fleetbench.cli import main
from fleetbench.plumbing.errors import InputError
from fleetbench.schedulers.base import Job, NodeState
from tests.aggregator.history import History
from tests.schedulers.made_up import IN_SERVICE


@pytest.fixture
def past(tmp_path, monkeypatch):
    monkeypatch.setenv("FLEETBENCH_STORE", str(tmp_path))
    return History(tmp_path).add(range(240), range(74, 78))


def steps(past, **options):
    past.save()
    return {step.node: step.step for step in fleetbench.drain("slurm", **options).steps}


def test_findings_that_ask_for_work_on_a_card_drain_while_the_card_is_seen(scheduler, past):
    past.add(0, 77, status="wrong").add(4, 77, status="timeout").add(8, 77, remap_pending=True)
    past.add(12, 77, status="error")  # retest
    past.add(16, 77, power_limit_w=300.0, default_power_limit_w=700.0)  # configure
    past.add(20, 60, status="wrong").add(24, 77, status="busy")
    past.add(240, 60, status="wrong")  # not seen since
    assert steps(past, max_drained=9) == {
        "n0": "drain",
        "n1": "drain",
        "n2": "drain",
        "n5": "drain",
        "n60": "leave",
    }
    assert scheduler.out == ["n0", "n1", "n2", "n5"]
    assert scheduler.states["n1"].reason.startswith("fleetbench: reset GPU-4x: timeout")


@pytest.mark.parametrize(("most", "count"), [({}, 3), ({"max_drained": "0.1%"}, 1)])
def test_a_fault_on_every_node_drains_no_more_than_the_limit(scheduler, past, hook, most, count):
    past.add(range(240), 77, status="timeout").add(200, 77, status="wrong")
    scheduler.states["n7"] = NodeState(True, "new fans")
    for _ in range(2):
        steps(past, webhook=hook.url, **most)
        assert (len(scheduler.out), "n50" in scheduler.out) == (count + 1, True)
    assert f"Stopped at the limit of {count} node" in hook.texts[1]
    assert [text.count("Drained n") for text in hook.texts] == [count, 0]
    assert len(fleetbench.query("FROM decisions")) == count


def test_a_node_that_someone_else_took_over_is_never_returned(scheduler, past):
    steps(past.add(0, 77, status="timeout"))
    scheduler.states["n0"] = NodeState(True, "fleetbench: found it, and I am on it")
    assert (steps(past.add(0, 78)), scheduler.out) == ({}, ["n0"])


def test_a_damaged_file_is_named_and_fails_the_command(scheduler, past, capfd):
    (past.save() / "results" / "torn.parquet").write_text("PAR1")
    assert main(["drain", "--via", "slurm"]) == 1
    assert "torn.parquet" in capfd.readouterr().err


def test_the_jobs_on_a_gpu_with_wrong_results_are_named(scheduler, past, hook):
    for device in range(8):
        past.add(device, 77, pci_bus_id=f"0000:0{device % 4}:00.0")
    past.add(1, 77, status="wrong", pci_bus_id="0000:01:00.0").add(4, 77, status="timeout").save()
    on_first, on_both = Job("7", frozenset({0})), Job("8", frozenset({0, 1}))
    scheduler.running = {"n0": [on_first, on_both], "n1": [Job("9")]}
    ((node, said),) = fleetbench.drain("slurm", webhook=hook.url).exposed
    assert (node, said.partition(" of each ")[2]) == (
        "n0",
        "job running on it: 8. To evict them: evict 8",
    )
    assert said in hook.texts[0]


def test_a_name_may_differ_by_its_domain_and_an_unknown_one_is_said(scheduler, past, capfd):
    scheduler.states |= dict.fromkeys(("near", "far.example", "a.one", "a.two"), IN_SERVICE)
    for device, name in enumerate(("Near.example", "far", "a", "n[1-9]"), 1000):
        past.add(device, 77, status="wrong", node=name)
    past.save()
    assert main(["drain", "--via", "slurm"]) == 1
    assert scheduler.out == ["near", "far.example"]
    assert (
        "Not drained, as the scheduler has no such node or the name is ambiguous: a, n[1-9]."
        in capfd.readouterr().out
    )


def test_a_sick_node_is_not_taken_for_another_of_its_name(scheduler, past):
    past.add(1000, 77, status="wrong", node="n1.lab.example")
    assert (steps(past), scheduler.out) == ({"n1.lab.example": "unknown"}, [])


def test_a_refused_step_is_an_error_and_the_others_are_taken(scheduler, past, capfd):
    scheduler.refused.add("n0")
    past.add(range(8), 77, status="wrong").save()
    assert (main(["drain", "--via", "slurm"]), scheduler.out) == (3, ["n1"])
    assert "fleetbench: n0: cannot drain it: not allowed" in capfd.readouterr().err
    (row,) = fleetbench.query("FROM decisions")
    with pytest.raises(InputError, match="undo that in the scheduler"):
        fleetbench.undo(row["decision_id"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"drain": "pbs"}, "unknown scheduler 'pbs'"),
        ({"drain": "kubernetes"}, "needs kubectl on PATH"),
        ({"max_drained": "0.05"}, "neither a share, such as 5%, nor a count"),
        ({"max_drained": "101%"}, "neither a share"),
    ],
)
def test_bad_input_is_refused_before_anything_is_measured(cluster, monkeypatch, options, message):
    monkeypatch.setenv("PATH", "")
    cluster.has(n1="L4")
    with pytest.raises(InputError, match=message):
        cluster.submit(**options)
    assert cluster.measured == []
