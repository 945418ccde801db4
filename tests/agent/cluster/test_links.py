"""The suite `links` on real Ray, with nodes of 8 stand-in cards.

One run on a few nodes has several faults at once. The matrix has each scene alone, on 8 nodes.
"""

import json

import pytest

import fleetbench
from tests import standin_links
from tests.agent.cluster.fleet import Fleet
from tests.agent.harness import eventually
from tests.link_scenes import SCENES, SPLIT, Scene, named

pytestmark = pytest.mark.slow

CARDS = ",".join(["H100"] * 8)


class Network(fleetbench.Progress):
    """The cluster and its faults. A node that is to die hangs, and is then taken away."""

    def __init__(self, fleet, folder):
        self.fleet, self._folder, self._present, self._doomed = fleet, folder, set(), []

    def fill(self, count):
        for name in sorted({f"n{number}" for number in range(count)} - self._present):
            self.fleet.ask("add", name, CARDS, STANDIN_FABRIC=str(self._folder))
            self._present.add(name)

    def submit(self, faults, **keywords):
        self._doomed = [f"n{n}" for n, each in faults.items() if each.get("stops") == "die"]
        text = json.dumps({f"n{number}": each for number, each in faults.items()})
        (self._folder / "faults.json").write_text(text.replace('"die"', '"hang"'))
        (self._folder / standin_links.STOPPED).unlink(missing_ok=True)
        work = {"all_nodes": True, "suite": "links", "backend": "standin", "progress": self}
        return fleetbench.submit(address=self.fleet.address, message_size="64K", **work | keywords)

    def advanced(self, results):
        if self._doomed and (self._folder / standin_links.STOPPED).exists():
            self._present.remove(self._doomed[0])
            self.fleet.ask("remove", self._doomed.pop())


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    fleet = Fleet()
    try:
        with pytest.MonkeyPatch.context() as patch:
            for name, value in fleet.environment.items():
                patch.setenv(name, value)
            yield Network(fleet, tmp_path_factory.mktemp("fabric"))
    finally:
        fleet.close()


def check(network, scene, nodes=8):
    network.fill(nodes)
    is_hang = any(each.get("stops") == "hang" for each in scene.faults.values())
    report = network.submit(scene.faults, **({"timeout": 20} if is_hang else {}))
    assert named(fleetbench.query("FROM findings"), "n") == scene.named
    assert report.ok == (not scene.named)


def test_chosen_gpus_run_beside_a_job_and_a_whole_node_waits_for_it(network):
    chosen = {"all_nodes": False, "suite": None, "op": "peer-copy", "wait": 0}
    network.fill(1)
    gpus = network.fleet.ask("free_gpus")
    assert network.fleet.ask("occupy", "n0") == 0
    try:
        network.submit({}, **chosen, gpu="n0/1,n0/3", tag="two")
        network.submit({}, **chosen, node="n0", tag="all")
    finally:
        network.fleet.ask("vacate")
    sql = "SELECT tag, status, count(*) AS count FROM results GROUP BY ALL ORDER BY ALL"
    assert [tuple(row.values()) for row in fleetbench.query(sql)] == [
        ("all", "busy", 56),
        ("two", "ok", 2),
    ]
    eventually(lambda: network.fleet.ask("free_gpus") == gpus)


def test_several_faults_at_once_are_each_named_and_nothing_else_is(network):
    scenes = [SCENES[name] for name in ("slow-gpu", "flipped-bit", "dies")]
    scenes.append(Scene({0: {"slow_nic": 4}}, {("nic", 0, 4)}))
    faults = {number: each for scene in scenes for number, each in scene.faults.items()}
    check(network, Scene(faults, set().union(*(scene.named for scene in scenes))), nodes=4)


@pytest.mark.matrix
@pytest.mark.parametrize("name", SCENES)
def test_each_fault_alone_is_named(network, name):
    check(network, SCENES[name])


@pytest.mark.matrix
def test_a_split_blames_the_network(network):
    network.fill(8)
    network.submit(SPLIT)
    found = fleetbench.query("SELECT DISTINCT cause_code, action FROM findings")
    assert found == [{"cause_code": "network", "action": "configure"}]
