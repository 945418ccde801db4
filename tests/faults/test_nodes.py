"""Faults of GPUs, of nodes and of the head, met by the real CLI on a cluster of separate hosts."""

import shutil
import sys
import time
from collections import Counter

import pytest

from tests.agent.harness import ABSENT, eventually
from tests.faults.hosts import ADDRESS
from tests.faults.scene import GPUS, PATIENCE_S, TYPES, log_of, table
from tests.processes import mentions

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def bad_night(stage, tmp_path_factory):
    """One run in which each node has a fault of its own. Gives a node's statuses and reasons."""
    bare = tmp_path_factory.mktemp("bare")
    for module in ("numpy", "ml_dtypes"):
        (bare / f"{module}.py").write_text(ABSENT)
    with stage().in_use() as scene:
        scene.n1.misbehave("0:bf16=hang,1:bf16=crash")
        scene.n2.misbehave("*:fp16=hold")
        doomed = scene.hosts.worker("doomed", "L4", faults="0:bf16=hold")
        scene.hosts.worker("plain", "", counted=2, PYTHONPATH=str(bare))
        scene.hosts.worker("driverless", "", counted=1, FLEETBENCH_BACKENDS="")
        scene.hosts.worker("sick", "L4", counted=0, faults="*:discover=crash")
        scene.await_nodes()
        run = scene.submit("--timeout", 40)
        run.reaches(scene.n2, "0:fp16", "1:fp16", "2:fp16")
        (worker,) = scene.n2.processes(mentions("ray::Lease"))
        worker.suspend()
        run.until(lambda: scene.has("GPU-doomed-0", "fp16"))
        doomed.kill()
        run.ends(1)
        statuses, rows = scene.statuses(), scene.rows()

    def of(node):
        own = [row for row in rows if row["node"] == node]
        devices = {row["device_id"] for row in own}
        reasons = " ".join({row["reason"] for row in own} - {None})
        return {key: status for key, status in statuses.items() if key[0] in devices}, reasons

    return of


def test_a_hang_and_a_segfault_cost_one_case_each(bad_night):
    statuses, reasons = bad_night("n1")
    faults = {("GPU-n1-0", "bf16"): "timeout", ("GPU-n1-1", "bf16"): "error"}
    assert statuses == table(GPUS[:2]) | faults
    assert "killed by SIGSEGV" in reasons


def test_a_worker_that_falls_silent_is_lost(bad_night):
    """The scene has seen that its GPUs were given back."""
    assert bad_night("n2") == (table(GPUS[2:], status="lost"), "the node was silent for 40 s")


def test_a_node_that_is_killed_loses_only_what_it_had_not_finished(bad_night):
    statuses, _ = bad_night("doomed")
    assert statuses == table(["GPU-doomed-0"], status="lost") | table(["GPU-doomed-0"], ["fp16"])


@pytest.mark.parametrize(
    ("node", "gpus", "words"),
    [
        ("plain", 2, "install fleetbench's dependencies"),
        ("driverless", 1, "Ray counts 1 GPU here, and the node finds 0"),
        ("sick", 1, "the search for devices was killed by SIGSEGV"),
    ],
)
def test_a_node_with_no_runtime_is_a_finding_that_names_the_cure(bad_night, node, gpus, words):
    statuses, reasons = bad_night(node)
    assert statuses == table([f"{node}/index:{at}" for at in range(gpus)], status="error")
    assert words in reasons


def test_the_deadline_ends_a_run_that_hangs_and_resume_keeps_to_its_limit_on_nodes(scene):
    began = time.monotonic()
    scene.submit("--dry-run").ends(0)
    deadline_s = round(20 + 2 * (time.monotonic() - began))  # time to plan, whatever the load
    scene.misbehave("*:fp16=hang")
    scene.submit("--timeout", "1h", "--max-nodes", 1, deadline_s=deadline_s).ends(1)
    assert scene.statuses() == table(status="pending")
    assert scene.reasons("pending") == {"the run's deadline passed"}

    scene.clear_logs()
    scene.misbehave(",".join(f"*:{dtype}=slow" for dtype in TYPES))
    scene.submit("--resume", "latest").ends(0)
    assert scene.statuses() == table()
    earlier, later = sorted(
        [at for at, moment in log_of(host) if "discover" not in moment]
        for host in (scene.n1, scene.n2)
    )
    assert max(earlier) < min(later)


def test_the_next_run_takes_a_node_that_joined_and_misses_none_that_ray_took_away(scene):
    reasons = {"preempted": "PREEMPTION", "idle": "IDLE_TERMINATION"}
    for name in reasons:
        scene.hosts.worker(name, "L4")
    scene.await_nodes()
    scene.n1.misbehave("0:bf16=hold")
    run = scene.submit("--timeout", "1h", types=["bf16"])
    run.reaches(scene.n1, "0:bf16")
    scene.hosts.worker("pod-x7k2", "L4", FLEETBENCH_NODE="n3", STANDIN_NODE="n3")
    scene.await_nodes()
    scene.n1.misbehave("")
    assert "not measured: pod-x7k2" in run.ends(0)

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
    eventually(lambda: not reasons.keys() & scene.rival.nodes(), PATIENCE_S)
    scene.submit(types=["bf16"]).ends(0)
    rows = scene.rows()
    assert {row["status"] for row in rows} == {"ok"}
    # The one that joined goes by its machine's name, and not by its pod's.
    measured = Counter(row["node"] for row in rows)
    assert measured == {"n1": 4, "n2": 6, "preempted": 1, "idle": 1, "n3": 1}
    scene.reset()
    scene.submit("--node", "n3", types=["bf16"]).ends(0)
    assert scene.statuses() == table(["GPU-n3-0"], ["bf16"])


def test_a_run_outlives_the_head_and_is_resumed_on_a_new_cluster(scene, stage, tmp_path):
    scene.misbehave("*:bf16=hold")
    # Ray's driver keeps a core busy while it looks for the head, by default for a minute.
    impatient = {"RAY_gcs_rpc_server_reconnect_timeout_s": "20"}
    run = scene.submit("--timeout", "1h", on=scene.n2, variables=impatient)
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
