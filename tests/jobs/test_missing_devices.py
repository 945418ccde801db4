import dataclasses

import pytest

import fleetbench
from fleetbench.agent.inventory import placeholders
from fleetbench.schemas.device import Fault, Node
from fleetbench.schemas.result import Status
from tests import standin
from tests.scripted import Listener, column, node, troubles


@pytest.fixture
def expect(tmp_path):
    def write(*lines):
        (tmp_path / "fleet.csv").write_text("\n".join(("node,sku,gpus,rack", *lines)))
        return tmp_path / "fleet.csv"

    return write


def previewed(cluster, **keywords):
    devices = cluster.submit(dry_run=True, **keywords).devices
    return sorted((d["status"], d["device_id"]) for d in devices if d["status"] != "pending")


def test_a_node_that_cannot_list_its_cards_has_not_lost_them(cluster):
    cluster.has(n1="A100,A100,A100")
    cluster.submit()
    killed = Fault("the inventory's worker was killed", "look", Status.BUSY)
    cluster.has(n1=Node("n1", tuple(placeholders(1, killed, None))))
    assert previewed(cluster) == [("busy", f"GPU-n1-{at}") for at in range(3)]


@pytest.mark.slow
def test_a_missing_node_or_gpu_or_the_wrong_sku_is_lost_until_it_is_mended(cluster, expect):
    file = expect("n1,A100,2,r1", "N2,L4,1,r2", "n3,A100,1,r3", "n4,,1,")
    cluster.has(n1="A100", n2="L40S", n4="L4", n5="L4")
    report = cluster.submit(expect=file, progress=(heard := Listener()))
    assert {f.reason.partition(";")[0]: f.devices[0].node for f in report.findings} == {
        "expected 2 x A100, and the node has 1 x A100-SXM4-80GB": "n1",
        "expected 1 x L4, and the node has 1 x L40S": "n2",
        "the node is expected, and has not joined the cluster": "n3",
    }
    assert [status for status, _ in troubles(report)] == ["lost"] * 3
    assert "Not in the --expect file: n5." in heard.messages
    racks = column("SELECT labels['rack'] FROM results ORDER BY node")
    assert racks == ["r1", "r1", "r2", "r2", "r3", None, None]
    cluster.has(n1="A100,A100", n2="L40S,L4", n3="A100", n4="L4", n5="L4")
    assert cluster.submit(expect=file).ok
    assert fleetbench.coverage().ok


@pytest.mark.slow
def test_a_vanished_gpu_is_lost_under_its_own_id_until_it_is_back(cluster):
    cluster.has(n1="A100,L4")
    cluster.submit(dtype=["bf16", "fp64"])
    cluster.has(n1="A100")
    for _ in range(2):
        assert troubles(cluster.submit(dtype=["bf16", "fp64"])) == [("lost", "GPU-n1-1")]
    assert previewed(cluster, sku="A100*") == previewed(cluster, backend="cpu") == []
    cluster.has(n1="A100,L4")
    cluster.submit(dtype=["bf16", "fp64"])
    assert fleetbench.coverage().ok  # so the lost rows were of the very cases that an L4 is given


@pytest.mark.slow
def test_retiring_a_vanished_gpu_ends_the_finding(cluster):
    cluster.has(n1="A100,A100")
    cluster.submit()
    cluster.has(n1="A100")
    assert not cluster.submit().ok
    fleetbench.retire("GPU-n1-1", reason="sent back")
    assert cluster.submit().ok


@pytest.mark.slow
def test_a_gpu_that_ray_the_store_and_the_file_all_miss_is_counted_once(cluster, expect):
    cluster.has(n1="A100,A100")
    cluster.submit()
    missed = Fault("Ray counts 2 GPUs here", "check", Status.LOST)
    cluster.has(n1=node("n1", "A100", *placeholders(1, missed, None, first=1)))
    assert previewed(cluster, expect=expect("n1,A100,2")) == [("lost", "GPU-n1-1")]
    cluster.has(n1=node("n1", "", *placeholders(2, Fault("no runtime", "install it"), None)))
    assert previewed(cluster, expect=expect("n1,A100,3")) == [
        ("error", "GPU-n1-0"),
        ("error", "GPU-n1-1"),
        ("lost", "n1/index:0"),
    ]


@pytest.mark.slow
def test_a_card_that_moved_is_not_lost_even_if_its_new_node_is_not_chosen(cluster):
    cluster.has(n1="A100,A100", n2="A100")
    cluster.submit()
    moved = dataclasses.replace(standin.card("A100", 1, "n2"), uuid="GPU-n1-1")
    cluster.has(n1="A100", n2=node("n2", "A100", moved))
    assert previewed(cluster) == previewed(cluster, node="n1") == []


@pytest.mark.slow
def test_a_missing_node_is_lost_only_to_its_own_cluster(cluster, expect):
    cluster.has(b1="L4", b2="L4")
    cluster.submit()
    cluster.has(a1="A100", a2="A100", head=Node("head", ()))
    cluster.submit(node="a2")  # it shared no run with a1, and was in its cluster all the same
    cluster.has(a1="A100")
    assert troubles(cluster.submit(node="a2")) == [("lost", "GPU-a2-0")]
    assert previewed(cluster, expect=expect("a2,A100,1")) == [("lost", "GPU-a2-0")]
    assert previewed(cluster, exclude="a2") == []
    cluster.is_joined = False
    assert previewed(cluster) == []
    cluster.is_joined = True
    cluster.has(c1="L4", head=Node("head", ()))
    assert previewed(cluster) == []


@pytest.mark.slow
def test_gpus_that_the_user_masks_are_not_lost(cluster, monkeypatch):
    cluster.is_joined = False
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    cluster.has(n1="A100,A100")
    cluster.submit()
    cluster.has(n1="A100")
    assert previewed(cluster) == []
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    assert previewed(cluster) == [("lost", "GPU-n1-1")]


@pytest.mark.slow
def test_an_imported_device_is_never_lost(cluster, tmp_path):
    old = tmp_path / "old.csv"
    old.write_text(
        "node,device_id,sku,dtype,m,n,k,tflops,measured_at\n"
        "n1,GPU-old,A100-SXM4-80GB,bf16,64,64,64,100,2024-01-01T00:00:00Z\n"
    )
    fleetbench.import_results(old)
    cluster.has(n1="A100")
    assert previewed(cluster) == []
