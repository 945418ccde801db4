import dataclasses
import os
import shutil
import tempfile
import time
from pathlib import Path

import pytest

import fleetbench
from fleetbench.schemas.result import Telemetry
from tests import standin
from tests.aggregator.made_up import files, gpu, ok, outcome, record
from tests.scripted import Cluster, node


@pytest.fixture(autouse=True)
def _small_cards(monkeypatch):
    monkeypatch.setenv("STANDIN_MEMORY", str(2**17))
    monkeypatch.setenv("FLEETBENCH_NODE", "n1")


@pytest.fixture
def machine(monkeypatch):
    """One whose answers are written down, on cards of full size."""
    scripted = Cluster()
    scripted.is_joined = False
    scripted.has(n1=node("n1", "", standin.card("H100", 0, "n1", 80 * 2**30)))
    monkeypatch.setattr("fleetbench.jobs.gate.LocalExecutor", lambda *_: scripted)
    return scripted


def test_a_sound_machine_passes_and_leaves_no_store(cli, stand_in, monkeypatch):
    stand_in("L4,Navi4")
    monkeypatch.setenv("FLEETBENCH_STORE", "usual")
    assert cli("gate --expect 2") == (0, "", "Fit for a job: 2 GPUs passed.\n")
    assert list(Path.cwd().iterdir()) == []


@pytest.mark.slow
def test_each_fault_has_a_line(cli, stand_in):
    stand_in("L4,L4,L4", faults="0:fp16:fp32=wrong,2:open=busy")
    code, out, _ = cli("gate --expect 4")
    few, wrong, busy = out.splitlines()
    assert (code, few) == (1, "fail: n1: expected 4 GPUs, and found 3. Action: inspect.")
    assert wrong.startswith("fail: n1 0000:01:00.0 GPU-here-0: wrong result: exact pass")
    assert busy.startswith("fail: n1 0000:03:00.0 GPU-here-2: busy: the GPU is shared")


def test_with_no_gpu_it_fails_and_does_not_measure_the_cpu(cli, stand_in):
    stand_in("")
    assert cli("gate --store kept")[:2] == (1, "fail: n1: no GPU is visible. Action: inspect.\n")
    assert [row["kind"] for row in fleetbench.findings("kept").rows] == ["missing"]
    assert cli("gate --backend cpu").exit_code == 2


@pytest.mark.parametrize("fault", ["0:fp16:fp32=hang", "*:discover=hang"])
@pytest.mark.slow
def test_a_hung_gpu_does_not_hold_it(cli, stand_in, fault):
    stand_in("L4", faults=fault)
    started = time.monotonic()
    code, out, _ = cli("gate --deadline 6s --store kept")
    assert (code, "the run's deadline passed" in out) == (1, True)
    assert time.monotonic() - started < 50  # well before any other timeout
    assert fleetbench.query("SELECT DISTINCT status FROM results", "kept") == [
        {"status": "timeout"}
    ]


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (ok(300), "reference"),
        (dataclasses.replace(ok(700), telemetry=Telemetry(remap_failed=True)), "health"),
    ],
)
def test_it_judges_by_the_usual_rules_and_references(machine, answer, kind):
    machine.outcomes["GPU-n1-0"] = ok()
    machine.outcomes["GPU-n1-0", "fp16"] = ok(700)
    assert fleetbench.gate().ok
    machine.outcomes["GPU-n1-0", "fp16"] = answer
    fitness = fleetbench.gate()
    assert (fitness.ok, [fault["kind"] for fault in fitness.faults]) == (False, [kind])


@pytest.mark.parametrize(("cards", "code"), [("L4", 0), ("L4,L4", 1)])
def test_a_prolog_that_is_confined_to_its_jobs_gpu_ignores_the_mask(
    cli, stand_in, monkeypatch, cards, code
):
    stand_in(cards)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    monkeypatch.setenv("SLURM_JOB_GPUS", "3")
    assert cli("gate --expect 1").exit_code == code
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "3"


@pytest.fixture
def store(machine, tmp_path):
    """Of a fleet that has another node. The machine fails until its outcomes are changed."""
    record(tmp_path / "fleet", (gpu(node="n2"), ok(250)))
    machine.outcomes |= {"GPU-n1-0": ok(), ("GPU-n1-0", "fp16"): ok(300)}
    return tmp_path / "fleet"


@pytest.mark.slow
def test_it_heeds_the_stores_decisions_even_while_that_is_away_and_reads_no_result(store):
    failed = fleetbench.gate(store=store)
    assert [row["run_id"] for row in fleetbench.findings(store, node="n1").rows] == [failed.run_id]
    fleetbench.accept(node="n1", store=store)
    for file in store.glob("results/*/*/*"):
        file.write_text("torn")
    before = files(store)
    assert (fleetbench.gate(store=store).ok, files(store)) == (True, before)
    store.rename(store.with_name("unmounted"))
    fitness = fleetbench.gate(store=store)
    assert (fitness.ok, fitness.notes[0].startswith("Cannot use the store")) == (True, True)


@pytest.mark.slow
def test_the_evidence_waits_for_a_store_that_hangs(cli, store):
    os.mkfifo(stuck := store / "references.csv")  # opening it waits for a writer
    code, _, said = cli("gate --deadline 1s --store", store)
    assert (code, "The next gate here sends it" in said) == (1, True)
    stuck.unlink()
    assert cli("gate --send --store", store).exit_code == 0
    assert [row["action"] for row in fleetbench.query("FROM decisions", store)] == ["gate"]
    assert not fleetbench.findings(store, node="n1").ok


def test_the_evidence_outlasts_a_write_to_an_empty_mount_point(cli, store):
    store.rename(disk := store.with_name("disk"))
    assert not fleetbench.gate(store=store).ok
    shutil.rmtree(store)
    disk.rename(store)
    assert cli("gate --send --store", store).exit_code == 0
    assert not fleetbench.findings(store, node="n1").ok


@pytest.mark.skipif(os.geteuid(), reason="needs root")
def test_root_writes_as_the_stores_owner(machine):
    machine.outcomes["GPU-n1-0"] = outcome("wrong")
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, 65534, 65534)
        assert not fleetbench.gate(store=folder).ok
        assert {path.stat().st_uid for path in Path(folder).rglob("*")} == {65534}
