"""Whole runs of the suite `links`, on a scripted cluster."""

import pytest

import fleetbench
from tests import scripted_links
from tests.link_scenes import SCENES, SPLIT, named
from tests.scripted import Listener, column
from tests.scripted_links import cluster_fixture  # noqa: F401

pytestmark = pytest.mark.slow

# Each scene has a SKU of its own, and so is paired and judged alone.
FLEETS = {name: (8, 8, scene.faults) for name, scene in SCENES.items()} | {
    "split": (8, 8, SPLIT),
    "odd": (5, 2, {4: {"slow": True}}),
    "single": (3, 1, {}),
    "staged": (2, 4, {0: {"no_peer_access": True}, 1: {"no_peer_access": True}}),
    "lone": (1, 2, {}),
}


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    """For each fleet, its findings and its results."""
    store = tmp_path_factory.mktemp("scenes")
    with pytest.MonkeyPatch.context() as patch:
        cluster, nodes = scripted_links.install(patch), {}
        for name, (count, gpus, faults) in FLEETS.items():
            nodes |= {f"{name}{n}": ",".join([f"Card {name}"] * gpus) for n in range(count)}
            cluster.faults |= {f"{name}{n}": each for n, each in faults.items()}
        cluster.has(**nodes)
        cluster.submit(store=store)
    results = "SELECT node, partner_node, op, link_round, status, reason_code FROM results"
    tables = [fleetbench.query(sql, store) for sql in ("FROM findings", results)]
    return {
        name: [[row for row in table if row["node"][:-1] == name] for table in tables]
        for name in FLEETS
    }


@pytest.mark.parametrize("name", SCENES)
def test_each_fault_is_named_and_nothing_else_is(judged, name):
    findings, _ = judged[name]
    assert named(findings, name) == SCENES[name].named
    assert all(row["severity"] == "fail" for row in findings)
    assert name == "dies" or all(row["action"] == "inspect" for row in findings)


def test_a_sound_fleet_takes_two_rounds_and_a_bad_node_no_more(judged):
    for name in ("sound", "sockets", "hangs"):
        assert {row["link_round"] for row in judged[name][1]} == {1, 2}


def test_a_second_try_leaves_the_first_standing(judged):
    wrong = [row for row in judged["flipped-bit"][1] if row["status"] == "wrong"]
    assert sorted(row["link_round"] for row in wrong) == [1, 2]


def test_a_split_fleet_gets_a_finding_that_drains_nothing(judged):
    findings, _ = judged["split"]
    assert {(row["cause_code"], row["action"]) for row in findings} == {("network", "configure")}


def test_the_last_of_an_odd_count_gets_a_second_partner_before_it_is_blamed(judged):
    findings, results = judged["odd"]
    assert named(findings, "odd") == {("node", 4, 0), ("node", 4, 1)}
    assert len({row["partner_node"] for row in results if row["node"] == "odd4"} - {None}) == 2


@pytest.mark.parametrize(
    ("name", "unsupported"),
    [("single", {"peer-copy", "all-reduce"}), ("staged", set()), ("lone", {"all-to-all"})],
)
def test_one_gpu_no_peer_access_and_a_lone_sku_are_no_faults(judged, name, unsupported):
    findings, results = judged[name]
    assert findings == []
    assert {row["op"] for row in results if row["status"] != "ok"} == unsupported
    assert {row["reason_code"] for row in results} <= {None, "no_partner"}


def four_nodes(cluster, **faults):
    cluster.has(**{f"n{number}": "H100,H100" for number in range(1, 5)})
    cluster.faults = faults


def test_a_resumed_run_keeps_its_partners_and_goes_on_to_the_further_rounds(cluster):
    four_nodes(cluster, n1={"flips": [0, 1]})
    cluster.steps_left = 14
    assert not cluster.submit().ok
    planned = "SELECT (device_id, case_id, partner_ids)::TEXT FROM results ORDER BY ALL"
    before = column(planned)
    cluster.submit(resume="latest")
    added = set(column(planned)) - set(before)
    assert [("GPU-n1-0" in row, "shift1-round2" in row) for row in added] == [(True, True)]
    assert column("SELECT status FROM results WHERE status <> 'ok'") == ["wrong", "wrong"]


def test_a_suspect_is_tried_with_its_neighbours_and_a_pass_ends_its_finding(cluster):
    four_nodes(cluster, n2={"slow_nic": 1})
    assert not cluster.submit().ok
    cluster.faults, heard = {}, Listener()
    report = cluster.submit(suspects=True, progress=heard)
    pairs = f"""SELECT DISTINCT concat_ws(' ', op, node, partner_node) FROM results
        WHERE run_id = '{report.run_id}' AND node < partner_node OR run_id = '{report.run_id}'
        AND partner_node IS NULL ORDER BY ALL"""
    assert column(pairs) == ["all-to-all n1 n2", "all-to-all n2 n3"]
    assert "Taking part as their partners in link cases: 5 GPUs." in heard.messages
    assert report.ok


def test_stale_leaves_out_what_has_passed_and_a_busy_node_costs_only_its_own_rows(cluster):
    four_nodes(cluster, n4={"busy": True})
    cluster.submit()
    codes = (
        "SELECT DISTINCT node || ' ' || reason_code FROM results WHERE status <> 'ok' ORDER BY 1"
    )
    assert column(codes) == ["n1 partner_busy", "n3 partner_busy", "n4 in_use"]
    cluster.faults = {}
    run_id = cluster.submit(stale="1d").run_id
    nodes = f"""SELECT DISTINCT concat_ws(' ', node, partner_node) FROM results
        WHERE run_id = '{run_id}' ORDER BY 1"""
    assert column(nodes) == ["n1 n4", "n3 n4", "n4", "n4 n1", "n4 n3"]


def test_a_dry_run_plans_32_nodes_of_8_within_five_minutes(cluster):
    cluster.has(**{f"n{number}": ",".join(["H100"] * 8) for number in range(32)})
    preview = cluster.submit(dry_run=True)
    assert 60 < preview.estimated_s < 300
    assert {len(device["cases"]) for device in preview.devices} == {7 + 1 + 2 + 2}
