"""Random nights, lasting faults, repairs and administrators' own drains.

A fleet takes about 20 s. RANDOM_FLEETS=N tries more.
"""

import os
import random

import pytest

import fleetbench
from fleetbench.schedulers.base import NodeState
from tests.covering import repeats
from tests.schedulers.made_up import IN_SERVICE

pytestmark = pytest.mark.slow

NODES, LIMIT, EVENTS = ("n1", "n2", "n3", "n4"), 2, 14
THEIRS = NodeState(True, "new fans")
# Each shows in `standard`, or else only in the small product or the gate, which found it.
FAULTS = [
    *((status, where) for status in ("wrong", "timeout") for where in ("alu", "int8", "x32-")),
    ("timeout", "-audit"),
    "gone",
]
NIGHTS = [{}, {"dtype": "bf16", "shape": "32x32x32"}, {"op": "alu"}, {"suspects": True}]


class World:
    def __init__(self, fleet, seed):
        self.fleet, self.scheduler, self.random = fleet, fleet.scheduler, random.Random(seed)
        self.by_gate, self.theirs, self.returns = set(), set(), 0
        self.known = set()
        """The cards whose faults have shown. One that nothing has run into can hold no node."""
        self._drain, self._resume = self.scheduler.drain, self.scheduler.resume
        self.scheduler.drain, self.scheduler.resume = self._checked_drain, self._checked_resume

    def _checked_drain(self, node, reason):
        assert node not in self.theirs
        if reason.startswith("fleetbench gate"):
            self.by_gate.add(node)
        else:
            assert len({*self.scheduler.out} - self.theirs - self.by_gate) < LIMIT
        self._drain(node, reason)

    def _checked_resume(self, node):
        assert node not in self.theirs
        self._note_what_showed()
        assert not [card for card in self.fleet.cards[node] if card.uuid in self.known]
        self.by_gate.discard(node)
        self.returns += 1
        self._resume(node)

    def _note_what_showed(self):
        for device_id, fault in self.fleet.faults.items():
            cases = [case_id for ran_on, case_id in self.fleet.ran if ran_on == device_id]
            if fault == "gone" or (fault != "busy" and any(fault[1] in each for each in cases)):
                self.known.add(device_id)

    def night(self):
        lasting = dict(self.fleet.faults)
        anyone = [
            c.uuid for n in NODES for c in self.fleet.cards[n] if lasting.get(c.uuid) != "gone"
        ]
        self.fleet.faults |= dict.fromkeys(self.random.sample(anyone, 2), "busy")
        self.fleet.submit(max_drained=LIMIT, **self.random.choice(NIGHTS))
        self._note_what_showed()
        self.fleet.faults = lasting

    def fault(self):
        """Only in service: a return cannot answer for what breaks after its tests."""
        if nodes := [node for node in NODES if node not in self.scheduler.out]:
            node = self.random.choice(nodes)
            card = self.random.choice(self.fleet.cards[node])
            self.fleet.faults.setdefault(card.uuid, self.random.choice(FAULTS))
            self.fleet.ran = []
            if self.random.random() < 0.3:
                self.fleet.prolog(node)
                self._note_what_showed()

    def repair(self, node=None):
        node = node or self.random.choice(self.scheduler.out or NODES)
        for at, card in enumerate(self.fleet.cards[node]):
            fault = self.fleet.faults.pop(card.uuid, None)
            self.known.discard(card.uuid)
            if fault and (fault[0] == "wrong" or self.random.random() < 0.3):
                self.fleet.swap(node, at)

    def administer(self):
        node = self.random.choice(NODES)
        self.by_gate.discard(node)
        self.theirs ^= {node}
        self.scheduler.states[node] = THEIRS if node in self.theirs else IN_SERVICE


@pytest.mark.parametrize("seed", [0, *repeats(*range(1, int(os.environ.get("RANDOM_FLEETS", 2))))])
def test_no_sick_node_returns_and_every_repaired_one_does(fleet, seed):
    fleet.has(*NODES).submit()
    world = World(fleet, seed)
    events, weights = (world.fault, world.night, world.repair, world.administer), (4, 5, 2, 1)
    for event in (world.fault, *world.random.choices(events, weights, k=EVENTS), world.night):
        event()
    for node in NODES:
        world.repair(node)
    fleet.submit(suspects=True, max_drained=LIMIT)
    for node, step, reason, _ in fleetbench.drain("slurm", max_drained=LIMIT).steps:
        assert (step, reason[:18]) == ("hold", "it awaits `accept`")
        fleetbench.accept(node=node)
        fleetbench.drain("slurm", max_drained=LIMIT)
    assert world.returns
    assert set(fleet.scheduler.out) == world.theirs
    assert fleetbench.incidents().ok
