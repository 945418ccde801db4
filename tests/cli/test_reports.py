import csv
import io
import json
import shlex

import pytest

import fleetbench
from fleetbench.cli import main
from tests.aggregator.history import History, run_id
from tests.aggregator.link_fleet import LinkFleet, bad_gpu, save

UUID = "GPU-8b266249-36d9-478a-e9f2-704f9ae2ce5e"
ODD_NODE = "=1+1|<b>\x1b[2J'"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    past = History(tmp_path_factory.mktemp("past"), noise=0)
    for case_id in ("gemm-bf16", "gemm-fp16"):
        past.add(range(1, 8), range(70, 80), case_id=case_id)
        hot = {"case_id": case_id, "device_id": UUID, "serial": "1650", "node": ODD_NODE}
        past.add(0, range(70, 77), **hot)
        past.add(0, range(77, 80), 80, temperature_c=88.0, clock_mhz=1100.0, xids=[79], **hot)
    return past.add(5, 79, status="wrong", reason="1 element differs").save()


@pytest.fixture
def cli(store, capfd):
    def run(line):
        return main([*shlex.split(line), "--store", str(store)]), *capfd.readouterr()

    return run


def test_regressions_are_one_line_for_each_device_worst_first(cli):
    code, out, _ = cli("report regressions")
    _, wrong, hot, blank, *_ = out.splitlines()
    assert (code, blank) == (1, "")
    assert wrong.split()[1:3] == ["GPU-5x", "corruption"]
    assert hot.split()[1:5] == ["GPU-8b266249", "history+peer", "-20.0%", "2"]
    assert hot.endswith("running hot: 88 °C, was 60 °C")
    assert "2 devices to act on; 6 verified." in out


def test_programs_get_every_row_and_the_verdict_on_stderr(cli):
    code, out, err = cli("report regressions --format json")
    assert (code, len(json.loads(out))) == (1, 5)
    assert "2 devices to act on" in err


@pytest.mark.parametrize("report", ["coverage", "regressions"])
def test_metrics_keep_the_exit_code(cli, report):
    code, out, _ = cli(f"report {report} --format prometheus")
    assert (code, out[:17]) == (1, "# HELP fleetbench")


@pytest.mark.parametrize(
    "line",
    ["report regressions", "report nodes", "report device 1650", f"compare {run_id(70)} latest"],
)
@pytest.mark.slow
def test_a_nodes_name_stays_text(cli, line):
    code, table, _ = cli(line)
    assert code == 1
    assert "\x1b" not in table
    assert "\\x1b[2J" in table
    assert "=1+1\\|\\<b\\>" in cli(f"{line} --format markdown")[1]
    nodes = {row["node"] for row in csv.DictReader(io.StringIO(cli(f"{line} --format csv")[1]))}
    assert "'=1+1|<b>\\x1b[2J'" in nodes


def test_a_devices_report_holds_the_evidence_and_a_command_that_works(cli, stand_in, tmp_path):
    _, out, _ = cli("report device 8B266249")
    words = " ".join(out.split())
    assert f"Id {UUID} SKU H100 Serial 1650" in words
    assert "Xids 79" in words
    assert "gemm-bf16 is 20.0% slow (TFLOP/s: 80.00 against its own 100.0; limit 2.0%;" in words
    assert "ok 80.00 100.0 -20.0% 1100 88" in words
    assert "library has not run on it" in words

    stand_in("A100,L4")
    fleetbench.run(dtype="fp16:fp32", shape="64x32x48", beta=1.0, store=tmp_path)
    found = fleetbench.device("GPU-here-1", tmp_path)
    assert main([*shlex.split(found.command)[1:], "--store", str(tmp_path), "--tag", "again"]) == 0
    again = fleetbench.query("SELECT device_id, case_id FROM results WHERE tag = 'again'", tmp_path)
    assert again == [{"device_id": "GPU-here-1", "case_id": found.worst[0]}] * 2


def test_a_run_ends_on_the_open_regressions_of_its_own_devices(stand_in, tmp_path, capfd):
    stand_in("A100,L4")
    past = History(tmp_path).add(0, 0, device_id="GPU-here-0", node="here", status="wrong").save()
    command = ["run", "--dtype", "bf16", "--shape", "64x64x64", "--store", str(past), "--gpu"]
    assert main([*command, "GPU-here-1"]) == 0
    assert main([*command, "GPU-here-0"]) == 1
    assert "GPU-here-0: wrong result" in capfd.readouterr().out


def test_a_decision_says_how_to_take_it_back(tmp_path, capfd, monkeypatch):
    monkeypatch.setenv("FLEETBENCH_STORE", str(History(tmp_path).add(range(2), 0).save()))
    assert main(["retire", "--node", "n0", "--reason", "sold"]) == 0
    said = capfd.readouterr().err
    assert said.startswith("Retired 2 devices.")
    assert main(said.partition("fleetbench ")[2].split()) == 0
    assert {row["state"] for row in fleetbench.query("FROM devices")} == {"present"}


def test_the_command_for_a_failed_burn_burns_as_long_and_a_hint_can_be_pasted(tmp_path, capfd):
    burn = {"case_id": "gemm-bf16-64x64x32-tn-burn90", "device_id": "card 7", "status": "wrong"}
    store = History(tmp_path).add(0, 79, **burn).save()
    assert "--duration 90s" in fleetbench.device("card 7", store).command
    main(["report", "findings", "--store", str(store)])
    hint = capfd.readouterr().out.splitlines()[-1].partition(": ")[2]
    assert shlex.split(hint) == ["fleetbench", "report", "device", "card 7"]


def test_report_links_gives_cells_or_names_and_exits_1_for_a_bad_link(capfd, tmp_path):
    store = save(tmp_path, LinkFleet("n", nodes=2, gpus=4).copies(bad_gpu(1, 2)))
    command = ["report", "links", "--store", str(store), "--format"]
    assert main([*command, "json"]) == 1
    out, err = capfd.readouterr()
    assert sum(row["fault"] == "slow" for row in json.loads(out)) == 6
    assert err == "24 cells, 6 bad (*). 1 device to act on.\n"
    assert (main([*command, "names"]), capfd.readouterr().out) == (1, "n-1\n")
