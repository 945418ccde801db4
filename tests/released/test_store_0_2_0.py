"""The store that release 0.2.0 wrote opens whole, and means what it did. Never write it anew.

Its rows are scripted, and are no measurement of any GPU. Each node has two GPUs.

    old       60 imported nights, which were pruned; then the node was retired
    n1        sound
    n2        GPU 1 gave a wrong result; the node was drained, and returned after a swap
    n3        GPU 0 gave a wrong result, and the node is still drained
    n4        a reading of health found that GPU 0 could not remap a row
    n5        the gate found a wrong result on GPU 1, which was accepted
    l1 to l4  only their links were tested, and GPU 1 of l2 has a slow NIC
    l1        a later run was cut off after one GPU
"""

import fleetbench
from tests.released.stores import FOREVER, copy_of_store, values
from tests.scripted import cluster_fixture  # noqa: F401

store = copy_of_store("0.2.0")


def test_every_row_and_decision_is_there():
    assert values("SELECT tag, status, count(*) FROM results GROUP BY ALL ORDER BY ALL") == [
        ("cut-off", "ok", 1),
        ("cut-off", "pending", 1),
        ("gate", "ok", 7),
        ("gate", "wrong", 1),
        ("health", "ok", 10),
        ("imported", "ok", 84),
        ("links", "ok", 48),
        ("swapped", "ok", 38),
        ("wrong", "ok", 8),
        ("wrong", "wrong", 2),
    ]
    assert values("SELECT action, device_id FROM decisions WHERE in_force ORDER BY ALL") == [
        ("accept", "GPU-n5-1"),
        ("drain", "GPU-n2-1"),
        ("drain", "GPU-n3-0"),
        ("gate", "GPU-n5-1"),
        ("retire", "GPU-old-0"),
        ("retire", "GPU-old-1"),
        ("return", "GPU-n2-1"),
    ]


def test_its_sick_nodes_fail_and_its_sound_ones_pass():
    nodes = fleetbench.nodes(max_age=FOREVER).rows
    assert {row["node"]: row["verdict"] for row in nodes} == {
        **dict.fromkeys(("n1", "n2", "n5"), "pass"),
        **dict.fromkeys(("n3", "n4", "l2"), "fail"),
        **dict.fromkeys(("l1", "l3", "l4"), "incomplete"),
    }


def test_its_incidents_keep_their_ends():
    columns = "device_id, cause_code, closed_by, drained_at IS NOT NULL, returned_at IS NOT NULL"
    assert values(f"SELECT {columns} FROM incidents ORDER BY ALL") == [
        ("GPU-l2-1", "nic", None, False, False),
        ("GPU-n2-1", "wrong_result", "swapped", True, True),
        ("GPU-n3-0", "wrong_result", None, True, False),
        ("GPU-n4-0", "remap_failed", None, False, False),
        ("GPU-n5-1", "wrong_result", "accepted", False, False),
    ]


def test_a_row_that_was_pruned_is_not_imported_again(tmp_path):
    header = "measured_at,node,device_id,sku,dtype,m,n,k,tflops\n"
    days = (f"2026-{8 + day // 28:02}-{1 + day % 28:02}T02:00:00Z" for day in range(60))
    rows = (f"{d},old,GPU-old-{gpu},T4,fp16,4096,4096,4096,40\n" for d in days for gpu in (0, 1))
    (tmp_path / "old.csv").write_text(header + "".join(rows))
    fleetbench.import_results(tmp_path / "old.csv")
    assert values("SELECT count(*) FROM results WHERE node = 'old'") == [(84,)]


def test_its_unfinished_run_resumes(cluster):
    cluster.has(l1="H100,H100")
    assert cluster.submit(resume="cut-off").ok
    assert cluster.measured == [("GPU-l1-1", "bf16")]


def test_its_nodes_keep_the_labels_of_its_file_through_a_new_run(cluster):
    cluster.has(n1="A100,A100", n5="A100,A100")
    cluster.submit()
    racks = "SELECT DISTINCT node, labels['rack'] FROM devices WHERE node LIKE 'n%' ORDER BY ALL"
    assert values(racks) == [("n1", "r1"), ("n2", "r1"), ("n3", "r2"), ("n4", "r2"), ("n5", "r2")]
