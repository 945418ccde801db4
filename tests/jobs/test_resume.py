import errno
import json
import os
from pathlib import Path

import pytest

import fleetbench
from fleetbench.aggregator.store import writer
from fleetbench.aggregator.store.files import Store
from fleetbench.schemas import ops
from tests.aggregator.made_up import files, gpu, outcome, record
from tests.scripted import Listener, column, troubles

TWO = {"dtype": ["bf16", "fp16"]}


@pytest.fixture
def store():
    return Path(os.environ["FLEETBENCH_STORE"])


def cut_off(cluster, after=1, **keywords):
    cluster.has(n1="A100,A100")
    cluster.dies_after = after
    return cluster.submit(**(TWO | keywords)).run_id


def test_only_pending_cases_run_again_and_no_fault_or_file_is_replaced(cluster, store):
    cluster.outcomes = {("GPU-n1-0", "bf16"): outcome("wrong", "a bit flipped")}
    heard = Listener()
    run_id = cut_off(cluster, tag="night", progress=heard)
    assert heard.messages[-1] == (
        "Cut off with 3 cases pending (the head died); "
        f"finish the run with `fleetbench submit --resume {run_id}`."
    )
    before = files(store)
    cluster.outcomes, cluster.dies_after = {}, 1
    cluster.submit(resume="night")
    assert cluster.measured == [("GPU-n1-0", "fp16")]
    assert before.items() < files(store).items()
    report = cluster.submit(resume="latest")
    assert cluster.measured == [("GPU-n1-1", "bf16"), ("GPU-n1-1", "fp16")]
    assert (report.run_id, troubles(report)) == (run_id, [("wrong", "GPU-n1-0")])
    assert fleetbench.query("SELECT tag, finished, expected, verified FROM runs") == [
        {"tag": "night", "finished": True, "expected": 4, "verified": 3}
    ]
    with pytest.raises(fleetbench.InputError, match="is finished"):
        cluster.submit(resume=run_id)


@pytest.mark.slow
def test_the_stored_settings_hold_though_their_files_are_gone(cluster, tmp_path):
    skus, expect = tmp_path / "skus.csv", tmp_path / "expect.csv"
    skus.write_text("sku,driver_name,bf16,fp16\nMine,NVIDIA A100-SXM4-80GB,200,200\n")
    expect.write_text("node,gpus,rack\nn1,2,r7\n")
    run_id = cut_off(cluster, skus=skus, expect=expect, wait=7, timeout=8, max_nodes=3)
    skus.unlink()
    expect.unlink()
    assert cluster.submit(resume=run_id, timeout=9).ok
    assert (cluster.options.wait_s, cluster.options.timeout_s) == (7, 9)
    assert cluster.options.max_nodes == 3
    assert column("SELECT DISTINCT (sku, pct_of_peak, labels['rack'])::TEXT FROM results") == [
        "(Mine, 50.0, r7)"
    ]


@pytest.mark.parametrize("suite", ["standard", "burn"])
def test_cases_come_back_from_json_as_they_were(suite):
    cases = (*fleetbench.cases(suite), *fleetbench.cases(dtype="int8", shape="1x2x3", alpha=2))
    stored = json.loads(json.dumps([ops.to_json(case) for case in cases]))
    assert [repr(ops.from_json(case)) for case in stored] == [repr(case) for case in cases]


@pytest.mark.slow
def test_a_device_that_has_gone_since_is_lost_and_a_new_one_is_left_alone(cluster):
    run_id = cut_off(cluster)
    cluster.has(n1="A100,,A100")
    assert troubles(cluster.submit(resume=run_id)) == [("lost", "GPU-n1-1")]
    assert cluster.measured == [("GPU-n1-0", "fp16")]


@pytest.mark.slow
def test_another_cluster_or_other_work_is_refused_and_the_run_stays_as_it_was(cluster, store):
    run_id = cut_off(cluster)
    before = files(store)
    cluster.has(other="A100")
    with pytest.raises(fleetbench.RunError, match="no node of run"):
        cluster.submit(resume=run_id)
    with pytest.raises(fleetbench.InputError, match="leave out --beta"):
        cluster.submit(resume=run_id, beta=0)
    assert files(store) == before


def test_a_run_that_is_under_way_is_refused(cluster):
    class Meddler(fleetbench.Progress):
        def planned(self, run_id, plan):
            with pytest.raises(fleetbench.RunError, match="still under way"):
                cluster.submit(resume=run_id)
            self.has_tried = True

    cluster.has(n1="A100")
    assert cluster.submit(progress=(meddler := Meddler())).ok
    assert meddler.has_tried


@pytest.mark.slow
def test_a_damaged_part_is_not_measured_over(cluster, store):
    run_id = cut_off(cluster)
    min(store.glob("runs/*/*-part.parquet")).write_bytes(b"PAR1")
    with pytest.raises(fleetbench.RunError, match=r"cannot be resumed.*000001-part"):
        cluster.submit(resume=run_id)


@pytest.mark.slow
def test_settings_with_no_seal_and_no_newer_key_still_serve(cluster, store):
    run_id = cut_off(cluster)
    path = store / "runs" / run_id / "settings.json"
    newer = ("seal", "skus", "nodes", "tuning", "max_nodes")
    path.write_text(
        json.dumps({k: v for k, v in json.loads(path.read_text()).items() if k not in newer})
    )
    assert cluster.submit(resume=run_id).ok


@pytest.mark.slow
def test_ctrl_c_gives_a_report_and_a_run_to_resume(cluster):
    cluster.death = KeyboardInterrupt()
    with pytest.raises(fleetbench.Interrupted) as caught:
        cut_off(cluster)
    assert cluster.submit(resume=caught.value.report.run_id).ok
    assert len(cluster.measured) == 3


@pytest.mark.parametrize(("full_at", "left"), [("-part", 4), ("results/", 0)])
@pytest.mark.slow
def test_a_full_disk_is_one_line_and_leaves_a_run_to_resume(cluster, monkeypatch, full_at, left):
    create = Store.create

    def full(_):
        raise OSError(errno.ENOSPC, "full")

    def filling(self, name, data):
        with monkeypatch.context() as patch:
            if full_at in name:
                patch.setattr(os, "fsync", full)
            create(self, name, data)

    monkeypatch.setattr(Store, "create", filling)
    with pytest.raises(fleetbench.RunError, match=r"^[^\n]*No space left[^\n]*submit --resume 2"):
        cut_off(cluster, after=None)
    monkeypatch.setattr(Store, "create", create)
    cluster.measured = []
    assert cluster.submit(resume="latest").ok
    assert (len(cluster.measured), column("SELECT finished FROM runs")) == (left, [True])


@pytest.mark.slow
@pytest.mark.parametrize("by_ctrl_c", [False, True])
def test_a_long_run_that_is_cut_off_is_gathered_and_resumed_from_there(
    cluster, store, monkeypatch, by_ctrl_c
):
    monkeypatch.setattr(writer, "_PARTS_PER_MERGE", 1)
    cluster.outcomes = {("GPU-n1-0", "bf16"): outcome("error")}
    if by_ctrl_c:
        cluster.death = KeyboardInterrupt()
        with pytest.raises(fleetbench.Interrupted) as caught:
            cut_off(cluster)
        run_id = caught.value.report.run_id
    else:
        run_id = cut_off(cluster)
    assert any(store.glob("runs/*/*-from-*.parquet"))
    assert troubles(cluster.submit(resume=run_id)) == [("error", "GPU-n1-0")]
    assert column("SELECT status FROM results") == ["error", "ok", "ok", "ok"]


def test_a_published_file_is_sorted_by_node_and_device(store):
    places = [("n2", 1), ("n1", 1), ("n2", 0), ("n1", 0)]
    answers = [(gpu(node=name, index=index), outcome("busy")) for name, index in places]
    record(store, *answers)
    assert column("SELECT device_id FROM results") == [f"GPU-{n}-{i}" for n, i in sorted(places)]
