"""What becomes of a finding on links: in reports, after `accept`, a swap or `prune`."""

import pytest

import fleetbench
from fleetbench.aggregator.render.links import report
from tests.aggregator.history import day, run_id
from tests.aggregator.link_fleet import (
    HANG,
    WRONG,
    LinkFleet,
    bad_gpu,
    bad_nodes,
    save,
    slow,
    split,
)

pytestmark = pytest.mark.slow


def named(store):
    rows = fleetbench.findings(store).rows
    return {(row["device_id"], row["cause_code"], row["action"]) for row in rows}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Sound on one night. On the next, a GPU of n-1 is slow and n-3 hangs with every partner."""
    fleet = LinkFleet("n", nodes=5, gpus=4).on(78).copies().pairs()
    fleet.on(79).compute().copies(bad_gpu(1, 2)).pairs(bad_nodes(3, columns=HANG), [(0, 4)])
    return save(tmp_path_factory.mktemp("links"), fleet)


FAILING = {"n-1/2", "n-3/0", "n-3/1", "n-3/2", "n-3/3"}


def test_the_report_marks_the_bad_cells_of_a_node_and_of_the_pairs(store, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    links = fleetbench.links(store)
    assert (links.ok, {row["device_id"] for row in links.findings}) == (False, FAILING)
    lines = [" ".join(line.text.split()) for line in report(links)]
    assert lines[0] == "peer-copy, 256 MiB, n: 60 paths, 6 bad, 183 to 370 GB/s"
    assert lines[1] == "n-1, nvlink, from row to column"
    marks = [[cell.endswith("*") for cell in line.split()[2:]] for line in lines[3:7]]
    assert marks == [[(row == 2) != (column == 2) for column in range(4)] for row in range(4)]
    assert "--node shows the matrix of n-0, n-2, n-3, n-4." in lines
    assert "3 n-3 . . hang* . hang*" in lines
    assert lines[-1] == "85 cells, 16 bad (*). 5 devices to act on."


def test_the_report_keeps_to_a_node_and_to_an_earlier_run(store):
    links = fleetbench.links(store, node="n-3", run=run_id(78))
    assert links.ok
    assert {tuple(row["nodes"]) for row in links.rows} == {("n-3",), ("n-2", "n-3"), ("n-3", "n-4")}


def test_compare_names_the_culprits_and_not_their_partners(store):
    compared = fleetbench.compare(run_id(78), run_id(79), store)
    worse = {(row["device_id"], row["verdict"]) for row in compared.devices if row["is_regression"]}
    assert worse == {(device_id, "finding") for device_id in FAILING}


def test_acceptance_fails_the_culprits_alone_and_shows_each_limit(store):
    sheet = fleetbench.acceptance(run_id(79), store)
    verdicts = {row["device_id"]: row["verdict"] for row in sheet.gpus if row["verdict"] != "pass"}
    assert verdicts == dict.fromkeys(FAILING, "fail")
    copies = (row for row in sheet.rates if row["case_id"].startswith("peer-copy"))
    assert {(round(row["limit"]), row["limit_from"]) for row in copies} == {(326, "like paths")}


def test_a_gpus_evidence_says_how_to_try_its_links_again(store):
    command = fleetbench.device("n-3/0", store).command
    assert command.startswith("fleetbench submit --suite links --node n-3,n-")


def test_the_metrics_have_the_finding(store):
    labels = 'kind="link",sku="n",node="n-1",device_id="n-1/2",cause_code="gpu",severity="fail"'
    assert f"fleetbench_device_finding{{{labels}" in fleetbench.prometheus(store)


def test_accept_clears_what_was_seen_and_a_further_fault_is_new(tmp_path):
    same, worse, wrong, nic = fleets = [LinkFleet(name, 4, 4).on(78) for name in "swxn"]
    for fleet in (same, worse):
        fleet.copies(bad_gpu(1, 2)).reduces(lambda node: slow() if node == 1 else {})
    wrong.copies(bad_gpu(1, 2, WRONG))
    nic.pairs(bad_nodes(1, rail=2))
    fleetbench.accept(
        [f"{name}-1/2" for name in "swxn"], store=save(tmp_path, *fleets), reason="seen"
    )
    assert named(tmp_path) == set()

    same.on(79).copies(bad_gpu(1, 2)).reduces(lambda node: slow() if node == 1 else {})
    worse.on(79).copies(bad_gpu(1, 2, slow(0.3)))
    wrong.on(79).copies(bad_gpu(1, 2, WRONG))
    nic.on(79).pairs(bad_nodes(1, rail=2))
    assert named(save(tmp_path, *fleets)) == {(f"{name}-1/2", "gpu", "inspect") for name in "wx"}


def test_swapping_one_end_of_a_link_that_gave_wrong_data_clears_the_other(tmp_path):
    fleet = LinkFleet("n", 3, 4).on(78)
    fleet.copies(lambda *path: WRONG if path[:3] == (1, 0, 3) else {}, rounds=(1, 2))
    first_new = len(fleet.rows)
    for row in fleet.on(79).compute().rows[first_new:]:
        row["device_id"] = row["device_id"].replace("n-1/3", "spare")
    assert named(save(tmp_path, fleet)) == set()


def test_prune_changes_no_finding(tmp_path):
    fleet = LinkFleet("n", 6, 2)
    for night in range(60, 76):
        network = {62: bad_nodes(4), 70: split(0, 1, 2)}.get(night)
        fleet.on(night).copies(lambda *_, at=night: slow(1.2 if at == 65 else 1.1), nodes=[0])
        if night <= 70:
            fleet.pairs(network or (lambda *_: {}))
    fleet.on(79).copies(nodes=[0])
    before = fleetbench.findings(save(tmp_path, fleet)).rows
    assert {row["cause_code"] for row in before} == {"link", "network"}
    assert fleetbench.prune(day(78), tmp_path).removed > 0
    assert fleetbench.findings(tmp_path).rows == before
