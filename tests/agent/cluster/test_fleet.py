"""Fan-out on a real Ray cluster: a head with no GPU, and four nodes of stand-ins."""

import json
import subprocess
import sys

import duckdb
import psutil
import pytest

from fleetbench.agent.backends import load
from fleetbench.agent.cluster import ClusterExecutor
from fleetbench.agent.executor import Options
from fleetbench.agent.planning import plan
from fleetbench.agent.selection import Selection
from fleetbench.schemas.skus import Catalogue
from fleetbench.schemas.suite import cases
from tests.agent.cluster.fleet import Fleet
from tests.agent.harness import eventually, outcomes, plan_for, run, statuses
from tests.processes import live

HAS_GPU = bool(load("cuda").discover())
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(HAS_GPU, reason="every node would list this machine's real GPU"),
]

CARDS = {
    "a100": ("A100-SXM4-80GB", 2),
    "l4": ("L4", 2),
    "l40s": ("L40S", 1),
    "navi4": ("RX-9070-XT", 1),
}
GPUS = sum(count for _, count in CARDS.values())


@pytest.fixture(scope="module")
def fleet():
    fleet = Fleet()
    try:
        fleet.ask("add", "a100", "A100,A100", "0:bf16:fp32=hang")  # not in the standard suite
        fleet.ask("add", "l4", "L4,L4")
        fleet.ask("add", "l40s", "L40S", CUDA_VISIBLE_DEVICES="GPU-l40s-0")
        fleet.ask("add", "navi4", "Navi4")
        with pytest.MonkeyPatch.context() as patch:
            for name, value in fleet.environment.items():
                patch.setenv(name, value)
            yield fleet
    finally:
        fleet.close()


@pytest.fixture(scope="module")
def executor(fleet):
    with ClusterExecutor(None) as executor:
        yield executor


@pytest.fixture(scope="module")
def nodes(executor):
    return executor.inventory(None)


def test_submit_gives_one_row_for_each_gpu_and_case_from_the_right_node(fleet, tmp_path):
    command = ["submit", "--all-nodes", "--address", fleet.address, "--store", tmp_path]
    done = subprocess.run(
        [sys.executable, "-m", "fleetbench.cli", *command, "--format", "json"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)

    rows = duckdb.read_parquet(f"{tmp_path}/results/**/*.parquet")
    summary = "node, sku, device_id, count(*), count(DISTINCT (case_id, impl))"
    assert sorted(rows.aggregate(summary).fetchall()) == [
        (node, sku, f"GPU-{node}-{index}", 18, 18)
        for node, (sku, count) in CARDS.items()
        for index in range(count)
    ]
    # A stand-in signs its rows with its node's name, and with where it found fleetbench.
    verified = rows.filter("status = 'ok'").select("node, library_version, compiler_version")
    assert set(verified.fetchall()) == {(node, node, "the job's") for node in CARDS}
    # The stand-ins have arithmetic alone.
    assert set(rows.filter("dtype IS NULL").select("op, status").fetchall()) == {
        (op, "unsupported") for op in ("memory", "host-copy", "alu")
    }
    lacking = rows.filter("status <> 'ok' AND dtype IS NOT NULL")
    assert set(lacking.select("node, dtype, status").fetchall()) == {
        (node, dtype, "unsupported")
        for node, dtypes in {
            "a100": "fp8_e4m3 fp8_e5m2",
            "l4": "fp64",
            "l40s": "fp64",
            "navi4": "fp64 tf32",
        }.items()
        for dtype in dtypes.split()
    }


def test_a_cluster_on_this_machine_is_joined_and_its_nodes_named(fleet, executor, nodes):
    assert executor.description == f"the Ray cluster at {fleet.address}"
    counts = {node: count for node, (_, count) in CARDS.items()}
    assert {node.name: len(node.devices) for node in nodes} == counts | {"head": 0}
    assert nodes[0].labels == {"fleetbench/node": "a100", "rack": "rack-of-a100"}


def test_a_gpu_that_another_job_holds_is_busy_or_measured_when_it_comes_free(
    fleet, executor, nodes
):
    held = fleet.ask("occupy", "l4")
    taken, spare = (f"GPU-l4-{held}", "bf16"), (f"GPU-l4-{1 - held}", "bf16")
    planned = plan_for(nodes, "bf16", nodes=["l4"])
    found = run(executor, planned, wait_s=0)
    assert statuses(found) == {taken: "busy", spare: "ok"}
    assert "another Ray job" in found[taken].reason

    batches = executor.execute(planned, Options(wait_s=300))
    first = next(filter(None, batches))
    fleet.ask("vacate")
    assert [result.target.device_id for result in first] == [spare[0]]
    assert statuses(outcomes([first, *batches], planned)) == {taken: "ok", spare: "ok"}


def test_a_run_that_is_abandoned_gives_its_gpus_back(fleet, executor, nodes):
    planned = plan_for(nodes, ["fp16", "bf16:fp32"], gpus=["GPU-a100-0"])
    batches = executor.execute(planned, Options(timeout_s=3000))
    next(filter(None, batches))
    assert fleet.ask("free_gpus") < GPUS
    batches.close()
    eventually(lambda: fleet.ask("free_gpus") == GPUS)


def test_a_worker_that_only_reads_health_does_so_and_loads_nothing(fleet, executor):
    fleet.ask("add", "watch", "L4", counted=0, labels={"fleetbench/only": "health"})
    watched = [node for node in executor.inventory() if node.name == "watch"]
    work = [*cases(op="health"), *cases(dtype="bf16", shape="48x40x32")]
    planned = plan(watched, work, Catalogue(), Selection())
    health, loaded = (r.outcome for batch in executor.execute(planned, Options()) for r in batch)
    fleet.ask("remove", "watch")
    assert (health.status, loaded.status) == ("ok", "busy")
    assert "only reads health" in loaded.reason
    assert health.telemetry.temperature_c == loaded.telemetry.temperature_c == 35


def test_uncounted_gpus_are_errors_and_a_node_that_dies_is_lost(fleet, executor):
    mask = "GPU-odd-2,GPU-odd-0"  # Ray counts the first of these, and the middle card is hidden
    fleet.ask("add", "odd", "L4,L4,L4", "*:bf16=hang", counted=1, CUDA_VISIBLE_DEVICES=mask)
    planned = plan_for(executor.inventory(None), ["fp16", "bf16"], nodes=["odd"])
    batches = executor.execute(planned, Options(timeout_s=3000))
    early = [next(batches), next(filter(None, batches))]
    fleet.ask("remove", "odd")
    found = outcomes([*early, *batches], planned)
    assert [found["GPU-odd-2", dtype].status for dtype in ("fp16", "bf16")] == ["ok", "lost"]
    for gpu in ("GPU-odd-0", "GPU-odd-1"):
        assert found[gpu, "fp16"].status == "error"
        assert "Ray does not count this GPU" in found[gpu, "fp16"].reason


def test_the_submitter_outlives_rays_driver(executor, nodes):
    """Ray ends its driver's process a minute after the head dies. Here that comes at once."""
    planned = plan_for(nodes, ["fp16", "bf16:fp32"], gpus=["GPU-a100-0"])
    batches = executor.execute(planned, Options(timeout_s=3000))
    first = next(filter(None, batches))
    (driver,) = live(lambda child: child.cwd() == "/", psutil.Process().children())
    driver.kill()
    kept, cut_off = outcomes([first, *batches], planned).values()
    assert (kept.status, cut_off.status) == ("ok", "pending")
    assert "lost touch with the Ray cluster" in cut_off.reason


def test_a_run_gives_up_on_a_head_that_has_died(fleet, nodes, monkeypatch):
    monkeypatch.setattr("fleetbench.agent.cluster.executor._HEAD_TIMEOUT_S", 1)
    planned = plan_for(nodes, ["fp16", "bf16:fp32"], gpus=["GPU-a100-0"])
    with ClusterExecutor(fleet.address) as executor:
        batches = executor.execute(planned, Options(timeout_s=3000, wait_s=300))
        first = next(filter(None, batches))
        fleet.ask("kill_head")
        kept, cut_off = outcomes([first, *batches], planned).values()
    assert (kept.status, cut_off.status) == ("ok", "pending")
    assert cut_off.reason.endswith("its head no longer answers")
