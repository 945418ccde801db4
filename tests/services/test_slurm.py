"""The shipped batch script, the prolog and `drain`, under a real Slurm."""

import contextlib
import json

import pytest

import fleetbench
from fleetbench.schedulers import scheduler_named
from tests.faults.hosts import CHECKOUT
from tests.processes import named
from tests.services.slurm import IDLE, PROLOG, Slurm
from tests.services.waiting import until
from tests.services.walk import SMALL, reach, walk

pytestmark = pytest.mark.slow

SCRIPT = CHECKOUT / "deploy" / "slurm" / "fleetbench.sbatch"
WORK = ("--dtype", "bf16", "--shape", "64x64x64")
BOTH_NODES = ("--nodes=2", "--gpus-per-node=2", SCRIPT, *WORK)


@pytest.fixture(scope="module")
def shared_slurm(tmp_path_factory):
    """Gives the cluster, which is started again only after a test that has spent it."""
    with contextlib.ExitStack() as running:
        clusters = []

        def get():
            if not clusters or clusters[-1].is_spent:
                running.close()
                clusters.append(running.enter_context(Slurm(tmp_path_factory.mktemp("slurm"))))
            return clusters[-1]

        yield get


@pytest.fixture
def slurm(shared_slurm, tmp_path, monkeypatch):
    (cluster := shared_slurm()).reset()
    reach(cluster.control, ("sinfo", "scontrol", "squeue"), tmp_path / "bin", monkeypatch)
    monkeypatch.setenv("FLEETBENCH_STORE", str(cluster.store))
    return cluster


def steps(**options):
    return {step.node: step.step for step in fleetbench.drain("slurm", **options).steps}


def statuses(slurm, job):
    sql = f"SELECT device_id, status FROM results WHERE tag = 'slurm-{job}'"
    return {row["device_id"]: row["status"] for row in fleetbench.query(sql, slurm.store)}


def assert_cleaned_up(slurm, job):
    until(lambda: not slurm.processes(named("ray", "gcs")), 30)
    assert not any(host.file(f"fb{job}").exists() for host in slurm.members.values())


def test_four_faults_go_from_finding_to_return(slurm, fleet, tmp_path):
    def fail_gate():
        slurm.misbehave("n4", "1:fp16:fp32=wrong")
        job = slurm.submit("--partition=gated", "--nodelist=n4", "--gpus=2", "--wrap=true")
        until(lambda: slurm.out() and slurm.job(job)["JobState"] == "PENDING")
        reason = "|fleetbench gate: fail: n4 0000:02:00.0 GPU-n4-1: wrong result"
        assert reason in slurm.states()["n4"]
        assert slurm.job(job)["Priority"] != "0"  # as that of a job that is held
        slurm.says("scancel", job)

    walk(fleet, "slurm", tmp_path, slurm.out, fail_gate)


def test_the_batch_script_drains_a_node_with_a_wrong_result(slurm):
    slurm.misbehave("n1", "1:bf16=wrong")
    # As --export=NONE, but the hosts share /tmp, and each Ray needs a folder of its own.
    job = slurm.submit(
        f"--export=RAY_TMPDIR={slurm.disk}", *BOTH_NODES, "--drain", "slurm", "--store", slurm.store
    )
    assert slurm.exit_code(job) == 1
    sound = dict.fromkeys(("GPU-n1-0", "GPU-n2-0", "GPU-n2-1"), "ok")  # n2 has AMD's masks
    assert statuses(slurm, job) == sound | {"GPU-n1-1": "wrong"}
    assert_cleaned_up(slurm, job)
    until(lambda: slurm.states()["n2"] == IDLE)
    drained = "drained|fleetbench: replace GPU-n1-1 at 0000:02:00.0: wrong result: exact pass"
    assert slurm.states()["n1"].startswith(drained)
    slurm.swap("n1", 1)
    again = ["fleetbench", "run", "--suspects", "--drain", "slurm"]
    assert "Returned n1: every GPU has" in slurm.members["n1"].run(again, check=True).stderr
    assert slurm.out() == []


def test_the_batch_script_tests_the_links_of_its_allocation(slurm):
    (slurm.shared / "faults.json").write_text("{}")
    alike = ("--partition=fleetbench", "--nodelist=n[3-4]", "--nodes=2", "--gpus-per-node=2")
    export, work = f"--export=ALL,STANDIN_FABRIC={slurm.shared}", ("--suite", "links")
    job = slurm.submit(export, *alike, SCRIPT, *work, "--message-size", "64KiB")
    assert slurm.exit_code(job) == 0
    sql = f"""SELECT op, status, count(*) FROM results WHERE tag = 'slurm-{job}'
        GROUP BY ALL ORDER BY ALL"""
    rows = [tuple(row.values()) for row in fleetbench.query(sql, slurm.store)]
    assert rows == [("all-reduce", "ok", 4), ("all-to-all", "ok", 8), ("peer-copy", "ok", 4)]


def test_a_ray_that_cannot_start_is_exit_code_3(slurm):
    job = slurm.submit("--export=ALL,RAY_TMPDIR=/dev/null", *BOTH_NODES)
    assert slurm.exit_code(job) == 3
    assert_cleaned_up(slurm, job)


def test_draining_names_the_jobs_in_doubt_keeps_to_its_limit_and_leaves_others_drains(slurm, fleet):
    fleet.has("n1", "n2").faults |= dict.fromkeys(("GPU-n1-1", "GPU-n2-0"), ("wrong", ""))
    fleet.submit(drain=None, **SMALL)
    slurm.says("scontrol", "update", "NodeName=n2", "State=DRAIN", "Reason=fleetbench: fan | swap")
    jobs = []
    for _ in range(2):
        jobs.append(slurm.submit("--nodelist=n1", "--gpus=1", "--wrap=sleep 600"))
        until(lambda: slurm.job(jobs[-1])["JobState"] == "RUNNING")
    drained = fleetbench.drain("slurm")
    assert [step[:2] for step in drained.steps] == [("n1", "drain"), ("n2", "leave")]
    ((_, said),) = drained.exposed
    assert said.endswith(f"running on it: {jobs[1]}. To evict them: scancel {jobs[1]}")
    assert slurm.states()["n1"].startswith("draining|fleetbench: replace")
    assert slurm.states()["n2"] == "drained|fleetbench: fan | swap"
    assert [slurm.job(job)["JobState"] for job in jobs] == ["RUNNING"] * 2

    slurm.says("scontrol", "update", "NodeName=n2", "State=RESUME")
    done = slurm.control.run(["fleetbench", "drain", "--via=slurm", "--format=json"])
    shown = {row["node"]: row["step"] for row in json.loads(done.stdout)}
    assert (done.returncode, shown) == (1, {"n1": "hold", "n2": "over_limit"})


def test_an_epilogs_evidence_waits_for_a_store_that_is_away(slurm):
    slurm.store.write_text("no folder")
    work = f"--wrap=printf '*:fp16:fp32=crash' >{slurm.shared}/n3.faults"
    assert slurm.exit_code(slurm.submit("--partition=gated", "-w", "n3", "--gpus=1", work)) == 0
    until(lambda: "fleetbench gate: fail: n3" in slurm.states()["n3"])
    slurm.store.unlink()
    slurm.members["n3"].run([PROLOG], check=True)
    ((_, step, reason, _),) = fleetbench.drain("slurm").steps
    assert (step, reason.startswith("retest GPU-n3-0")) == ("hold", True)


@pytest.mark.parametrize("broken", ["exit 1", "exit 2", "exit 3", "no-such-python"])
def test_a_gate_that_cannot_start_drains_nothing(slurm, broken):
    program = f"#!/bin/sh\\necho cannot start; {broken}"
    script = f"""mount -t tmpfs none /opt/fleetbench/bin; cd /opt/fleetbench/bin
        printf '{program}' >fleetbench; chmod +x fleetbench; {PROLOG}"""
    job = {"SLURM_JOB_ID": "1", "SLURM_JOB_GPUS": "0", "SLURMD_NODENAME": "n3"}
    slurm.members["n3"].run(["unshare", "--mount", "sh", "-ec", script], job, check=True)
    assert slurm.out() == []


def test_a_node_stays_ours_through_silence_and_a_reboot(slurm, fleet):
    slurm.is_spent = True
    node, names = slurm.members["n3"], ("n3", "n4")
    fleet.has(*names).faults |= {f"GPU-{name}-0": ("timeout", "") for name in names}
    fleet.submit(max_drained=2, **SMALL)
    fleet.faults.clear()
    (slurmd,) = node.processes(named("slurmd"))
    slurmd.kill()
    slurm.says("scontrol", "reboot", "n4")
    until(lambda: slurm.states()["n3"].startswith("drained*") and "^" in slurm.states()["n4"])
    fleet.submit(suspects=True, drain=None)
    held = {step.node: step.reason for step in fleetbench.drain("slurm").steps}
    assert held == {"n3": "it is down", "n4": "it awaits a reboot"}
    node.run(["slurmd", "-b"], check=True)
    until(lambda: not scheduler_named("slurm").nodes()["n3"].unready)
    assert steps() == {"n3": "return", "n4": "hold"}


def test_the_script_survives_the_loss_of_a_node(slurm):
    slurm.is_spent = True
    slurm.misbehave("n1", "*:bf16=hold")
    slurm.misbehave("n2", "*:bf16=hold")
    job = slurm.submit(*BOTH_NODES)
    until(lambda: "bf16" in (slurm.shared / "n2.moments").read_text(), 300)
    slurm.members["n2"].kill()
    until(lambda: slurm.states()["n2"].startswith("down"))
    slurm.misbehave("n1", "")
    assert slurm.exit_code(job) == 1
    lost = {"GPU-n2-0": "lost", "GPU-n2-1": "lost"}
    assert statuses(slurm, job) == {"GPU-n1-0": "ok", "GPU-n1-1": "ok", **lost}
    assert_cleaned_up(slurm, job)

    slurm.says("scontrol", "shutdown", "slurmctld")
    until(lambda: not slurm.states())
    with pytest.raises(fleetbench.RunError, match=r"sinfo failed: .* Unable to contact slurm"):
        steps()
