"""fleetbench beside other jobs, and beside itself."""

import signal

import pytest

from tests.agent.harness import eventually
from tests.faults.scene import GPUS, log_of, table

pytestmark = pytest.mark.slow


def opened(host):
    return {int(moment[0]) for _, moment in log_of(host) if moment.endswith(":open")}


def test_gpus_that_others_use_are_busy_and_no_request_is_left_for_the_autoscaler(scene):
    assert scene.rival.take("n1") == [0]
    # What is left of these adds up to a whole GPU in Ray's tally, and makes none.
    assert [scene.rival.take("n2", 0.6) for _ in range(3)] == [[0], [1], [2]]
    scene.n1.misbehave("1:bf16=busy")  # a program outside Ray, which stays
    scene.rival.demands()
    scene.submit("--wait", 5).ends(1)
    assert scene.rival.demands() == []
    assert scene.statuses() == table(status="busy") | table(["GPU-n1-1"], ["fp16", "int8"])
    assert (opened(scene.n1), opened(scene.n2)) == ({1}, set())
    in_ray, outside = sorted(scene.reasons("busy"))
    assert "another Ray job held the GPU" in in_ray
    assert outside == "the GPU is shared with 1 other program"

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


def test_a_run_holds_only_its_chosen_gpu_and_keeps_other_runs_off_the_node_meanwhile(scene):
    scene.n2.misbehave("1:bf16=hold")
    first = scene.submit("--gpu", "GPU-n2-1", "--timeout", "1h")
    first.reaches(scene.n2, "1:bf16")
    assert scene.rival.take("n2", 2) == [0, 2]
    assert scene.statuses().keys() == table(["GPU-n2-1"]).keys()
    scene.rival.vacate()
    eventually(lambda: scene.rival.free_gpus("n2") == 2)

    scene.submit("--exclude", "GPU-n2-1", "--wait", 0, on=scene.n2).ends(1, alone=False)
    kept_off = table(["GPU-n2-0", "GPU-n2-2"], status="busy")
    assert scene.statuses(on=scene.n2) == table(GPUS[:2]) | kept_off
    (reason,) = scene.reasons("busy", on=scene.n2)
    assert reason == f"run {scene.rows()[0]['run_id']} is measuring the node"
    assert opened(scene.n2) == {1}

    first.signal(signal.SIGKILL)
    first.ends(-signal.SIGKILL)
    scene.n2.misbehave("")
    scene.submit("--gpu", "GPU-n2-1", on=scene.n2).ends(0)
