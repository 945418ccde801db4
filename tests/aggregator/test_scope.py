"""A scope narrows what a report shows, and never what its devices are judged against."""

import itertools
import json
import shlex
from datetime import timedelta

import pytest

import fleetbench
from fleetbench.cli import main
from tests.aggregator.history import History, day, run_id
from tests.covering import covering

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """GPU-5x of n1 was always behind its peers. GPU-9x of n2 went wrong last night."""
    past = History(tmp_path_factory.mktemp("past"))
    for device in range(16):
        where = {
            "pci_bus_id": f"0000:{device % 4 + 1}8:00.0",
            "sku": "L4" if device > 11 else "H100",
        }
        past.add(device, range(74, 78 if device > 11 else 80), 80 if device == 5 else 100, **where)
        if device == 9:
            past.add(9, 79, status="wrong", **where)
    return past.save()


@pytest.fixture
def cli(store, capfd):
    def run(line):
        return main([*shlex.split(line), "--store", str(store)]), *capfd.readouterr()

    return run


def found(store, **scope):
    return [(row["device_id"], row["kind"]) for row in fleetbench.findings(store, **scope).rows]


@pytest.mark.parametrize("scope", [{"gpu": "n1/1"}, {"node": "n[0-1]"}, {"run": run_id(78)}])
def test_one_device_is_still_held_against_all_its_peers(store, scope):
    (row,) = fleetbench.findings(store, **scope).rows
    assert (row["device_id"], row["kind"], row["samples"]) == ("GPU-5x", "peer", 11)


EXIT_CODES = {
    "--node n0,n3": 0,
    "--sku l4": 0,
    f"--run {run_id(76)} --node n2": 0,
    "--node n2": 1,
    "--gpu 1": 1,
}


def each_scope_and_each_reports_exit_codes(asked):
    report, scope = asked
    return {scope, (report, EXIT_CODES[scope])}


@pytest.mark.parametrize(
    "asked",
    covering(
        list(itertools.product(["findings", "regressions", "nodes", "coverage"], EXIT_CODES)),
        each_scope_and_each_reports_exit_codes,
    ),
    ids=" ".join,
)
def test_the_exit_code_is_that_of_the_scope(cli, asked):
    report, scope = asked
    assert cli(f"report {report} {scope}")[0] == EXIT_CODES[scope]


def test_coverage_counts_only_the_scope(store):
    for scope in ({}, {"run": "latest"}):
        (row,) = fleetbench.coverage(store, gpu="28:00.0", sku="H100", **scope).coverage
        assert (row["expected"], row["verified"]) == (3, 2)
    assert list(fleetbench.coverage(store, since=day(79)).skus) == ["H100"]


def test_a_node_never_passes_on_some_of_its_devices(store):
    (row,) = fleetbench.nodes(store, gpu="GPU-8x").rows
    assert (row["node"], row["verdict"], row["devices"]) == ("n2", "fail", 4)


def test_since_shows_the_new_findings_and_counts_the_rest(store):
    yesterday = (day(79) - timedelta(hours=1)).isoformat()
    assert found(store, since=yesterday) == found(store, since="3d") == [("GPU-9x", "corruption")]
    assert fleetbench.findings(store, since="3d").notes[0].startswith("Not shown: 1 finding from")
    assert len(fleetbench.device("n1/1", store, since=day(78)).history) == 2


def test_the_page_and_the_metrics_keep_to_the_scope(cli, tmp_path):
    for report in ("html", "metrics"):
        assert cli(f"report {report} --node n1 --out {tmp_path}/out")[0] == 1
        text = (tmp_path / "out").read_text()
        assert ("GPU-5x" in text, "GPU-9x" in text) == (True, False)


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("findings", "n2\nn1\n"),
        ("regressions", "n2\nn1\n"),
        ("coverage --node n2,n3", "n2\n"),
        ("nodes --verdict pass", "n0\nn3\n"),
        ("nodes --verdict incomplete", ""),
    ],
)
def test_names_are_bare_and_one_a_line(cli, line, names):
    assert cli(f"report {line} --format names")[1] == names


def test_names_serve_as_a_file_for_node(cli, tmp_path):
    (tmp_path / "bad").write_text(cli("report nodes --verdict fail --format names")[1])
    rows = json.loads(cli(f"report nodes --node @{tmp_path}/bad --format json")[1])
    assert [row["node"] for row in rows] == ["n1", "n2"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("findings --node n9", "--node 'n9' matches no node"),
        ("findings --since yesterday", "neither a duration, such as 7d, nor a date"),
        ("nodes --since 1h", "no such device has answered since"),
        ("nodes --verdict failed", "did you mean 'fail'"),
        ("coverage --run latest --format prometheus", "leave out --run"),
    ],
)
def test_a_bad_scope_is_refused(cli, line, message):
    code, _, err = cli(f"report {line}")
    assert (code, message in err) == (2, True)


def test_the_absent_members_of_a_hostlist_are_named(cli):
    assert "Not in the store: n4, n5." in cli("report nodes --node n[3-5]")[1]
