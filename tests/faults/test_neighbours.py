"""fleetbench beside other jobs, and beside itself."""

import signal

import pytest

from tests.agent.harness import eventually
from tests.faults.scene import GPUS, TYPES, log_of, table

pytestmark = pytest.mark.slow


def opened(host):
    return {int(moment[0]) for _, moment in log_of(host) if moment.endswith(":open")}


def test_gpus_that_other_jobs_hold_are_busy_and_no_request_is_left_for_the_autoscaler(scene):
    assert scene.rival.take("n1") == [0]
    # What is left of these adds up to a whole GPU in Ray's tally, and makes none.
    assert [scene.rival.take("n2", 0.6) for _ in range(3)] == [[0], [1], [2]]
    scene.rival.demands()
    scene.submit("--wait", 5).ends(1)
    assert scene.rival.demands() == []
    assert scene.statuses() == table(status="busy") | table(["GPU-n1-1"])
    assert (opened(scene.n1), opened(scene.n2)) == ({1}, set())
    assert "another Ray job held the GPU" in scene.reasons("busy").pop()

    scene.rival.queue(2)
    assert eventually(scene.rival.demands) == ['{"GPU": 2.0}']  # so one would have been seen


def test_a_node_that_waits_holds_neither_its_turn_nor_its_other_gpus(scene):
    scene.rival.take("n1")
    scene.n2.misbehave("1:open=busy")  # a program outside Ray
    run = scene.submit("--wait", "1h", "--max-nodes", 1)
    run.until(lambda: all(scene.has(gpu, "int8") for gpu in ("GPU-n1-1", "GPU-n2-0", "GPU-n2-2")))
    run.until(lambda: (scene.rival.free_gpus("n1"), scene.rival.free_gpus("n2")) == (1, 3))
    assert opened(scene.n1) == {1}
    scene.rival.vacate()
    scene.n2.misbehave("")
    run.ends(0)
    assert scene.statuses() == table()


def test_a_program_outside_ray_that_stays_makes_its_gpu_busy(scene):
    scene.n1.misbehave("1:open=busy,0:bf16=busy")
    scene.submit("--node", "n1", "--wait", 3).ends(1)
    busy = table(["GPU-n1-1"], status="busy") | {("GPU-n1-0", "bf16"): "busy"}
    assert scene.statuses() == table(GPUS[:2]) | busy
    assert scene.reasons("busy") == {"the GPU is shared with 1 other program"}


def test_no_more_nodes_than_allowed_are_under_load_at_once(scene):
    for host in (scene.n1, scene.n2):
        host.misbehave(",".join(f"*:{dtype}=slow" for dtype in TYPES))
    scene.submit("--max-nodes", 1).ends(0)
    earlier, later = sorted(
        [at for at, moment in log_of(host) if "discover" not in moment]
        for host in (scene.n1, scene.n2)
    )
    assert max(earlier) < min(later)
    assert scene.statuses() == table()


def test_one_chosen_gpu_is_all_that_is_held_while_it_is_measured(scene):
    scene.n2.misbehave("1:bf16=hold")
    run = scene.submit("--gpu", "GPU-n2-1", "--timeout", "1h")
    run.reaches(scene.n2, "1:bf16")
    assert scene.rival.take("n2", 2) == [0, 2]
    scene.n2.misbehave("")
    run.ends(0)
    assert scene.statuses() == table(["GPU-n2-1"])


def test_runs_keep_each_other_off_a_node_only_while_one_measures_it(scene):
    scene.n1.misbehave("0:bf16=hold")
    first = scene.submit("--gpu", "GPU-n1-0", "--timeout", "1h")
    first.reaches(scene.n1, "0:bf16")
    scene.submit("--exclude", "GPU-n1-0", "--wait", 0, on=scene.n2).ends(1, alone=False)
    assert scene.statuses(on=scene.n2) == table(GPUS[2:]) | table(["GPU-n1-1"], status="busy")
    (reason,) = scene.reasons("busy", on=scene.n2)
    assert reason == f"run {scene.rows()[0]['run_id']} is measuring the node"
    assert opened(scene.n1) == {0}

    first.signal(signal.SIGKILL)
    first.ends(-signal.SIGKILL)
    scene.submit("--gpu", "GPU-n1-1", on=scene.n2).ends(0)
