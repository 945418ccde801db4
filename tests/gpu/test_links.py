"""Link cases on real cards. `make test-links` runs these with the ones that need several."""

import os

import pytest

import fleetbench
from fleetbench.agent.cluster import ClusterExecutor
from fleetbench.agent.executor import Options
from fleetbench.agent.links.pairing import with_partners
from fleetbench.agent.planning import plan
from fleetbench.agent.selection import Selection
from fleetbench.agent.slurm_gpus import MEASURING
from fleetbench.schemas.skus import Catalogue
from tests.agent.cluster.fleet import Fleet
from tests.agent.harness import eventually
from tests.gpu import linked_card
from tests.gpu.card import BACKEND, CARD, IS_AMD, ON_CARD
from tests.processes import live, named, processes_with

pytestmark = [ON_CARD, pytest.mark.slow]
IS_ASKED_FOR = "TEST_LINKS" in os.environ
ON_SEVERAL = pytest.mark.skipif(not IS_ASKED_FOR, reason="`make test-links` runs it, on all cards")
SIZE, TIMEOUT_S = "64MiB", 10
# NCCL takes processes for those of different machines if their ids differ.
ON_LOOPBACK = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1", "NCCL_RAS_ENABLE": "0"}


@pytest.fixture(scope="module")
def fault_file(tmp_path_factory):
    return tmp_path_factory.mktemp("links") / "fault"


@pytest.fixture(autouse=True)
def plant(fault_file):
    """Each test starts with no fault, and must leave no process that has a GPU open."""
    fault_file.write_text("")
    yield fault_file.write_text
    eventually(
        lambda: not live(named(MEASURING), processes_with("LINKED_FAULT", str(fault_file))), 5
    )


@pytest.fixture(scope="module")
def address(fault_file):
    """Of a Ray whose nodes `a` and `b` have one GPU each and `twins` two, all on the one card."""
    if IS_AMD:
        pytest.skip("HIP gives a process one context on a card")
    fleet = Fleet()
    try:
        for name, shares in (("a", 1), ("b", 1), ("twins", 2)):
            own = linked_card.environment("cuda", fault_file, shares) | ON_LOOPBACK
            fleet.ask("add", name, counted=shares, NCCL_HOSTID=name, **own)
        with pytest.MonkeyPatch.context() as patch:
            for name, value in fleet.environment.items():
                patch.setenv(name, value)
            yield fleet.address
    finally:
        fleet.close()


def first_rows(op):
    sql = f"FROM results WHERE link_round = 1 AND op = '{op}' ORDER BY device_id"
    rows = fleetbench.query(sql)
    if not IS_ASKED_FOR and any(row["reason_code"] == "no_library" for row in rows):
        pytest.skip("NCCL is not installed")
    return rows


def all_to_all(address):
    report = fleetbench.submit(
        address=address, node="a,b", op="all-to-all", message_size=SIZE, timeout=TIMEOUT_S, wait=0
    )
    return report, first_rows("all-to-all")


def assert_planted(reason):
    assert reason.startswith("1 word arrived wrong")
    assert f"first in launch 2 at {linked_card.PLANTED_AT:#x}" in reason


def test_nccl_between_two_nodes_is_verified_and_its_way_is_stored(address):
    report, rows = all_to_all(address)
    assert [(row["status"], row["reason"]) for row in rows] == [("ok", None)] * 2
    assert report.ok
    for row, partner in zip(rows, "ba", strict=True):
        way = [row[name] for name in ("link_kind", "transport", "gpu_direct", "nic")]
        assert way == ["socket", "NET/Socket", False, "lo"]
        assert (row["partner_node"], row["partner_ids"]) == (partner, [f"GPU-{partner}-0"])
        assert "NCCL_IB_DISABLE=1" in row["link_settings"]
        assert row["gb_per_s"] > 0
        assert row["library_version"].startswith("nccl 2.")


def test_one_wrong_word_in_an_all_to_all_is_caught(address, plant):
    plant("GPU-b-0 wrong")
    report, (sound, wrong) = all_to_all(address)
    assert (sound["status"], wrong["status"], report.ok) == ("ok", "wrong", False)
    assert_planted(wrong["reason"])
    assert "from GPU-a-0" in wrong["reason"]


@pytest.mark.parametrize(
    ("signal", "codes"),
    [
        ("SIGKILL", ["partner_busy", "in_use"]),
        ("SIGBUS", ["partner_failed", "crash"]),
        ("SIGSTOP", ["hang", "hang"]),
    ],
)
def test_a_partner_that_is_killed_or_stopped_gives_rows_in_time(address, plant, signal, codes):
    plant(f"GPU-b-0 {signal}")
    _, rows = all_to_all(address)
    assert [row["reason_code"] for row in rows] == codes
    (run,) = fleetbench.query("SELECT epoch(start_in(min(run_id))) AS at FROM results")
    assert rows[0]["measured_at"].timestamp() - run["at"] < TIMEOUT_S + 30


@pytest.mark.parametrize("fault", ["", "GPU-b-0 wrong"])
def test_nccls_all_reduce_is_exact_and_one_wrong_word_in_it_is_caught(address, plant, fault):
    plant(fault)
    with ClusterExecutor(address) as executor:
        case = linked_card.AllReduceAcross(link_bytes=2**26)
        chosen = plan(executor.inventory(), [case], Catalogue(), Selection(nodes=("a", "b")))
        batches = executor.execute(with_partners(chosen, chosen, True), Options())
        found = {target.node.name: each for batch in batches for target, _, each in batch}
    if not IS_ASKED_FOR and found["a"].reason_code == "no_library":
        pytest.skip("NCCL is not installed")
    assert (found["a"].status, found["a"].reason) == ("ok", None)
    assert found["b"].status == ("wrong" if fault else "ok")
    if fault:
        assert_planted(found["b"].reason)


@pytest.mark.parametrize("fault", ["", "GPU-twins-1 wrong"])
def test_a_copy_between_two_contexts_is_verified(address, plant, fault):
    plant(fault)
    fleetbench.submit(address=address, node="twins", op="peer-copy")
    out, back = first_rows("peer-copy")
    assert (back["status"], back["reason"], back["link_kind"]) == ("ok", None, "host")
    assert back["gb_per_s"] > 1
    assert out["status"] == ("wrong" if fault else "ok")
    if fault:
        assert_planted(out["reason"])


@pytest.fixture
def cards(monkeypatch, fault_file):
    found = [card for card in BACKEND.discover() if card.ordinal is not None and not card.fault]
    assert len(found) > 1, "this machine has only one usable card"
    for name, value in linked_card.environment(CARD.backend, fault_file).items():
        monkeypatch.setenv(name, value)
    return found


@ON_SEVERAL
def test_every_path_and_the_all_reduce_of_this_machine_pass(cards):
    report = fleetbench.run(op=["peer-copy", "all-reduce"])
    copies, sums = first_rows("peer-copy"), first_rows("all-reduce")
    assert (len(copies), len(sums)) == (len(cards) * (len(cards) - 1), len(cards))
    assert [row["reason"] for row in (*copies, *sums) if row["status"] != "ok"] == []
    assert all(row["link_kind"] for row in (*copies, *sums))
    assert report.ok


@ON_SEVERAL
@pytest.mark.parametrize("op", ["peer-copy", "all-reduce"])
def test_one_wrong_word_between_real_cards_is_caught(cards, plant, op):
    plant(f"{cards[1].uuid} wrong")
    fleetbench.run(op=op)
    (wrong,) = (row for row in first_rows(op) if row["status"] != "ok")
    assert_planted(wrong["reason"])
