"""A node's labels, from the cluster and from an --expect file, over several runs."""

from dataclasses import replace

import pytest

import fleetbench
from tests.aggregator.made_up import outcome
from tests.jobs.scripted_holds import site_fixture  # noqa: F401
from tests.scripted import node

pytestmark = pytest.mark.slow


@pytest.fixture
def file_of(tmp_path):
    def write(text):
        (path := tmp_path / "fleet.csv").write_text(text)
        return path

    return write


def labels():
    rows = fleetbench.query("SELECT node, labels FROM devices")
    return {row["node"]: row["labels"] or {} for row in rows}


def with_labels(name, **given):
    return replace(node(name, "A100"), labels=given)


def test_a_files_labels_last_until_a_file_changes_them_and_rays_while_ray_has_them(
    cluster, file_of
):
    cluster.has(n1=with_labels("n1", pool="new", rack="wrong"), n2="A100")
    cluster.submit(expect=file_of("node,gpus,rack,row\nn1,1,r1,a\nn2,1,r2,b\n"))
    cluster.has(n1=with_labels("n1", rack="wrong"))  # and n2 has left
    cluster.outcomes["GPU-n1-0"] = outcome("wrong", "it differs")
    cluster.submit()
    assert labels() == {"n1": {"rack": "r1", "row": "a"}, "n2": {"rack": "r2", "row": "b"}}
    assert {row["device_id"] for row in fleetbench.findings(label="rack=r1").rows} == {"GPU-n1-0"}

    cluster.has(n1=with_labels("n1", pool="old"), n2="A100")
    cluster.submit(expect=file_of("node,gpus,rack\nn1,1,r9\n"))
    assert labels() == {"n1": {"pool": "old", "rack": "r9"}, "n2": {"rack": "r2", "row": "b"}}
    planned = cluster.submit(all_nodes=False, label="rack=r2", dry_run=True)
    assert [device["node"] for device in planned.devices] == ["n2"]


def test_a_run_that_cannot_see_the_cluster_keeps_its_labels_beside_a_new_files(cluster, file_of):
    cluster.has(n1=with_labels("n1", pool="train"))
    cluster.submit(expect=file_of("node,gpus,row\nn1,1,a\n"))
    cluster.has(n1="A100")
    cluster.is_joined = False
    cluster.submit(expect=file_of("node,gpus,rack\nn1,1,r1\n"))
    assert labels() == {"n1": {"pool": "train", "rack": "r1"}}


def test_a_label_that_the_scheduler_has_dropped_chooses_no_node(site, file_of):
    site.has(n1="A100")
    site.labels = {"pool": "test", "zone": "z1"}
    site.submit(expect=file_of("node,gpus,rack\nn1,1,r1\n"))
    site.labels = {"zone": "z1"}
    with pytest.raises(fleetbench.InputError, match="pool=test"):
        site.submit(all_nodes=False, label="pool=test")
    site.labels = {}  # as Slurm, which has none
    site.submit(all_nodes=False, label=["rack=r1", "zone=z1"])
    assert [ask.nodes for ask in site.asks] == [("n1",)]


def test_only_a_line_of_the_runs_own_file_is_a_requirement_of_the_order(cluster, file_of):
    cluster.has(n1=with_labels("n1", driver="nvidia"), n2="A100")
    cluster.submit(expect=file_of("node,gpus,driver\nn1,1,\nn2,1,1.2\n"))
    assert fleetbench.acceptance("latest").required == {"driver": ["1.2"]}
    cluster.submit(expect=file_of("node,gpus\nn1,1\n"))
    assert fleetbench.acceptance("latest").required == {}
