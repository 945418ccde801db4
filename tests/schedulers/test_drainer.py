"""The choices of `drain`, on a made-up scheduler. tests/services has the real ones."""

import pytest

import fleetbench
from fleetbench.cli import main
from fleetbench.plumbing.errors import InputError, RunError
from fleetbench.schedulers import drainer
from fleetbench.schedulers.base import NodeState, Scheduler
from tests.aggregator.history import History
from tests.aggregator.made_up import outcome

IN_SERVICE = NodeState(False, "")


class MadeUp(Scheduler):
    name, programs = "made-up", ()

    def __init__(self):
        self.states = {f"n{number}": IN_SERVICE for number in range(60)}
        self.refused = set()

    @property
    def out(self):
        return [name for name, state in self.states.items() if state.is_out]

    def nodes(self):
        return dict(self.states)

    def drain(self, node, reason):
        if node in self.refused:
            raise RunError("not allowed")
        self.states[node] = NodeState(True, reason)

    def resume(self, node):
        self.states[node] = IN_SERVICE


@pytest.fixture
def scheduler(monkeypatch):
    made_up = MadeUp()
    monkeypatch.setitem(drainer._SCHEDULERS, "slurm", lambda: made_up)
    return made_up


@pytest.fixture
def past(tmp_path, monkeypatch):
    monkeypatch.setenv("FLEETBENCH_STORE", str(tmp_path))
    return History(tmp_path).add(range(240), range(74, 78))


def steps(past, **options):
    past.save()
    return {step.node: step.step for step in fleetbench.drain("slurm", **options).steps}


def test_only_fresh_findings_that_ask_for_work_on_the_card_drain(scheduler, past):
    past.add(0, 77, status="wrong").add(4, 77, status="timeout").add(8, 77, remap_pending=True)
    past.add(12, 77, status="error")  # retest
    past.add(16, 77, power_limit_w=300.0, default_power_limit_w=700.0)  # configure
    past.add(20, 60, status="wrong").add(24, 77, status="busy")
    assert steps(past, max_drained=9) == {
        "n0": "drain",
        "n1": "drain",
        "n2": "drain",
        "n5": "leave",
    }
    assert scheduler.out == ["n0", "n1", "n2"]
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


def test_a_node_returns_only_after_a_later_run_without_trouble(scheduler, past, hook):
    assert steps(past.add(0, 77, status="wrong")) == {"n0": "drain"}
    fleetbench.accept("GPU-0x")
    assert steps(past) == steps(past.add(4, 78)) == {"n0": "hold"}
    assert steps(past.add(0, 78).add(1, 78, status="error")) == {"n0": "hold"}
    assert steps(past.add(1, 79), dry_run=True, webhook=hook.url) == {"n0": "return"}
    assert (scheduler.out, hook.texts) == (["n0"], [])
    assert (steps(past, webhook=hook.url), scheduler.out) == ({"n0": "return"}, [])
    assert hook.texts[0].endswith("Returned n0: it has passed a later run.")
    assert steps(past) == {}


def test_a_return_makes_room_for_the_next(scheduler, past):
    past.add(0, 77, status="timeout").add(4, 77, status="timeout")
    assert steps(past, max_drained=1) == {"n0": "drain", "n1": "over_limit"}
    assert steps(past.add(0, 78), max_drained=1) == {"n0": "return", "n1": "drain"}


def test_a_node_that_someone_else_took_over_is_never_returned(scheduler, past):
    steps(past.add(0, 77, status="timeout"))
    scheduler.states["n0"] = NodeState(True, "fleetbench: found it, and I am on it")
    assert (steps(past.add(0, 78)), scheduler.out) == ({}, ["n0"])


def test_a_damaged_store_returns_nothing(scheduler, past):
    steps(past.add(0, 77, status="timeout"))
    (past.folder / "results" / "torn.parquet").write_text("PAR1")
    with pytest.warns(fleetbench.DamageWarning):
        assert steps(past.add(0, 78)) == {"n0": "hold"}


def test_a_name_may_differ_by_its_domain_and_an_unknown_one_is_said(scheduler, past, capfd):
    scheduler.states |= {"far.example": IN_SERVICE, "a.one": IN_SERVICE, "a.two": IN_SERVICE}
    for device, name in enumerate(("N3.example", "far", "a", "n[1-9]"), 1000):
        past.add(device, 77, status="wrong", node=name)
    past.save()
    assert main(["drain", "--via", "slurm"]) == 1
    assert scheduler.out == ["n3", "far.example"]
    assert "Not drained, as the scheduler has no such node: a, n[1-9]." in capfd.readouterr().out


def test_a_refused_step_is_an_error_and_the_others_are_taken(scheduler, past, capfd):
    scheduler.refused.add("n0")
    past.add(range(8), 77, status="wrong").save()
    assert (main(["drain", "--via", "slurm"]), scheduler.out) == (3, ["n1"])
    assert "fleetbench: n0: cannot drain it: not allowed" in capfd.readouterr().err
    (row,) = fleetbench.query("FROM decisions")
    with pytest.raises(InputError, match="undo that in the scheduler"):
        fleetbench.undo(row["decision_id"])


def test_submit_drains_and_returns_also_when_it_has_nothing_to_run(scheduler, cluster):
    cluster.has(n1="L4,L4,L4")
    cluster.outcomes["GPU-n1-0"] = outcome("timeout")
    assert (cluster.submit(drain="slurm").ok, scheduler.out) == (False, ["n1"])
    cluster.outcomes.clear()
    fleetbench.submit(suspects=True)
    assert (fleetbench.submit(suspects=True, drain="slurm").ok, scheduler.out) == (True, [])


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
