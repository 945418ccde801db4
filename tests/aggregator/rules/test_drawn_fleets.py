"""What must hold of the verdict on any history."""

import json
import os
import re
import shutil
from collections import Counter

import pytest

import fleetbench
from fleetbench.aggregator.database import Database
from fleetbench.aggregator.store.files import Store
from fleetbench.cli import main
from fleetbench.notify import alerts
from tests.aggregator.history import run_id
from tests.aggregator.rules.drawn_fleet import LAST_NIGHTS, NIGHTS, DrawnFleet

pytestmark = pytest.mark.slow

SEEDS = range(int(os.environ.get("DRAWN_FLEETS", 1)))


@pytest.fixture(scope="module", params=SEEDS)
def seed(request):
    return request.param


@pytest.fixture(scope="module")
def whole(seed, tmp_path_factory):
    return DrawnFleet(tmp_path_factory.mktemp("whole"), seed).live().store


@pytest.fixture(scope="module")
def pruned(whole, tmp_path_factory):
    store = shutil.copytree(whole, tmp_path_factory.mktemp("pruned") / "store")
    assert fleetbench.prune("5d", store).removed > 100
    return store


@pytest.fixture(scope="module")
def devices(pruned):
    return fleetbench.query("FROM devices WHERE state <> 'retired'", pruned)


@pytest.fixture(scope="module")
def failing(devices):
    found = {row["device_id"] for row in devices if row["verdict"] == "fail"}
    assert 5 < len(found) < len(devices) - 5
    return found


def failing_in(findings):
    return {row["device_id"] for row in findings if row["severity"] == "fail"}


def test_the_reports_agree_on_which_devices_fail(pruned, devices, failing):
    assert failing_in(fleetbench.findings(pruned).rows) == failing
    covered = fleetbench.coverage(pruned)
    assert failing_in(covered.device_findings) == failing
    listed = (f for f in covered.findings if f.status in ("wrong", "timeout", "error"))
    assert {device.device_id for finding in listed for device in finding.devices} <= failing
    on_node = Counter(row["node"] for row in devices if row["verdict"] == "fail")
    rows = fleetbench.nodes(pruned).rows
    assert {row["node"]: row["failing"] for row in rows if row["verdict"] == "fail"} == on_node
    assert sum(row["devices"] for row in rows) == len(devices)


def test_the_terminal_counts_each_device_once(pruned, devices, failing, capfd):
    assert main(["report", "findings", "--store", str(pruned)]) == 1
    (line,) = (text for text in capfd.readouterr().out.splitlines() if " verified." in text)
    counts = [int(number) for number in re.findall(r"\d+", line.partition(" verified.")[0])]
    assert (counts[0], sum(counts)) == (len(failing), len(devices))


def test_a_devices_exit_code_is_its_verdict(pruned, devices):
    for verdict, code in (("fail", 1), ("pass", 0)):
        name = next(row["device_id"] for row in devices if row["verdict"] == verdict)
        assert main(["report", "device", name, "--store", str(pruned)]) == code
    passing = ",".join(row["device_id"] for row in devices if row["verdict"] == "pass")
    assert main(["report", "findings", "--gpu", passing, "--store", str(pruned)]) == 0


def test_the_metrics_agree(pruned, devices, failing):
    text = fleetbench.prometheus(pruned)
    assert set(re.findall(r'_device_finding.*device_id="(.*?)".*severity="fail"', text)) == failing
    counts = re.findall(r'_device_verdicts\{verdict="(\w+)"\} (\d+)', text)
    assert +Counter({name: int(n) for name, n in counts}) == Counter(d["verdict"] for d in devices)


def test_the_page_agrees(pruned, devices, failing):
    text = fleetbench.html_report(pruned)
    data = json.loads(re.search(r'id="data"[^>]*>(.*?)</script>', text, re.DOTALL)[1])
    assert f"{len(failing)} GPUs need attention" in text
    columns, rows = data["tables"]["devices"].values()
    places = [columns.index(name) for name in ("id", "verdict", "action")]
    shown = [[data["values"][int(row[place], 16)] for place in places] for row in rows]
    assert sorted(shown) == sorted([d["device_id"], d["verdict"], d["action"]] for d in devices)


def test_the_alerts_agree(pruned, failing):
    report = fleetbench.coverage(pruned)
    with Database(Store(pruned)) as database:
        new = alerts.changes_since_last_post(report, Store(pruned), database).new
    alerted = {alert.subject for alert in new if alert.kind not in ("busy", "lost")}
    slowed_together = {row["device_id"] for row in report.device_findings if row["kind"] == "fleet"}
    gone = {row["device_id"] for row in report.device_findings if row["kind"] == "missing"}
    assert gone <= {alert.subject for alert in new}
    assert (alerted - {"H100"}) | gone | slowed_together & failing == failing


def test_the_sheet_agrees(pruned, failing):
    gpus = fleetbench.acceptance("lately", pruned).gpus
    on_sheet = {gpu["device_id"] for gpu in gpus}
    assert {gpu["device_id"] for gpu in gpus if gpu["verdict"] == "fail"} == failing & on_sheet


def test_compare_names_each_device_that_began_to_fail(pruned):
    before, after = run_id(LAST_NIGHTS[0] - 1), "lately"
    failed_before = failing_in(fleetbench.findings(pruned, run=before).rows)
    rows = fleetbench.findings(pruned, run=after).rows
    began = failing_in(row for row in rows if row["run_id"] > before) - failed_before
    compared = fleetbench.compare(before, after, pruned)
    assert began <= {row["device_id"] for row in compared.devices if row["is_regression"]}


def verdicts(store, condition="true"):
    with Database(Store(store)) as database:
        return (
            database.fetch("SELECT device_id, verdict, action FROM devices ORDER BY ALL"),
            database.fetch(
                f"""SELECT device_id, kind, case_id, severity, action, cause, since
                    FROM findings WHERE {condition} ORDER BY ALL"""
            ),
        )


def test_pruning_changes_no_verdict(whole, pruned):
    assert verdicts(pruned) == verdicts(whole)
    first_whole_run = run_id(LAST_NIGHTS[0] - 1)
    then = [fleetbench.findings(store, run=first_whole_run).rows for store in (whole, pruned)]
    assert failing_in(then[0]) == failing_in(then[1])


def test_a_run_for_each_node_changes_no_verdict(whole, seed, tmp_path):
    split = DrawnFleet(tmp_path, seed, has_a_run_for_each_node=True).live().store
    assert verdicts(split) == verdicts(whole)


def test_a_night_with_no_answer_turns_no_failure_into_a_pass(pruned, failing, seed, tmp_path):
    fleet = DrawnFleet(shutil.copytree(pruned, tmp_path / "store"), seed)
    for night in (NIGHTS[-1] + 1, NIGHTS[-1] + 2):
        fleet.add_a_night_with_no_answer(night)
        assert failing_in(fleetbench.findings(fleet.store).rows) >= failing
