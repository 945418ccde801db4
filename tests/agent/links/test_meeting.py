"""Link cases in real processes on stand-in cards, without Ray."""

import json

import pytest

from fleetbench.agent.executor import Options
from fleetbench.agent.links.local import LocalSide, measure_links
from fleetbench.agent.links.pairing import with_partners
from fleetbench.agent.local import LocalExecutor
from fleetbench.agent.planning import plan
from fleetbench.agent.result_tracker import track_results
from fleetbench.agent.selection import Selection
from fleetbench.schemas.result import Route
from fleetbench.schemas.skus import Catalogue
from fleetbench.schemas.suite import cases
from tests import standin, standin_links
from tests.processes import processes_with
from tests.scripted import node
from tests.scripted_links import LinkCluster


def planned(nodes, op):
    unplaced = plan(nodes, cases(op=op, message_size="64KiB"), Catalogue(), Selection())
    return with_partners(unplaced, unplaced, is_named=True)


def by_row(batches, planned):
    """By GPU and case, such as ("a-0", "shift1"), once it is seen that each has one result."""
    results = [result for batch in batches for result in batch]
    assert len(results) == sum(len(target.cases) for target in planned)
    return {(t.device_id[4:], case.id.split("KiB-")[-1]): each for t, case, each in results}


def codes(found):
    return {key: str(each.reason_code) for key, each in found.items() if each.reason_code}


@pytest.fixture
def measure(tmp_path, monkeypatch):
    """Runs operations on nodes `a`, and `b` if it has faults listed."""
    monkeypatch.setenv("STANDIN_FABRIC", str(tmp_path))
    monkeypatch.setattr("fleetbench.agent.links.meeting._LEAST_WAIT_S", 0)

    def run(op, gpus, timeout_s=60, opening="", **faults):
        (tmp_path / "faults.json").write_text(json.dumps(faults))
        cards, options = ",".join(["H100"] * gpus), Options(wait_s=0, timeout_s=timeout_s)
        work = planned([node(name, cards) for name in {"a": {}, **faults}], op)

        def side_of(part):
            return LocalSide(part, options, standin.environment(cards, part.node.name, opening))

        found = by_row(track_results(work, lambda w: measure_links(w, options, side_of)), work)
        assert processes_with("STANDIN_FABRIC", str(tmp_path)) == []
        return found

    return run


def test_run_measures_a_nodes_own_cases_beside_its_devices(stand_in, monkeypatch, tmp_path):
    stand_in("H100,H100,H100", "a")
    monkeypatch.setenv("NCCL_P2P_LEVEL", "NVL")
    monkeypatch.setenv("NCCL_DEBUG_FILE", str(tmp_path / "nccl.%p.log"))
    own = cases(dtype="bf16", shape="48x40x32") + cases(op=["peer-copy", "all-reduce"])
    unplaced = plan([node("a", "H100,H100,H100")], own, Catalogue(), Selection())
    work = with_partners(unplaced, unplaced, is_named=False)
    with LocalExecutor() as executor:
        results = [result for batch in executor.execute(work, Options()) for result in batch]
    assert [each.status for *_, each in results] == ["ok"] * 12
    *_, copy, _, _, total = (each for *_, each in results)
    assert copy.sustained == pytest.approx(standin_links.COPY, rel=0.01)
    assert copy.route == Route("nvlink", "NVSwitch")
    assert total.sustained == pytest.approx(standin_links.ALL_REDUCE, rel=0.01)
    assert total.route == Route("nvlink", "P2P", link_settings="NCCL_P2P_LEVEL=NVL")
    assert total.code.library_version == "nccl 2.28.9"
    assert "via P2P" in next(tmp_path.glob("nccl.*.log")).read_text()


def test_a_flipped_bit_and_a_hang_each_cost_only_their_own_path(measure):
    found = measure("peer-copy", 3, timeout_s=3, a={"flips": [0, 2], "stuck": [1, 2]})
    assert codes(found) == {("a-0", "shift2"): "mismatch", ("a-1", "shift1"): "hang"}
    wrong = found["a-0", "shift2"]
    assert "6 words arrived wrong, in bits 0x00000004; first in launch 0 at 0x8000" in wrong.reason
    assert found["a-1", "shift1"].route.link_kind == "nvlink"


def test_without_peer_access_data_goes_through_the_host(measure):
    found = measure(["peer-copy", "all-reduce"], 2, a={"no_peer_access": True})
    assert {(each.status, each.route.link_kind) for each in found.values()} == {("ok", "host")}


def test_a_gpu_that_cannot_be_opened_leaves_the_other_paths_to_run(measure):
    found = measure("peer-copy", 3, opening="1:open=error")
    assert codes(found) == {
        ("a-1", "shift1"): "crash",
        ("a-1", "shift2"): "crash",
        ("a-0", "shift1"): "partner_failed",
        ("a-2", "shift2"): "partner_failed",
    }


def test_one_busy_gpu_keeps_all_traffic_off_its_node(measure):
    assert {each.status for each in measure("peer-copy", 3, opening="2:open=busy").values()} == {
        "busy"
    }


def test_each_rank_stores_its_own_way_and_wrong_data_names_its_sender(measure):
    found = measure("all-to-all", 2, a={"garbles": 1}, b={"sockets": True})
    assert codes(found) == {("a-1", "gpus2"): "mismatch", ("a-1", "gpus4"): "mismatch"}
    assert ", from GPU-b-1: " in found["a-1", "gpus2"].reason
    assert found["a-1", "gpus2"].route == Route("infiniband", "NET/IB", True, "mlx5_1")
    assert found["b-0", "gpus4"].route == Route("socket", "NET/Socket", False, "eth0")
    assert found["b-0", "gpus4"].sustained == pytest.approx(standin_links.ALL_NICS / 20, rel=0.01)


@pytest.mark.parametrize(
    ("faults", "own", "partners"),
    [
        ({"stops": "crash"}, "crash", "partner_failed"),
        ({"stops": "hang"}, "hang", "hang"),
        ({"stops": "error"}, "link_error", "link_error"),
        ({"no_library": True}, "no_library", "no_partner"),
    ],
)
def test_a_member_that_fails_gives_rows_to_all(measure, faults, own, partners):
    found = measure("all-to-all", 1, timeout_s=3 if own == "hang" else 60, b=faults)
    assert codes(found) == {("a-0", "gpus2"): partners, ("b-0", "gpus2"): own}
    assert own == "no_library" or found["a-0", "gpus2"].route.link_kind == "infiniband"


def test_a_node_that_slurm_gives_to_a_job_stops_at_once(measure, monkeypatch, tmp_path):
    def why_taken(watch, device):
        has_begun = (tmp_path / standin_links.STOPPED).exists()
        return "a job has it" if has_begun and device.uuid == "GPU-a-0" else None

    monkeypatch.setattr("fleetbench.agent.slurm_gpus.SlurmWatch.why_taken", why_taken)
    found = measure("all-to-all", 1, timeout_s=3600, b={"stops": "hang"})
    assert codes(found) == {("a-0", "gpus2"): "in_use", ("b-0", "gpus2"): "partner_busy"}


def scripted(nodes, gpus, faults, **options):
    cluster = LinkCluster()
    cluster.faults = faults
    work = planned([node(f"n{n}", "H100," * gpus) for n in range(nodes)], "all-to-all")
    return cluster, by_row(cluster.execute(work, Options(**options)), work)


def test_a_pair_that_hangs_twice_in_a_row_is_not_tried_further():
    _, found = scripted(2, 4, {"n1": {"stops": "hang"}})
    own = [codes(found)[f"n0-{gpu}", "gpus2"] for gpu in range(4)]
    assert own == ["hang", "hang", "not_tried", "not_tried"]


@pytest.mark.parametrize(("allowed", "most"), [(1, 2), (3, 2), (4, 4), (32, 8)])
def test_pairs_keep_to_the_pace_and_no_node_is_in_two_at_once(allowed, most):
    cluster, found = scripted(8, 2, {}, max_link_nodes=allowed)
    assert (cluster.most_held, codes(found)) == (most, {})
