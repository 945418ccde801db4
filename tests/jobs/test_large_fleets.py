"""Choosing by label, and the pace of a run on many nodes."""

import dataclasses

import pytest

import fleetbench
from tests.scripted import Listener, node, troubles


def racked(cluster, count, in_a_rack=4):
    def labelled(at):
        labels = {"rack": f"r{at // in_a_rack}", "cooling": "cold water" if at % 2 else "air"}
        return dataclasses.replace(node(f"n{at}", "A100"), labels=labels)

    cluster.has(**{f"n{at}": labelled(at) for at in range(count)})


def chosen(cluster, **keywords):
    preview = fleetbench.submit(dtype="bf16", dry_run=True, **keywords)
    return sorted(int(device["node"][1:]) for device in preview.devices)


@pytest.mark.parametrize(
    ("nodes", "given", "at_once"),
    [(20, None, 8), (129, None, 12), (20, 3, 3), (20, "25%", 5), (20, "1%", 1), (20, "all", 20)],
)
def test_so_many_nodes_are_under_load(cluster, nodes, given, at_once):
    racked(cluster, nodes)
    assert cluster.submit(max_nodes=given, dry_run=True).max_nodes == at_once


def test_a_share_is_of_the_chosen_nodes_and_lasts_through_a_resume(cluster):
    racked(cluster, 12)
    cluster.dies_after = 6
    cluster.submit(label="rack=r[0-1]", max_nodes="50%")
    assert cluster.options.max_nodes == 4
    assert cluster.submit(resume="latest").ok
    assert (len(cluster.measured), cluster.options.max_nodes) == (2, 4)


def test_a_run_says_at_its_start_that_its_deadline_is_too_short(cluster):
    racked(cluster, 6)
    heard = Listener()
    cluster.submit(duration="10m", deadline="25m", max_nodes=2, progress=heard)
    (warning,) = (each for each in heard.messages if "deadline" in each)
    assert warning.startswith("This needs about 30 min, and the deadline leaves 2")
    assert warning.endswith(
        "so 2 of 6 nodes may not finish. To cover all, raise --max-nodes or --deadline."
    )
    heard = Listener()
    cluster.submit(duration="10m", deadline="25m", max_nodes=3, progress=heard)
    assert not [each for each in heard.messages if "deadline" in each]


@pytest.mark.parametrize(
    ("label", "nodes"),
    [
        ("rack=r1", [4, 5, 6, 7]),
        ("Rack = R0, r2", [0, 1, 2, 3, 8]),
        (["rack=r0", "rack=r2"], [0, 1, 2, 3, 8]),
        (["rack=r[1-2]", "cooling=air"], [4, 6, 8]),
        ("cooling=cold water,rack=r1", [5, 7]),
        ("cooling=cold*", [1, 3, 5, 7]),
    ],
)
def test_a_node_matches_one_value_of_each_key(cluster, label, nodes):
    racked(cluster, 9)
    assert chosen(cluster, label=label) == nodes


@pytest.mark.parametrize(
    ("label", "error"),
    [("r1", "'r1' is not like KEY=VALUE"), ("rak=r1", "no label; did you mean 'rack=r1'")],
)
def test_a_bad_label_is_refused(cluster, label, error):
    racked(cluster, 9)
    with pytest.raises(fleetbench.InputError, match=error):
        chosen(cluster, label=label)


def test_a_label_finds_a_node_that_has_left_and_narrows_reports(cluster):
    racked(cluster, 4, in_a_rack=2)
    cluster.submit()
    cluster.nodes.pop()
    assert troubles(fleetbench.submit(label="rack=r1", dtype="bf16")) == [("lost", "GPU-n3-0")]
    verdicts = {row["node"]: row["verdict"] for row in fleetbench.nodes(label="rack=r1").rows}
    assert verdicts.keys() == {"n2", "n3"}
    assert verdicts["n3"] == "incomplete"
