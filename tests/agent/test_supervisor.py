import os
import subprocess
import sys
import time
import uuid
from dataclasses import replace

import pytest

from fleetbench.agent import supervisor
from fleetbench.agent.executor import Options
from fleetbench.agent.local import LocalExecutor
from fleetbench.plumbing import child
from fleetbench.plumbing.errors import InputError, RunError
from fleetbench.schemas.device import Node
from tests.agent.harness import eventually, outcomes, plan_for, run, statuses
from tests.processes import processes_with
from tests.standin import HANGS, card

TYPES = ["fp16", "bf16", "int8"]


def machine(count):
    return [Node("here", tuple(card("L4", index) for index in range(count)))]


@pytest.fixture
def timeout_s(monkeypatch):
    """A short timeout that starts when a child hangs, so that a slow machine cannot use it up."""
    receive = child.Child.receive

    def receive_once_settled(self, *arguments):
        eventually(lambda: self._link.poll() or f"{HANGS}\n".encode() in list(self._output))
        return receive(self, *arguments)

    monkeypatch.setattr(child.Child, "receive", receive_once_settled)
    return 0.2


def test_a_process_that_someone_kills_leaves_its_gpu_busy_and_is_not_started_again(stand_in):
    stand_in("L4", faults="0:bf16=killed")
    with LocalExecutor() as executor:
        found = run(executor, plan_for(machine(1), TYPES))
    assert [found["GPU-here-0", dtype].status for dtype in TYPES] == ["ok", "busy", "busy"]
    assert "killed by SIGKILL" in found["GPU-here-0", "int8"].reason


def test_a_hang_a_crash_or_an_error_costs_one_case(stand_in, timeout_s):
    stand_in("L4,L4,L4,L4", faults="0:bf16=hang,1:bf16=crash,2:bf16=error,3:bf16=wrong")
    with LocalExecutor() as executor:
        found = run(executor, plan_for(machine(4), TYPES), timeout_s=timeout_s)
    for index, status in enumerate(["timeout", "error", "error", "wrong"]):
        before, middle, after = (found[f"GPU-here-{index}", dtype] for dtype in TYPES)
        assert [before.status, middle.status, after.status] == ["ok", status, "ok"]
        is_same_process = before.code.algorithm == after.code.algorithm
        assert is_same_process == (status == "wrong")
    assert "killed by SIGSEGV: the stand-in's last words" in found["GPU-here-1", "bf16"].reason


def test_a_device_that_does_not_open_answers_every_case(stand_in, monkeypatch, timeout_s):
    stand_in("L4,L4,L4,L4", faults="0:open=hang,1:open=error,2:open=busy,3:close=hang")
    monkeypatch.setattr(supervisor, "_CLOSE_S", 0.5)
    with LocalExecutor() as executor:
        found = run(executor, plan_for(machine(4), TYPES), timeout_s=timeout_s, wait_s=0)
    assert statuses(found) == {
        (f"GPU-here-{index}", dtype): status
        for index, status in enumerate(["timeout", "error", "busy", "ok"])
        for dtype in TYPES
    }


def test_a_child_that_cannot_be_killed_loses_its_device_and_holds_up_nothing(
    stand_in, monkeypatch, timeout_s
):
    stand_in("L4", node := uuid.uuid4().hex, faults="0:bf16=hang")
    planned = plan_for([Node("here", (card("L4", node=node),))], TYPES)
    # In place of a process that is stuck in a GPU's driver, where no signal reaches it.
    monkeypatch.setattr(os, "killpg", lambda *_: None)
    monkeypatch.setattr(child, "_KILL_S", 0.1)
    monkeypatch.setattr(supervisor, "_CLOSE_S", 0.1)
    with LocalExecutor() as executor:
        found = [*run(executor, planned, timeout_s=timeout_s).values()]
    assert [outcome.status for outcome in found] == ["ok", "timeout", "lost"]
    assert "cannot be killed" in found[2].reason
    eventually(lambda: not processes_with("STANDIN_NODE", node))


def test_the_deadline_stops_the_work_and_leaves_the_rest_pending(stand_in):
    stand_in("L4", node := uuid.uuid4().hex, faults="0:fp16=hang")
    planned = plan_for([Node("here", (card("L4", node=node),))], TYPES)
    with LocalExecutor() as executor:
        found = run(executor, planned, timeout_s=3000, deadline_at=time.time() + 1)
        assert not processes_with("STANDIN_NODE", node)
    assert {(o.status, o.reason) for o in found.values()} == {
        ("pending", "the run's deadline passed")
    }


def test_the_deadline_bounds_a_search_for_devices_that_hangs(stand_in, tmp_path):
    (faults := tmp_path / "faults").write_text("*:discover=hold")
    stand_in("L4", faults=f"@{faults}")
    with pytest.raises(RunError, match="deadline passed during the search for devices"):
        LocalExecutor(time.time() + 0.2).inventory("standin")
    faults.write_text("")


def test_a_busy_device_is_measured_once_it_comes_free(stand_in, monkeypatch):
    stand_in("L4", faults="0:open=busy")
    monkeypatch.setattr(supervisor, "_RETRY_S", 0.1)
    planned = plan_for(machine(1), "bf16")
    with LocalExecutor() as executor:
        batches = executor.execute(planned, Options(wait_s=300))
        eventually(lambda: not next(batches) and processes_with("STANDIN_FAULTS", "0:open=busy"))
        monkeypatch.setenv("STANDIN_FAULTS", "")
        assert statuses(outcomes(batches, planned)) == {("GPU-here-0", "bf16"): "ok"}


def test_leaving_the_executor_ends_a_child_that_hangs(stand_in):
    stand_in("L4", node := uuid.uuid4().hex, faults="0:bf16=hang")
    with LocalExecutor() as executor:
        batches = executor.execute(plan_for(executor.inventory("standin"), TYPES), Options())
        next(filter(None, batches))
        assert processes_with("STANDIN_NODE", node)
    assert not processes_with("STANDIN_NODE", node)


def test_a_child_does_not_outlive_a_parent_that_is_killed(stand_in):
    stand_in("L4", node := uuid.uuid4().hex, faults="0:bf16=hang")
    script = """if True:
        from fleetbench.agent.local import LocalExecutor, Options
        from tests.agent.harness import plan_for
        executor = LocalExecutor()
        planned = plan_for(executor.inventory("standin"), ["fp16", "bf16"])
        for batch in filter(None, executor.execute(planned, Options())):
            print("the child is at work", flush=True)
    """
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        running = len(processes_with("STANDIN_NODE", node))
        parent.kill()
    assert running == 2
    eventually(lambda: not processes_with("STANDIN_NODE", node))


def test_files_in_the_working_folder_do_not_shadow_the_childs_imports(
    stand_in, tmp_path, monkeypatch
):
    stand_in("L4")
    (tmp_path / "numpy.py").write_text("raise SystemExit('shadowed')")
    monkeypatch.chdir(tmp_path)
    assert LocalExecutor().inventory("standin")[0].devices[0].fault is None


def test_a_deadline_grows_with_size_iterations_and_duration():
    nodes = [Node("here", (card("L4", memory_bytes=2**35),))]
    (small,), (large,) = (plan_for(nodes, "fp64", shape=s) for s in ("64x64x64", "9000x9000x9000"))
    case = large.cases[0]
    launch_s = 2 * 9000**3 / (large.sku.peak(case) * 1e12)
    assert supervisor.deadline_s(small, small.cases[0], 120) == pytest.approx(120, abs=0.1)
    assert supervisor.deadline_s(large, replace(case, iterations=1000), 120) > 10_000 * launch_s
    assert supervisor.deadline_s(large, replace(case, burn_s=7200), 120) > 7320


@pytest.mark.parametrize(
    "options", [{"wait_s": -1}, {"timeout_s": 0}, {"wait_s": float("nan")}, {"max_nodes": 0}]
)
def test_senseless_deadlines_are_refused(options):
    with pytest.raises(InputError):
        Options(**options)
