"""Faults of GPUs, of nodes and of the head, met by the real CLI on a cluster of separate hosts."""

import shutil
import sys
import time

import pytest

from tests.faults.hosts import ADDRESS
from tests.faults.scene import GPUS, TYPES, table

pytestmark = pytest.mark.slow


def test_a_hang_and_a_segfault_cost_one_case_each(scene):
    scene.n1.misbehave("0:bf16=hang,1:bf16=crash")
    scene.submit("--timeout", 12).ends(1)
    faults = {("GPU-n1-0", "bf16"): "timeout", ("GPU-n1-1", "bf16"): "error"}
    assert scene.statuses() == table() | faults
    assert "killed by SIGSEGV" in scene.reasons("error").pop()


def test_the_deadline_ends_a_run_that_hangs_and_leaves_the_rest_to_resume(scene):
    began = time.monotonic()
    scene.submit("--dry-run").ends(0)
    deadline_s = round(20 + 2 * (time.monotonic() - began))  # time to plan, whatever the load
    scene.n1.misbehave("*:fp16=hang")
    scene.n2.misbehave("*:fp16=hang")
    scene.submit("--timeout", "1h", "--max-nodes", 1, deadline_s=deadline_s).ends(1)
    assert scene.statuses() == table(status="pending")
    assert scene.reasons("pending") == {"the run's deadline passed"}
    scene.n1.misbehave("")
    scene.n2.misbehave("")
    scene.submit("--resume", "latest").ends(0)
    assert scene.statuses() == table()


def test_a_node_that_is_killed_loses_only_what_it_had_not_finished(scene):
    doomed = scene.hosts.worker("n3", "L4", faults="0:bf16=hold", FLEETBENCH_NODE="n3")
    scene.await_nodes()
    run = scene.submit("--timeout", 60)
    run.reaches(doomed, "0:bf16")
    run.until(lambda: scene.has("GPU-n3-0", "fp16"))
    doomed.kill()
    run.ends(1)
    lost = table(["GPU-n3-0"], ["bf16", "int8"], "lost")
    assert scene.statuses() == table([*GPUS, "GPU-n3-0"]) | lost


def test_a_worker_that_falls_silent_is_lost_and_its_gpus_are_given_back(scene):
    scene.n1.misbehave("*:fp16=hold")
    run = scene.submit("--timeout", 30)
    run.reaches(scene.n1, "0:fp16", "1:fp16")
    (worker,) = [p for p in scene.n1.processes() if "ray::Lease" in " ".join(p.cmdline())]
    worker.suspend()
    run.ends(1)
    assert scene.statuses() == table() | table(GPUS[:2], status="lost")
    assert scene.reasons("lost") == {"the node was silent for 30 s"}


def test_a_node_that_joins_in_mid_run_is_named_and_measured_by_the_next_run(scene):
    scene.n1.misbehave("0:bf16=hold")
    run = scene.submit("--timeout", "1h")
    run.reaches(scene.n1, "0:bf16")
    scene.hosts.worker("pod-x7k2", "L4", FLEETBENCH_NODE="n3", STANDIN_NODE="n3")
    scene.await_nodes()
    scene.n1.misbehave("")
    assert "not measured: pod-x7k2" in run.ends(0)
    assert scene.statuses() == table()

    scene.reset()
    scene.submit("--node", "n3").ends(0)  # the machine's name, and not the pod's
    assert scene.statuses() == table(["GPU-n3-0"])


def test_nodes_with_no_runtime_are_findings_that_name_the_cure(scene, tmp_path):
    for module in ("numpy", "ml_dtypes"):
        (tmp_path / f"{module}.py").write_text(f"raise ModuleNotFoundError('no {module} here')")
    scene.hosts.worker("plain", "", counted=2, PYTHONPATH=str(tmp_path))
    scene.hosts.worker("driverless", "", counted=1, FLEETBENCH_BACKENDS="")
    scene.hosts.worker("sick", "L4", counted=0, faults="*:discover=crash")
    scene.await_nodes()
    scene.submit().ends(1)
    unknown = ["plain/index:0", "plain/index:1", "driverless/index:0", "sick/index:0"]
    assert scene.statuses() == table() | table(unknown, status="error")
    reasons = {row["node"]: row["reason"] for row in scene.rows()}
    assert "install fleetbench's dependencies" in reasons["plain"]
    assert "Ray counts 1 GPU here, and the node finds 0" in reasons["driverless"]
    assert "the search for devices was killed by SIGSEGV" in reasons["sick"]


def test_a_run_outlives_the_head_and_is_resumed_on_a_new_cluster(scene, stage, tmp_path):
    for host in (scene.n1, scene.n2):
        host.misbehave("*:bf16=hold")
    run = scene.submit("--timeout", "1h", on=scene.n2)
    run.until(lambda: all(scene.has(gpu, "fp16", on=scene.n2) for gpu in GPUS))
    scene.head.kill()
    run.ends(1, alone=False)
    assert scene.statuses(on=scene.n2) == table() | table(types=TYPES[1:], status="pending")
    assert "its head no longer answers" in scene.reasons("pending", on=scene.n2).pop()
    scene.await_quiet()

    shutil.copytree(scene.n2.file(scene.store), tmp_path / "kept")
    again = stage()
    again.reset()
    shutil.copytree(tmp_path / "kept", again.head.file(again.store))
    again.submit("--resume", "latest").ends(0)
    assert again.statuses() == table()


def test_nodes_that_ray_takes_away_on_purpose_are_no_finding(scene):
    reasons = {"preempted": "PREEMPTION", "idle": "IDLE_TERMINATION"}
    for name in reasons:
        scene.hosts.worker(name, "L4")
    scene.await_nodes()
    scene.submit(types=["bf16"]).ends(0)
    drain = f"""
import ray
ray.init({ADDRESS!r})
nodes = {{each["NodeManagerHostname"]: each["NodeID"] for each in ray.nodes()}}
client = ray._raylet.GcsClient({ADDRESS!r})
for name, reason in {reasons!r}.items():
    why = ray.core.generated.autoscaler_pb2.DrainNodeReason.Value("DRAIN_NODE_REASON_" + reason)
    while not client.drain_node(nodes[name], why, "a test", 0)[0]:
        pass
"""
    scene.head.run([sys.executable, "-c", drain], check=True, timeout=120)
    scene.submit(types=["bf16"]).ends(0)
    rows = scene.rows()
    assert {row["status"] for row in rows} == {"ok"}
    assert sorted(row["node"] for row in rows if row["node"] in reasons) == sorted(reasons)
