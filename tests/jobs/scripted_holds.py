"""A scheduler whose holds start at once where there is room, over a scripted cluster."""

import contextlib
import dataclasses
import time

import pytest

import fleetbench
from fleetbench.agent.cluster.executor import Door
from fleetbench.schedulers import HOLDERS, SCHEDULERS
from fleetbench.schedulers.holds import Capacity, Holder, HoldState, Phase
from fleetbench.schemas.device import Access, Node
from tests.aggregator.made_up import ok
from tests.schedulers.made_up import MadeUp
from tests.scripted_links import LinkCluster


class Site(LinkCluster):
    is_joined = False

    def __init__(self):
        super().__init__()
        self.scheduler = MadeUp()
        self.taken, self.counted = {}, {}
        """By node: the indices of other jobs' GPUs, and a count that differs from its cards'."""
        self.labels = {}
        """The scheduler's, of every node."""
        self.asks, self.running, self.preempt_after = [], {}, None
        self.successive = {}
        """The next outcomes of a card, by its id."""
        self.when_released = {}
        """Whether each node was drained when its last hold ended."""

    def submit(self, **keywords):
        work = {} if keywords.keys() & {"resume", "suspects", "suite"} else {"dtype": "bf16"}
        chosen = {} if "resume" in keywords else {"all_nodes": True}
        self.asks = []
        return fleetbench.submit(**({"via": "slurm"} | chosen | work | keywords))

    def node(self, name):
        return next(node for node in self.nodes if node.name == name)

    def free(self, name):
        count = self.counted.get(name, len(self.node(name).devices))
        return [at for at in range(count) if at not in self.taken.get(name, ())]

    def open_door(self, ip):
        return Door("nowhere:1", {})

    def await_hold(self, hold, is_over):
        def joined(name):
            given = self.free(name)[: hold.gpus]
            is_whole = name not in self.taken
            cards = tuple(d for d in self.node(name).devices if is_whole or d.index in given)
            return Node(name, cards, key=f"{hold.name} on {name}", access=Access.HOLD)

        return list(map(joined, self.running.get(hold.name, ())))

    def execute(self, plan, options):
        for results in super().execute(plan, options):
            if results and self.preempt_after is not None:
                self.preempt_after -= 1
            if self.preempt_after == -1:
                self.preempt_after = None
                self.running.clear()
                while True:  # as Ray, which takes long to miss a node
                    time.sleep(0.01)
                    yield []
            yield results

    def _measure(self, work):
        for results in super()._measure(work):
            yield [each._replace(outcome=self._next(work[each.target], each)) for each in results]

    def _next(self, target, result):
        if not (planned := self.successive.get(target.device_id)):
            return result.outcome
        return dataclasses.replace(planned.pop(0), measured_at=ok().measured_at)


class _Holds(Holder):
    has_gangs, site = True, None

    def capacities(self):
        def capacity(name):
            free, taken = self.site.free(name), tuple(self.site.taken.get(name, ()))
            is_out = name in self.site.scheduler.out and name not in self.retests
            obstacle = "it is drained" if is_out else None
            counts = (len(free) + len(taken), len(free), len(taken))
            return Capacity(*counts, "p", taken, obstacle, self.site.labels)

        return {node.name: capacity(node.name) for node in self.site.nodes}

    def open(self, door, limit_s, deadline_at):
        self._pending = {}

    def submit(self, name, ask):
        self.site.asks.append(ask)
        fitting = [node for node in ask.nodes if len(self.site.free(node)) >= ask.gpus]
        if len(fitting) >= (len(ask.nodes) if ask.is_gang else 1):
            self.site.running[name] = fitting if ask.is_gang else fitting[:1]
        else:
            self._pending[name] = HoldState(Phase.PENDING)

    def states(self):
        running = self.site.running.items()
        return self._pending | {n: HoldState(Phase.STARTED, nodes[0]) for n, nodes in running}

    def release(self, names):
        for name in names:
            self._pending.pop(name, None)
            for node in self.site.running.pop(name, ()):
                self.site.when_released[node] = node in self.site.scheduler.out

    def close(self):
        self.release([*self._pending, *self.site.running])


@pytest.fixture(name="site")
def site_fixture(monkeypatch):
    site = Site()
    monkeypatch.setattr(_Holds, "site", site)
    monkeypatch.setitem(HOLDERS, "slurm", _Holds)
    monkeypatch.setitem(SCHEDULERS, "slurm", lambda: site.scheduler)
    monkeypatch.setattr("fleetbench.jobs.holds.ClusterExecutor", lambda *_: site)
    monkeypatch.setattr("fleetbench.jobs.hold_loop.keeping", contextlib.closing)
    monkeypatch.setattr("fleetbench.agent.links.meeting._LEAST_WAIT_S", 0)
    for name in ("hold_loop.POLL_S", "hold_loop.TICK_S", "visit.TICK_S", "visit._NOTICE_S"):
        monkeypatch.setattr(f"fleetbench.jobs.{name}", 0.02)
    for name in ("_LIST_S", "_REST_S"):
        monkeypatch.setattr(f"fleetbench.schedulers.hold_queue.{name}", 0.02)
    return site
