"""Runs beside other people's jobs, under a real Slurm with the partitions of deploy/."""

import itertools
import time

import pytest

import fleetbench
from tests.services.neighbours import (
    WORK,
    Neighbours,
    Submit,
    assert_token_is_on_no_command_line,
    processes_of_runs,
    repeating,
    statuses,
)
from tests.services.slurm import CARDS, IDLE, Slurm
from tests.services.waiting import until
from tests.services.walk import SMALL, reach

pytestmark = pytest.mark.slow

BOTH = ("--node", "n[1-2]")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Slurm(tmp_path_factory.mktemp("slurm")) as cluster:
        yield cluster


@pytest.fixture
def slurm(cluster):
    cluster.reset()
    cluster.others = Neighbours(cluster.shared, CARDS)
    return cluster


def via(slurm, partition, *arguments, **variables):
    """From a login node on which nothing else runs."""
    variables |= {"SBATCH_PARTITION": partition, "FLEETBENCH_CACHE": f"{slurm.shared}/cache"}
    return Submit(slurm.control, slurm.shared, "--via=slurm", *arguments, **variables)


def job(slurm, seconds, *options):
    return slurm.submit(*options, slurm.others.script, seconds)


def queued(slurm, *options):
    return slurm.says("squeue", "--all", "--noheader", "--format=%j", *options).split()


def holds(slurm, *options):
    return [name for name in queued(slurm, *options) if name.startswith("fleetbench-hold")]


def full_queue(slurm):
    def top_up():
        for _ in range(4 - queued(slurm, "--states=PENDING").count("job.sh")):
            job(slurm, next(lengths), "--nodes=1", "--gpus=2")

    lengths = itertools.cycle((3, 5, 4))
    top_up()
    return repeating(top_up, 1)


def test_a_full_cluster_is_tested_and_a_sick_node_gets_no_job_until_it_is_mended(slurm):
    slurm.misbehave("n1", "1:fp16=wrong")
    with full_queue(slurm):
        run = via(slurm, "fleetbench", *BOTH, *WORK, "--drain=slurm")
        until(lambda: holds(slurm, "--states=RUNNING") and slurm.others.moments("n2"), 300)
        assert "Drained n1: replace GPU-n1-1" in run.ends(1)
        sound = dict.fromkeys(("GPU-n1-0", "GPU-n2-0", "GPU-n2-1"), "ok")
        assert statuses(slurm.store) == sound | {"GPU-n1-1": "ok wrong"}
        assert slurm.out() == ["n1"]
        found_at = slurm.others.moments("n1")[0][0]

        slurm.swap("n1", 1)
        said = via(slurm, "fleetbench", "--suspects", "--drain=slurm").ends(0)
        assert "Returned n1: every GPU has" in said
        passed_at = slurm.others.moments("n1")[-1][0]
        until(lambda: any(s > passed_at and node == "n1" for s, _, node, _ in slurm.others.jobs()))
    on_n1 = [start for start, _, node, _ in slurm.others.jobs() if node == "n1"]
    assert not [start for start in on_n1 if found_at < start < passed_at]
    assert "ReservationName" not in slurm.says("scontrol", "show", "reservation")
    assert holds(slurm) == []
    slurm.others.assert_undisturbed()


def test_a_hold_yields_is_tried_again_and_does_not_outlive_its_run(slurm):
    others = slurm.others
    long_job = job(slurm, 600, "--nodelist=n2", "--gpus=1")
    until(lambda: slurm.job(long_job)["JobState"] == "RUNNING")
    slurm.misbehave("n1", "*:bf16=hold")
    run = via(slurm, "fleetbench-idle", *BOTH, *WORK, "--timeout=1h")
    others.reaches("n1", 1, "bf16")
    token = assert_token_is_on_no_command_line(slurm)
    assert token not in slurm.says("scontrol", "--details", "show", "job")

    assert slurm.exit_code(job(slurm, 2, "--nodelist=n1", "--gpus=2")) == 0  # it preempts us
    others.reaches("n1", 1, "bf16", times=2)
    others.reaches("n2", 1, "close")

    run.kill()
    assert slurm.exit_code(job(slurm, 1, "--nodelist=n1", "--gpus=2", "-p", "fleetbench-idle")) == 0
    until(lambda: not holds(slurm) and not processes_of_runs(slurm), 60)
    cut_off = dict.fromkeys(("GPU-n1-0", "GPU-n1-1"), "ok pending")
    assert statuses(slurm.store) == cut_off | {"GPU-n2-1": "ok", "n2/index:0": "pending"}

    slurm.misbehave("n1", "")
    slurm.says("scancel", long_job)
    via(slurm, "fleetbench-idle", "--resume=latest").ends(0)
    assert statuses(slurm.store) == {f"GPU-n{n}-{i}": "ok" for n in (1, 2) for i in (0, 1)}
    assert not fleetbench.query("FROM findings WHERE severity = 'fail'", slurm.store)
    others.assert_undisturbed()


def test_a_drained_node_is_held_in_one_job_with_a_partner_for_its_link_cases(
    slurm, fleet, tmp_path, monkeypatch
):
    reach(slurm.control, ("sinfo", "scontrol", "squeue"), tmp_path / "bin", monkeypatch)
    fleet.has("n3", "n4").faults["GPU-n3-0"] = ("timeout", "")
    fleet.submit(store=slurm.store, **SMALL)
    drained = slurm.states()["n3"]
    (tmp_path / "faults.json").write_text("{}")
    work = ("--suspects", "--node=n[3-4]", "--op=all-to-all", "--message-size=64KiB")
    via(slurm, "fleetbench", *work, STANDIN_FABRIC=str(tmp_path)).ends(1)
    assert statuses(slurm.store) == {f"GPU-n{n}-{i}": "ok" for n in (3, 4) for i in (0, 1)}
    until(lambda: slurm.states()["n3"] == drained)
    assert "ReservationName" not in slurm.says("scontrol", "show", "reservation")


def test_holds_that_cannot_work_are_an_error_that_says_why(slurm):
    said = via(slurm, "fleetbench", "--all-nodes", *WORK, FLEETBENCH_PYTHON="/no/python").ends(3)
    assert "no hold has worked" in said
    assert "/no/python: not found" in said
    assert "no such partition" in via(slurm, "typo", "--all-nodes").ends(2)
    until(lambda: not holds(slurm))


def test_with_no_flag_we_keep_off_a_jobs_gpus_and_its_gate_finds_no_fault(slurm):
    node, others = slurm.members["n3"], slurm.others
    idle_job = job(slurm, 600, "--partition=fleetbench", "--nodelist=n3", "--gpus=1")
    until(lambda: slurm.job(idle_job)["JobState"] == "RUNNING")
    slurm.misbehave("n3", "1:bf16=hold")
    run = node.start(["fleetbench", "run", *WORK, "--wait=0", "--timeout=1h"])
    others.reaches("n3", 1, "bf16")
    began = time.time()
    gated = job(slurm, 1, "--partition=gated", "--nodelist=n3", "--gpus=1")
    assert run.wait(120) == 1
    assert slurm.exit_code(gated) == 0
    rows = fleetbench.query("FROM results WHERE status = 'busy' ORDER BY device_id", slurm.store)
    assert [row["device_id"] for row in rows] == ["GPU-n3-0", "GPU-n3-0", "GPU-n3-1"]
    assert {row["reason"] for row in rows} == {"Slurm has given the GPU to another job"}
    assert {row["device_id"] for row in rows if row["temperature_c"]} == {"GPU-n3-0", "GPU-n3-1"}
    assert all(row["measured_at"].timestamp() < began + 30 for row in rows)
    slurm.says("scancel", idle_job)
    until(lambda: slurm.states()["n3"] == IDLE)
    assert [m for m in others.moments("n3") if m[1] == "0"] == []
