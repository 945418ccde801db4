import os
from pathlib import Path

import pytest

import fleetbench
from tests.aggregator.made_up import files, ok, outcome
from tests.scripted import Listener


@pytest.mark.slow
def test_only_overdue_gpus_are_tested_and_the_most_overdue_first(cluster):
    cluster.has(n1="A100", n2="A100", n3="A100", n4="A100")
    cluster.outcomes = {f"GPU-n{n}-0": ok(100.0, days) for n, days in ((1, 8), (2, 1), (3, 30))}
    cluster.outcomes["GPU-n4-0"] = outcome("busy")
    cluster.submit()
    cluster.outcomes = {}
    assert cluster.submit(stale="7d").ok
    assert [device for device, _ in cluster.measured] == ["GPU-n4-0", "GPU-n3-0", "GPU-n1-0"]
    store = Path(os.environ["FLEETBENCH_STORE"])
    before, heard = files(store), Listener()
    assert cluster.submit(stale="7d", progress=heard).ok
    assert heard.messages[-1] == "Nothing is overdue: 4 devices passed within 7d."
    assert files(store) == before


@pytest.mark.slow
def test_a_gpu_that_passed_only_some_of_the_cases_is_overdue(cluster):
    cluster.has(n1="A100,A100")
    cluster.outcomes = {("GPU-n1-0", "int8"): outcome("unsupported")}
    cluster.dies_after = 3
    cluster.submit(dtype=["bf16", "int8"], stale="7d")
    preview = cluster.submit(dtype=["bf16", "int8"], stale="7d", dry_run=True)
    assert [device["device_id"] for device in preview.devices] == ["GPU-n1-1"]


@pytest.mark.slow
def test_a_gpu_that_has_failed_since_it_passed_is_overdue_and_a_busy_one_is_not(cluster):
    cluster.has(n1="A100,A100")
    cluster.submit()
    cluster.outcomes = {"GPU-n1-0": outcome("busy"), "GPU-n1-1": outcome("timeout")}
    cluster.submit()
    preview = cluster.submit(stale="7d", dry_run=True)
    assert [device["device_id"] for device in preview.devices] == ["GPU-n1-1"]


def test_a_dry_run_counts_waves_of_nodes_and_writes_nothing(cluster, hook, tmp_path):
    cluster.has(**{f"n{number}": "A100,A100" for number in range(5)})
    notifier = {"html": tmp_path / "page.html", "webhook": hook.url}
    work = {"duration": "10m", "dry_run": True, "deadline": "20m", **notifier}
    at_once, by_twos = cluster.submit(**work), cluster.submit(max_nodes=2, **work)
    assert at_once.estimated_s == pytest.approx(600, rel=0.05)
    assert by_twos.estimated_s == pytest.approx(3 * at_once.estimated_s)
    assert (at_once.fits_deadline, by_twos.fits_deadline) == (True, False)
    assert (cluster.measured, hook.requests, list(tmp_path.iterdir())) == ([], [], [])


def test_a_misspelt_peer_label_is_refused_before_the_run(cluster):
    cluster.has(n1="A100")
    with pytest.raises(fleetbench.InputError, match="did you mean 'power_limit'"):
        cluster.submit(peer_by="powerlimit")
    assert cluster.measured == []


@pytest.mark.parametrize(
    "bad",
    [{"stale": "soon"}, {"deadline": 0}, {"max_nodes": 0}, {"max_nodes": "0%"}, {"expect": "."}],
)
def test_a_bad_value_is_refused(cluster, bad):
    with pytest.raises(fleetbench.InputError, match=next(iter(bad)).replace("_", "-")):
        cluster.submit(**bad)
