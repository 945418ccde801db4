"""A scripted cluster that runs link cases through the real meetings, with no process or data."""

import asyncio
import dataclasses

import pytest

import fleetbench
from fleetbench.agent.links.local import measure_links
from fleetbench.agent.links.meeting import Side
from fleetbench.agent.links.protocol import Reply, Run
from fleetbench.agent.links.steps import without_links
from fleetbench.agent.result_tracker import track_results
from fleetbench.schemas.result import Code, Outcome, Rates, ReasonCode, Route, Status
from tests import scripted
from tests.standin_links import Card, Fabric


class LinkCluster(scripted.Cluster):
    def __init__(self):
        super().__init__()
        self.faults = {}
        """As standin_links.py has them. A node may also be `busy`, or have `stops: die`."""
        self.dead, self.held, self.most_held = set(), set(), 0
        self.steps_left = None
        """After so many batches of results, the run is cut off."""

    def execute(self, plan, options):
        return track_results(plan, lambda work: self._with_links(work, options))

    def submit(self, **keywords):
        work = {"all_nodes": True, "suite": "links", "message_size": "64KiB", "wait": 0}
        is_own = keywords.keys() & {"resume", "suspects"}
        return fleetbench.submit(**(({} if is_own else work) | keywords))

    def _with_links(self, work, options):
        yield from self._measure(without_links(work))
        for results in measure_links(work, options, lambda part: _Side(self, part)):
            if results and self.steps_left is not None:
                self.steps_left -= 1
                if self.steps_left < 0:
                    self.steps_left = None
                    raise self.death
            yield results


class _Side(Side):
    def __init__(self, cluster, part):
        self._cluster, self._fabric = cluster, Fabric(cluster.faults)
        self._node, self._own = part.node.name, part.devices.keys()
        self._card, self._step, self._is_held = Card(self._node, None), None, False

    async def obstacle(self):
        if self._node in self._cluster.dead:
            return Outcome(Status.LOST, "the node left the cluster")
        return Outcome(Status.BUSY, "a job") if self._fabric.fault(self._card, "busy") else None

    async def take(self):
        assert self._node not in self._cluster.held
        self._cluster.held.add(self._node)
        self._is_held = True
        self._cluster.most_held = max(self._cluster.most_held, len(self._cluster.held))

    async def exchange(self, request):
        await asyncio.sleep(0)
        if request is None:
            return None
        if not isinstance(request, Run):
            return Reply()
        self._step, cards = request, list(map(Card.of, request.members))
        near = [card for card in cards if card.node == self._node]
        far = [card for card in cards if card.node != self._node]
        stop = self._fabric.stop_of(near) if far else None
        if stop == "die":
            self._cluster.dead.add(self._node)
            return Reply(failure=await self.obstacle())
        is_stuck = not request.case.is_collective and self._fabric.is_on_path(*cards, "stuck")
        if is_stuck or stop == "hang":
            return self._fail(Outcome(Status.TIMEOUT, "it got no further"))
        if stop:
            code = ReasonCode.LINK_ERROR if stop == "error" else ReasonCode.CRASH
            return self._fail(Outcome(Status.ERROR, f"an {stop}", reason_code=code))
        if far and self._fabric.stop_of(far) == "hang":  # which NCCL notices once that is killed
            return self._fail(Outcome(Status.ERROR, "it left", reason_code=ReasonCode.LINK_ERROR))
        if far and self._fabric.stop_of(far):
            return None
        return Reply({name: self._outcome(name, cards) for name in self._rows()})

    async def halt(self):
        return self._fail(Outcome(Status.PENDING))

    async def close(self):
        if self._is_held:
            self._cluster.held.remove(self._node)

    def _rows(self):
        return [name for name in self._step.reporting if name in self._own] if self._step else []

    def _fail(self, failure):
        rows = {
            name: dataclasses.replace(failure, route=self._route(name)) for name in self._rows()
        }
        return Reply(rows, failure)

    def _outcome(self, name, cards):
        is_copy, route = not self._step.case.is_collective, self._route(name)
        code = Code(kernel_id="copy-engine" if is_copy else "nccl")
        if is_copy and self._fabric.is_on_path(*cards, "flips"):
            return Outcome(Status.WRONG, "1 word arrived wrong", code, route=route)
        rates = Rates(gb_per_s=self._fabric.rate(cards, is_copy))
        return Outcome(Status.OK, None, code, rates, route=route)

    def _route(self, name):
        if set(self._step.members) <= self._own:
            return self._fabric.path(self._card)
        if self._fabric.fault(self._card, "sockets"):
            return Route("socket", "NET/Socket", False, "eth0")
        is_direct = not self._fabric.fault(self._card, "no_gpu_direct")
        return Route("infiniband", "NET/IB", is_direct, f"mlx5_{Card.of(name).index}")


def install(patch):
    cluster = LinkCluster()
    patch.setattr("fleetbench.jobs.job.ClusterExecutor", lambda *_: cluster)
    patch.setattr("fleetbench.agent.links.meeting._LEAST_WAIT_S", 0)
    return cluster


@pytest.fixture(name="cluster")
def cluster_fixture(monkeypatch):
    return install(monkeypatch)
