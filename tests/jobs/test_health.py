"""Hourly runs of `--op health` among ordinary ones, on a scripted cluster."""

import pytest

import fleetbench
from fleetbench.aggregator.render import coverage, run_summary
from fleetbench.cli import main
from fleetbench.schemas.result import Outcome, Status, Telemetry
from tests import standin
from tests.scripted import column

pytestmark = pytest.mark.slow

SOUND = Outcome(Status.OK, telemetry=Telemetry(remap_failed=False))
SICK = Outcome(Status.OK, telemetry=Telemetry(remap_failed=True, logged_events=()))


def read(cluster, outcomes, **keywords):
    cluster.outcomes = {
        f"GPU-n{number}-0": Outcome(each.status, telemetry=each.telemetry)
        for number, each in enumerate(outcomes, 1)
    }
    return cluster.submit(op="health", dtype=None, **keywords)


def test_a_reading_passes_or_fails_a_run_and_stands_in_for_no_test(cluster, hook):
    cluster.has(n1="A100", n2="A100")
    first = read(cluster, [SOUND, SOUND])
    assert first.ok
    assert [line.text.split() for line in coverage.table(first)][1:3] == [
        ["case", "read", "failed", "missing"],
        ["health", "2/2", "0", "0"],
    ]
    *_, last = run_summary.findings(first)
    assert last.text == f"Run {first.run_id}: 2 read. No findings."
    assert [note[:42] for note in first.notes] == ["The kernel's log cannot be read on n1, n2,"]
    assert fleetbench.coverage().nothing_measured == "the store holds only readings of health"

    cluster.outcomes = {"GPU-n1-0": Outcome(Status.BUSY, "in use")}
    tested = cluster.submit(stale="1d", webhook=hook.url)
    assert len(cluster.measured) == 2

    last = read(cluster, [SOUND, SICK], webhook=hook.url)
    assert [(row["node"], row["action"]) for row in last.device_findings] == [("n2", "replace")]
    assert not last.ok
    assert ["busy" in text for text in hook.texts] == [True, False]  # n1 has not recovered
    assert "could not be remapped" in hook.texts[-1]
    assert column("SELECT verdict FROM devices ORDER BY node") == ["incomplete", "fail"]
    assert fleetbench.coverage(run="latest").run_id == tested.run_id


def test_readings_survive_an_export_and_an_import(cluster, tmp_path, capfd):
    cluster.has(n1="A100")
    ports = {"ports": ("a/1", "b/1"), "port_gbps": (400, 0), "port_downs": (None, 2)}
    read(cluster, [Outcome(Status.OK, telemetry=Telemetry(hw_thermal_s=0.5, **ports))])
    main(["query", "FROM results", "--format", "csv"])
    (tmp_path / "export.csv").write_text(capfd.readouterr().out)
    fleetbench.import_results(tmp_path / "export.csv", store=tmp_path / "other")
    sql = "SELECT op, status, hw_thermal_s, COLUMNS('^port') FROM results"
    assert fleetbench.query(sql, tmp_path / "other") == fleetbench.query(sql)


def test_run_reads_a_gpu_that_it_finds_busy_as_it_does_with_the_operation(monkeypatch):
    for name, value in standin.environment("A100", faults="0:open=busy,0:health=sick").items():
        monkeypatch.setenv(name, value)
    report = fleetbench.run(op=["health", "alu"], wait=0)
    assert [row["action"] for row in report.device_findings] == ["replace"]
    rows = fleetbench.query("SELECT op, status, remap_failed FROM results ORDER BY op")
    assert [tuple(row.values()) for row in rows] == [("alu", "busy", True), ("health", "ok", True)]


def test_a_reading_keeps_the_labels_that_a_test_gave_the_node(cluster, tmp_path):
    cluster.has(n1="A100")
    (tmp_path / "fleet.csv").write_text("node,gpus,rack\nn1,1,r7\n")
    cluster.submit(expect=tmp_path / "fleet.csv")
    read(cluster, [SOUND], label="rack=r7")
    assert column("SELECT labels['rack'] FROM devices") == ["r7"]
