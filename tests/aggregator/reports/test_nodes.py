import fleetbench
from tests.aggregator.history import History
from tests.aggregator.made_up import column


def test_each_node_has_a_verdict_with_its_worst_reason(tmp_path):
    past = History(tmp_path, noise=0).add(range(24), 78).add(range(24), 79).add(range(24, 28), 60)
    past.add(4, 79, 80, power_limit_w=300.0).add(5, 79, status="lost")
    past.add(8, 79, status="timeout", reason="hung").add(12, 79, status="pending")
    past.add(16, 79, status="busy").add(20, 78, status="wrong").add(28, 79, sku="alone")
    judged = fleetbench.nodes(past.save())
    assert [(row["node"], row["verdict"], (row["reason"] or "")[:16]) for row in judged.rows] == [
        ("n1", "fail", "its node answers"),
        ("n2", "fail", "timeout: hung"),
        ("n5", "fail", "wrong result"),
        ("n3", "incomplete", "pending"),
        ("n6", "incomplete", "last verified on"),
        ("n7", "incomplete", "too little data "),
        ("n0", "pass", ""),
        ("n4", "pass", ""),
    ]
    worst = judged.rows[0]
    assert (worst["device_id"], worst["failing"], worst["incomplete"]) == ("GPU-5x", 2, 0)
    assert not judged.ok


def test_stale_results_are_said_and_are_no_finding(tmp_path):
    store = History(tmp_path).add(range(4), 0).save()
    assert fleetbench.nodes(store).ok
    assert fleetbench.nodes(store, max_age="99d").rows[0]["verdict"] == "pass"
    assert fleetbench.coverage(store).notes[0].startswith("Stale: 4 devices on n0")


def test_a_device_that_a_later_import_lacks_is_a_gap(tmp_path):
    past = History(tmp_path).add(range(8), 0, source="csv").add(range(7), 1, source="csv")
    (gap,) = fleetbench.coverage(past.save()).findings
    assert (gap.status, gap.devices[0].device_id) == ("lost", "GPU-7x")
    # Imports of a few devices make no other absent, and bring none back.
    past.add(range(4), 2, source="csv").add(range(4, 7), 3, source="csv").save()
    past.add(range(8, 40), 4, source="csv").save()  # nor does one of other nodes
    assert column(tmp_path, "SELECT device_id FROM devices WHERE state = 'absent'") == ["GPU-7x"]
