"""Every report reads `findings`, so they agree."""

import shutil

import pytest

import fleetbench
from fleetbench.aggregator import steps
from fleetbench.cli import main
from tests.aggregator.history import History, day, run_id
from tests.aggregator.made_up import column
from tests.covering import repeats
from tests.scripted import cluster_fixture, hook_fixture  # noqa: F401

REPORTS = ["findings", "regressions", "nodes", "coverage", "device GPU-1x"]
RULE = """-- One row for each device on a driver that we have banned.
CREATE VIEW banned_drivers AS
SELECT
    'health' AS kind, 'fail' AS severity, 'configure' AS action, 'banned' AS cause_code,
    'driver ' || driver_version || ' is banned' AS cause, device_id, run_id, measured_at
FROM latest
WHERE driver_version = '1.0';
"""


def exit_codes(store):
    return {main(["report", *words.split(), "--store", str(store)]) for words in REPORTS}


@pytest.fixture
def past(tmp_path):
    return History(tmp_path / "store").add(range(8), range(76, 79))


@pytest.fixture
def new_rule(tmp_path, monkeypatch):
    (tmp_path / "rules").mkdir()
    for rule in steps.RULES.iterdir():
        shutil.copy(rule, tmp_path / "rules")
    (tmp_path / "rules" / "banned_drivers.sql").write_text(RULE)
    monkeypatch.setattr(steps, "RULES", tmp_path / "rules")
    forget_the_sql()
    yield
    forget_the_sql()


def forget_the_sql():
    steps.definitions.cache_clear()


def test_a_rule_is_one_sql_file_and_reaches_everything(new_rule, cluster, hook, tmp_path, capfd):
    cluster.has(n1="A100")
    page, metrics = tmp_path / "page.html", tmp_path / "metrics.prom"
    assert not cluster.submit(webhook=hook.url, html=page, prometheus=metrics).ok
    assert main(["report", "nodes"]) == 1
    assert "n1    fail              0/1  GPU-n1-0  driver 1.0 is banned" in capfd.readouterr().out
    assert "driver 1.0 is banned" in page.read_text()
    assert 'cause_code="banned",severity="fail",action="configure"} 1' in metrics.read_text()
    assert "health: driver 1.0 is banned (configure)" in hook.texts[0]
    fleetbench.accept("GPU-n1-0")
    assert fleetbench.findings().ok


@pytest.mark.slow
@pytest.mark.parametrize("status", ["wrong", *repeats("timeout", "error")])
def test_a_failure_fails_every_report_until_it_is_accepted(past, status):
    store = past.add(1, 79, status=status, case_id="one-off").save()
    assert exit_codes(store) == {1}
    fleetbench.accept("GPU-1x", store=store)
    assert exit_codes(store) == {0}
    assert {row["verdict"] for row in fleetbench.nodes(store).rows} == {"pass"}


def test_an_error_in_a_one_off_case_names_its_case_and_run(past, capfd):
    store = past.add(1, 77, status="error", reason="no room", case_id="one-off").save()
    assert main(["report", "regressions", "--store", str(store)]) == 1
    assert f"error: no room; in one-off, run {run_id(77)}" in " ".join(
        capfd.readouterr().out.split()
    )


@pytest.mark.parametrize(
    ("reason", "verdict"),
    [
        ("the node no longer lists this device; check its bus", "fail"),
        ("the node has left the cluster; start Ray there", "incomplete"),
    ],
)
@pytest.mark.slow
def test_a_gpu_that_vanishes_fails_and_a_node_that_leaves_is_incomplete(past, reason, verdict):
    store = past.add(1, 79, status="lost", reason=reason).save()
    assert exit_codes(store) == {1}
    assert column(store, "SELECT verdict FROM nodes WHERE node = 'n0'") == [verdict]


@pytest.mark.slow
def test_a_warning_changes_no_verdict(past):
    assert exit_codes(past.add(1, 79, xids=[63]).save()) == {0}


def test_a_run_keeps_the_verdict_that_it_ended_on(past):
    store = past.add(range(8), [79, 80]).add(1, 79, 80).save()
    verdicts = [fleetbench.coverage(store, run=run_id(night)).ok for night in (78, 79, 80)]
    assert verdicts == [True, False, True]


def test_accept_lists_what_it_clears_with_corruption_first(past, capfd):
    store = past.add(range(8), 79).add(1, 79, 80).add(2, 79, status="wrong").save()
    assert main(["accept", "--node", "n0", "--store", str(store)]) == 0
    lines = capfd.readouterr().err.splitlines()[1:-1]
    assert [line.split()[:2] for line in lines] == [
        ["corruption", "GPU-2x"],
        ["history", "GPU-1x"],
        ["peer", "GPU-1x"],
    ]


def test_the_morning_report_has_a_line_for_each_device_and_folds_what_many_share(tmp_path, capfd):
    past = History(tmp_path, noise=0).add(range(24), range(21), 690)
    past.add(range(12), 20, 660, driver_version="580").add(13, 20, 652, pci_bus_id="0000:18:00.0")
    store = past.add(22, 20, status="wrong").save()
    assert main(["report", "findings", "--store", str(store)]) == 1
    lines = [" ".join(line.split()) for line in capfd.readouterr().out.splitlines()]
    assert lines[1:5] == [
        "fail n5 - GPU-22x replace wrong result; in gemm-bf16",
        "fail 3 nodes - 12 x H100 configure driver: 580, was 570; 4.3% slow: 660.0 against its own "
        "690.0; limit 2.0%; 20 results; in gemm-bf16; on n0, n1, n2",
        "fail n3 0000:18:00.0 GPU-13x retest unexplained; 5.5% slow: 652.0 against its own 690.0; "
        "limit 2.0%; 20 results; in gemm-bf16",
        "",
    ]


def test_a_line_has_the_most_telling_clue_and_the_range_of_what_it_folds(tmp_path, capfd):
    card = {"sku": "H100-SXM", "m": 8192, "n": 8192, "k": 8192}
    past = History(tmp_path, noise=0).add(range(16), 79, 690, clock_mhz=1323.0, **card)
    past.add(15, 79, 550, clock_mhz=1052.0, **card)
    for gpu in range(4):
        past.add(gpu, 79, 690, clock_mhz=1323.0, pcie_replays=100 + gpu, **card)
    main(["report", "findings", "--store", str(past.save())])
    text = " ".join(capfd.readouterr().out.split())
    assert "low clock: 1,052 MHz, peers 1,323 MHz; 20.3% slow" in text
    assert "4 x H100-SXM inspect 100 to 103 PCIe replays a minute; on n0 GPU-0x, n0 GPU-1x" in text


def test_stale_devices_are_not_counted_as_verified(tmp_path, capfd):
    store = History(tmp_path).add(range(4), 62).add(range(4, 8), 79).save()
    assert main(["report", "findings", "--node", "n0", "--store", str(store)]) == 0
    assert capfd.readouterr().out.endswith("No findings, 4 devices stale; 0 verified.\n")


def test_a_sweep_across_midnight_loses_no_device(tmp_path):
    lines = ["measured_at,node,device_id,sku,dtype,m,n,k,tflops"]
    for gpu in range(24):
        time = day(1).timestamp() + 60 * (gpu - 8)
        lines.append(f"{time:.0f},n{gpu // 8},GPU-{gpu},H100-SXM,bf16,8192,8192,8192,690")
    (tmp_path / "sweep.csv").write_text("\n".join(lines))
    fleetbench.import_results(tmp_path / "sweep.csv")
    assert {row["state"] for row in fleetbench.query("FROM devices")} == {"present"}


def test_a_copy_of_a_file_and_a_loop_of_links_count_once_and_a_dangling_link_is_damage(past):
    results = past.save() / "results"
    shutil.copy(results / "0.parquet", results / "0 (copy).parquet")
    (results / "loop").symlink_to(results)
    (results / "up").symlink_to(results.parent)
    assert column(past.folder, "SELECT count(*) FROM results") == [24]
    (results / "gone.parquet").symlink_to(results / "nowhere")
    with pytest.warns(fleetbench.DamageWarning, match="gone.parquet"):
        assert not fleetbench.findings(past.folder).ok
