"""What the fan-out costs, beside bare Ray actors on the same cluster in the same run.

    python -m benchmarks.fanout --nodes 16 --gpus 1

The nodes are real Ray nodes on this machine's loopback, with the tests' stand-in cards and one tiny
case each, so all the time is overhead. With `--projected N` there is no Ray: the driver's own code
serves N nodes that answer at once, which shows the driver's share at a fleet's size.
"""

import argparse
import asyncio
import os
import resource
import statistics
import subprocess
import sys
import time
from unittest import mock

from fleetbench.agent.child import Child
from fleetbench.agent.cluster import ClusterExecutor, environment
from fleetbench.agent.executor import MAX_NODES, Options
from fleetbench.agent.ledger import answer_all
from fleetbench.schemas.device import Node
from fleetbench.schemas.result import Outcome, Status
from tests.agent.cluster.fleet import Fleet
from tests.agent.harness import plan_for
from tests.standin import card

_LIMIT_S = 1800
_TEN_CASES = ["fp64", "fp32", "tf32", "fp16", "bf16", "fp8_e4m3", "fp8_e5m2", "int8", "int4"]
_TEN_CASES += ["fp16:fp32"]


def bare_actors(link, address, gpus, with_children):
    """The peer: an actor on each node that holds its GPUs, and answers once."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    @ray.remote(num_cpus=0, num_gpus=gpus)
    class Bare:
        def answer(self):
            command = [sys.executable, "-c", "import numpy"]
            children = [subprocess.Popen(command) for _ in range(gpus if with_children else 0)]
            return [child.wait() for child in children]

    ray.init(address, log_to_driver=False, logging_level="error")
    places = [node["NodeID"] for node in ray.nodes() if node["Resources"].get("GPU")]
    began = time.monotonic()
    actors = [
        Bare.options(scheduling_strategy=NodeAffinitySchedulingStrategy(place, False)).remote()
        for place in places
    ]
    ray.get([actor.answer.remote() for actor in actors])
    link.send(time.monotonic() - began)
    ray.shutdown()


def time_peer(fleet, gpus, with_children):
    function, variables = "benchmarks.fanout:bare_actors", environment.for_joining(fleet.address)
    with Child(function, fleet.address, gpus, with_children, environment=variables) as peer:
        return peer.receive(_LIMIT_S)


def time_fleetbench(fleet, nodes, gpus):
    with ClusterExecutor(fleet.address) as executor:
        began = time.monotonic()
        executor.exclusive("the benchmark", wait_s=60)
        locked = time.monotonic()
        plan = plan_for(executor.inventory("standin"), "bf16")
        planned = time.monotonic()
        batches = executor.execute(plan, Options(max_nodes=nodes))
        statuses = [result.outcome.status for batch in batches for result in batch]
        assert statuses == [Status.OK] * nodes * gpus, statuses
        return {
            "join and lock": locked - began,
            "inventory": planned - locked,
            "lease, measure and collect": time.monotonic() - planned,
        }


def measured(nodes, gpus, repeats):
    fleet = Fleet()
    try:
        for index in range(nodes):
            fleet.ask("add", f"n{index}", ",".join(["L4"] * gpus), cpus=0)
        os.environ.update(fleet.environment)
        rounds = []
        for _ in range(repeats):
            rounds.append(
                {"bare Ray actors": time_peer(fleet, gpus, with_children=False)}
                | {"the same, and a Python with NumPy for each GPU": time_peer(fleet, gpus, True)}
                | time_fleetbench(fleet, nodes, gpus)
            )
    finally:
        fleet.close()
    medians = {step: statistics.median(times[step] for times in rounds) for step in rounds[0]}
    print(f"{nodes} nodes x {gpus} GPUs on {os.cpu_count()} cores; medians of {repeats}\n")
    print("| Step | Seconds | For each node | To bare actors |\n|---|--:|--:|--:|")
    for step, seconds in medians.items():
        ratio = seconds / medians["bare Ray actors"]
        print(f"| {step} | {seconds:.1f} | {seconds / nodes:.2f} | {ratio:.2f} |")


class _Instant:
    """In place of a lease's actor."""

    def __init__(self):
        self.begin = self.collect = self
        self._replies = []

    async def remote(self, work=None, options=None):
        if work:
            self._replies.append(answer_all(work, Outcome(Status.OK)))
        return self._replies.pop() if self._replies and not work else None


def projected(count):
    from fleetbench.agent.cluster import leasing, vacancies, visits

    names = [f"n{index}" for index in range(count)]
    nodes = [Node(name, tuple(card("L4", i, name) for i in range(8)), key=name) for name in names]
    work = dict(enumerate(plan_for(nodes, _TEN_CASES)))
    tally = {name: {"GPU": 8.0} for name in names}
    look = mock.Mock(return_value=(tally, tally))

    async def take(leases, resource, count, free):
        return leasing.Lease(_Instant(), list(range(count)))

    answers = []
    with (
        mock.patch.object(vacancies, "_ask", look),
        mock.patch.multiple(leasing.Leases, _take=take, release=lambda *_: None),
    ):
        began = time.monotonic()
        asyncio.run(visits.visit_all(work, Options(), answers.extend))
    seconds = time.monotonic() - began
    assert len(answers) == count * 8 * len(_TEN_CASES)
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(
        f"{count:,} nodes x 8 GPUs x 10 cases without Ray, {MAX_NODES} at once: {seconds:.1f} s, "
        f"{peak_mb:,.0f} MB, {look.call_count} looks at the cluster"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--nodes", type=int, default=4)
    parser.add_argument("--gpus", type=int, default=1, help="on each node")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--projected", type=int, metavar="NODES")
    given = parser.parse_args()
    if given.projected:
        projected(given.projected)
    else:
        measured(given.nodes, given.gpus, given.repeats)
