"""A scheduler that is only a table, and a fleet whose faults last until they are repaired."""

import dataclasses
import itertools
import os

import pytest

import fleetbench
from fleetbench.agent.result_tracker import CaseResult
from fleetbench.plumbing.errors import RunError
from fleetbench.schedulers import scheduler_named
from fleetbench.schedulers.base import NodeState, Scheduler
from fleetbench.schemas.device import Node
from tests import standin
from tests.aggregator.made_up import ok, outcome
from tests.scripted import Cluster

IN_SERVICE = NodeState(False, "")


class MadeUp(Scheduler):
    name, programs = "slurm", ()

    def __init__(self):
        self.states = {f"n{number}": IN_SERVICE for number in range(60)}
        self.refused, self.running = set(), {}

    @property
    def out(self):
        return [name for name, state in self.states.items() if state.is_out]

    def nodes(self):
        return dict(self.states)

    def drain(self, node, reason):
        if node in self.refused:
            raise RunError("not allowed")
        self.states[node] = NodeState(True, reason)

    def resume(self, node):
        self.states[node] = IN_SERVICE

    def jobs(self, node, gpus):
        return self.running.get(node, [])

    def resume_command(self, node):
        return f"resume {node}"

    def evict_command(self, jobs):
        return " ".join(["evict", *(job.name for job in jobs)])


class Fleet:
    """Nodes of two cards, of a model that has no reference rates.

    `faults` holds, by device id: `gone`, `busy`, or a status and a part of the ids of its cases.
    """

    def __init__(self):
        self.faults, self.sensors, self.cards, self.ran = {}, {}, {}, []
        self._spares = itertools.count()

    @property
    def scheduler(self):
        return scheduler_named("slurm")

    def has(self, *names):
        for name in names:
            self.cards[name] = [standin.card("Made-up", at, name) for at in range(2)]
        return self

    def on(self, names):
        executor = Cluster()
        executor.nodes = [
            Node(name, tuple(c for c in self.cards[name] if self.faults.get(c.uuid) != "gone"))
            for name in names
        ]
        executor._measure = self._measure
        return executor

    def swap(self, node, at):
        old = self.cards[node][at]
        self.cards[node][at] = dataclasses.replace(old, uuid=f"GPU-spare-{next(self._spares)}")

    def submit(self, **keywords):
        self.ran = []
        return fleetbench.submit(**({"all_nodes": True, "drain": "slurm"} | keywords))

    def gate(self, node):
        self.gated = self.on([node])
        self.gated.is_joined = False
        return fleetbench.gate(expect=2, store=os.environ["FLEETBENCH_STORE"])

    def prolog(self, node):
        """As deploy/slurm/gate.sh does."""
        fitness = self.gate(node)
        if not fitness.ok and not self.scheduler.states[node].is_out:
            self.scheduler.drain(node, f"fleetbench gate: fail: ... (as of run {fitness.run_id})")
        return fitness

    def _measure(self, work):
        for at, target in work.items():
            fault = self.faults.get(target.device_id)
            status, where = ("busy", "") if fault == "busy" else fault or (None, None)
            for place, case in enumerate(target.cases):
                self.ran.append((target.device_id, case.id))
                is_hit = status and where in case.id
                answer = outcome(status, "made up") if is_hit else ok(100.0)
                sensors = self.sensors.get(target.device_id, answer.telemetry)
                yield [CaseResult(at, place, dataclasses.replace(answer, telemetry=sensors))]


@pytest.fixture(name="fleet")
def fleet_fixture(monkeypatch):
    fleet = Fleet()
    monkeypatch.setattr("fleetbench.jobs.job.ClusterExecutor", lambda *_: fleet.on(fleet.cards))
    monkeypatch.setattr("fleetbench.jobs.gate.LocalExecutor", lambda *_: fleet.gated)
    return fleet
