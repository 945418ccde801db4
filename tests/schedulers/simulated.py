"""A full cluster and its scheduler, in simulated time, for the real `HoldQueue` to ask holds of.

A twentieth of the nodes are idle, and always the same ones. On the others the next job starts the
moment that there is room, unless a hold comes first. Jobs last 1 to 48 hours. A quarter of those
nodes are shared by jobs of 1, 2 or 4 GPUs, and the rest go whole to jobs of 1 to 16 nodes.

Holds are ahead of all waiting jobs, and preempt none. As Slurm's backfill does, a waiting hold
reserves the node that will first have room for it, and GPUs that come free there stay idle.
"""

import heapq
import itertools
import math
import random

from fleetbench.agent.executor import nodes_at_once
from fleetbench.schedulers.hold_queue import POLL_S, HoldQueue, Need
from fleetbench.schedulers.holds import Capacity, Holder, HoldState, Phase

HOUR, DAY, GPUS = 3600.0, 86400.0, 8
JOIN_S = 30.0
TEST_S = 150.0
"""From a hold's start to its release: joining, `standard`, and a turn with the judge."""
_LISTING_S_PER_NODE = 2e-4
_QUIET_S = 60.0


class _Node:
    def __init__(self, name):
        self.name, self.group, self.is_shared = name, [], False
        self.jobs, self.free, self.held = [], set(range(GPUS)), 0
        self.verified_at = [-math.inf] * GPUS
        self.idle, self.idle_since = 0, 0.0


class Cluster(Holder):
    has_gangs = True

    def __init__(self, size, seed=0):
        super().__init__("simulated")
        self.now, self._chance = 0.0, random.Random(seed)
        self.nodes = {name: _Node(name) for name in (f"n{at:05}" for at in range(size))}
        self._events, self._order = [], itertools.count()
        self._capacities, self._pending, self._started = {}, {}, {}
        self.has_news = True
        self.held_gpu_s = self.idle_gpu_s = self.pending_hold_s = 0.0
        self.most_pending = self.holds_started = self.holds_submitted = 0
        busy = list(self.nodes.values())[: round(0.95 * size)]
        while busy:
            is_shared = self._chance.random() < 0.6  # of groups, which is a quarter of the nodes
            count = 1 if is_shared else self._chance.choice((1, 1, 1, 2, 4, 8, 16))
            group, busy = busy[:count], busy[count:]
            for node in group:
                node.group, node.is_shared = group, is_shared
        for node in self.nodes.values():
            self._schedule(node)
        self.advance(4 * DAY)  # so that jobs no longer have a common start
        self.began_at = self.now

    def advance(self, seconds):
        until = self.now + seconds
        while self._events and self._events[0][0] <= until:
            at, _, node, job = heapq.heappop(self._events)
            self._pass_time(at)
            members = [node] if node.is_shared else node.group
            for member in members:
                member.jobs.remove(job)
                member.free |= job[1]
            for member in members:
                self._start_holds(member)
            self._schedule(node)
        self._pass_time(until)

    def share_verified(self, within_s):
        times = (at for node in self.nodes.values() for at in node.verified_at)
        return sum(at > self.now - within_s for at in times) / (GPUS * len(self.nodes))

    def gpus_of(self, hold):
        return self._started[hold.name][1]

    def capacities(self):
        listed = dict(self._capacities)
        self.advance(_LISTING_S_PER_NODE * len(self.nodes))
        return listed

    def open(self, door, limit_s, deadline_at):
        pass

    def submit(self, name, ask):
        self._pending[name] = ask.gpus, frozenset(ask.nodes)
        self.holds_submitted += 1
        self.most_pending = max(self.most_pending, len(self._pending))
        for node in map(self.nodes.get, ask.nodes):
            if len(node.free) >= ask.gpus:
                self._start_holds(node)
                self._note(node)
                return

    def states(self):
        states = dict.fromkeys(self._pending, HoldState(Phase.PENDING))
        return states | {n: HoldState(Phase.STARTED, s[0].name) for n, s in self._started.items()}

    def release(self, names):
        for name in names:
            if name in self._started:
                node, gpus, since = self._started.pop(name)
                node.free |= gpus
                node.held -= 1
                self.held_gpu_s += len(gpus) * (self.now - since)
                self._start_holds(node)
                self._schedule(node)
            elif pending := self._pending.pop(name, None):
                for node in map(self.nodes.get, sorted(pending[1])):
                    if node.idle:
                        self._schedule(node)

    def close(self):
        self.release([*self._pending, *self._started])

    def _pass_time(self, to):
        self.pending_hold_s += len(self._pending) * (to - self.now)
        self.now = to

    def _start_holds(self, node):
        for name, (count, nodes) in list(self._pending.items()):
            if node.name in nodes and count <= len(node.free):
                gpus = set(sorted(node.free)[:count])
                node.free -= gpus
                node.held += 1
                self._started[name] = node, gpus, self.now
                self.holds_started += 1
                del self._pending[name]
                for other in map(self.nodes.get, sorted(nodes)):  # its reservation is over
                    if other.idle and other.is_shared and other is not node:
                        self._schedule(other)

    def _schedule(self, node):
        if node.is_shared:
            while node.free and not self._is_reserved(node):
                count = self._chance.choice([n for n in (1, 2, 4) if n <= len(node.free)])
                self._run([node], set(sorted(node.free)[:count]))
        elif node.group and all(len(member.free) == GPUS for member in node.group):
            self._run(node.group, set(range(GPUS)))
        for member in node.group or [node]:
            self._note(member)

    def _run(self, members, gpus):
        job = self.now + self._chance.uniform(1, 48) * HOUR, frozenset(gpus)
        for member in members:
            member.jobs.append(job)
            member.free -= gpus
        heapq.heappush(self._events, (job[0], next(self._order), members[0], job))

    def _is_reserved(self, node):
        for count, nodes in self._pending.values():
            if node.name in nodes:
                own = self._room_at(node, count)
                if all(own <= self._room_at(self.nodes[other], count) for other in nodes):
                    return True
        return False

    def _room_at(self, node, count):
        free = GPUS - sum(len(gpus) for _, gpus in node.jobs)
        at = self.now
        for end, gpus in sorted(node.jobs):
            if free < count:
                at, free = end, free + len(gpus)
        return at

    def _note(self, node):
        """A free GPU of a node that has jobs waiting is idle because of us."""
        self.idle_gpu_s += node.idle * (self.now - node.idle_since)
        node.idle, node.idle_since = len(node.free) * bool(node.group), self.now
        free = frozenset(node.free)
        self._capacities[node.name] = Capacity(GPUS, len(free), len(node.jobs), "gpus", free)
        self.has_news = True


def run(cluster, stale_s, deadline_s):
    """One `submit --via --all-nodes --stale`, with a clock in place of Ray and the cards."""
    ends_at, visits, polled_at = cluster.now + deadline_s, {}, -math.inf
    due = {
        name: {gpu for gpu, at in enumerate(node.verified_at) if at < cluster.now - stale_s}
        for name, node in cluster.nodes.items()
    }
    needed, most = {name: Need.GPUS for name in due if due[name]}, nodes_at_once(None, len(due))
    queue = HoldQueue(cluster, needed, most, clock=lambda: cluster.now)
    while not queue.is_done and cluster.now < ends_at:
        for hold, (done_at, tested) in list(visits.items()):
            if done_at <= cluster.now:
                (name,) = hold.nodes
                for gpu in tested:
                    cluster.nodes[name].verified_at[gpu] = cluster.now
                due[name] -= tested
                queue.finish(hold, [] if due[name] else [name], is_useful=bool(tested))
                del visits[hold]
                cluster.has_news = True
        # Most polls would see nothing new, and would take most of the simulation's time.
        if cluster.has_news or cluster.now > polled_at + _QUIET_S:
            cluster.has_news, polled_at = False, cluster.now
            queue.poll(may_ask=ends_at - cluster.now > TEST_S)
            for hold in [hold for hold in queue.running.values() if hold not in visits]:
                tested = cluster.gpus_of(hold) & due[hold.nodes[0]]
                visits[hold] = cluster.now + (TEST_S if tested else JOIN_S), tested
        cluster.advance(POLL_S)
    cluster.close()


def all_the_time(cluster, days):
    """The manual's recipe for a full cluster. Yields the days that have passed, after each run."""
    for number in range(1, 2 * days + 1):
        run(cluster, stale_s=4 * DAY, deadline_s=715 * 60)
        cluster.advance(cluster.began_at + number * DAY / 2 - cluster.now)
        yield number / 2
