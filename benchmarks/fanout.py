"""What the fan-out costs, beside bare Ray actors on the same cluster in the same run.

    python -m benchmarks.fanout [--step 16] [--most NODES] [--gpus 1]

The nodes are real Ray nodes on this machine's loopback, with the tests' stand-in cards and one tiny
case each, so all the time is overhead. The cluster grows by a step at a time, until the machine no
longer holds it: memory would run out, or a step fails.

With `--projected N` there is no Ray: the driver's own code serves N nodes that answer at once,
which shows the driver's share at a fleet's size.
"""

import argparse
import asyncio
import os
import resource
import threading
import time
from collections import Counter
from pathlib import Path
from unittest import mock

import psutil

import fleetbench
from fleetbench.agent.cluster import ClusterExecutor, environment
from fleetbench.agent.executor import Options, nodes_at_once
from fleetbench.agent.result_tracker import CaseResult
from fleetbench.plumbing.child import Child
from fleetbench.plumbing.errors import RunError
from fleetbench.schemas.device import Node
from fleetbench.schemas.result import Outcome, Status
from tests.agent.cluster.fleet import Fleet
from tests.agent.harness import plan_for
from tests.standin import card

_LIMIT_S = 600
_SPARE_BYTES = 2e9
_COLUMNS = ("Bare actors", "With the package", "Join and lock", "Inventory", "Lease and measure")
_TEN_CASES = ["fp64", "fp32", "tf32", "fp16", "bf16", "fp8_e4m3", "fp8_e5m2", "int8", "int4"]
_TEN_CASES += ["fp16:fp32"]


def bare_actors(link, address, gpus, with_package):
    """The peer: an actor on each node that holds its GPUs, and answers once.

    `with_package` has Ray bring fleetbench's code to the nodes, where nothing imports it.
    """
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    @ray.remote(num_cpus=0, num_gpus=gpus)
    class Bare:
        def answer(self):
            return True

    package = {"py_modules": [str(Path(fleetbench.__file__).parent)], "excludes": ["__pycache__"]}
    runtime_env = package if with_package else None
    ray.init(address, runtime_env=runtime_env, log_to_driver=False, logging_level="error")
    places = [node["NodeID"] for node in ray.nodes() if node["Resources"].get("GPU")]
    began = time.monotonic()
    actors = [
        Bare.options(scheduling_strategy=NodeAffinitySchedulingStrategy(place, False)).remote()
        for place in places
    ]
    ray.get([actor.answer.remote() for actor in actors])
    link.send(time.monotonic() - began)
    ray.shutdown()


def time_peer(fleet, gpus, with_package):
    function, variables = "benchmarks.fanout:bare_actors", environment.for_joining(fleet.address)
    with Child(function, fleet.address, gpus, with_package, environment=variables) as peer:
        return peer.receive(_LIMIT_S)


def time_steps(fleet, nodes, gpus):
    """The seconds of each column in turn."""
    yield time_peer(fleet, gpus, with_package=False)
    yield time_peer(fleet, gpus, with_package=True)
    with ClusterExecutor(fleet.address) as executor:
        began = time.monotonic()
        executor.lock_run("the benchmark")
        yield (locked := time.monotonic()) - began
        plan = plan_for(executor.inventory("standin"), "bf16")
        yield (planned := time.monotonic()) - locked
        outcomes = [each.outcome for batch in executor.execute(plan, Options()) for each in batch]
        fates = Counter(outcome.reason or outcome.status.value for outcome in outcomes)
        if fates != {"ok": nodes * gpus}:
            raise RunError(f"the rows are {dict(fates)}")
        yield time.monotonic() - planned


class LeastFree(threading.Thread):
    """The least memory that the machine has had available."""

    def __init__(self):
        super().__init__(daemon=True)
        self.bytes = psutil.virtual_memory().available
        self.start()

    def run(self):
        while True:
            self.bytes = min(self.bytes, psutil.virtual_memory().available)
            time.sleep(1)


def grow(fleet, step, most, gpus):
    """Prints a line for each size, and returns why there is no larger one."""
    least = LeastFree()
    at_first = least.bytes
    for nodes in range(step, most + 1, step):
        seconds = []
        try:
            for index in range(nodes - step, nodes):
                fleet.ask("add", f"n{index}", ",".join(["L4"] * gpus), cpus=0)
            seconds.extend(time_steps(fleet, nodes, gpus))
        except RunError as error:
            return f"{nodes} nodes fail at or before {_COLUMNS[len(seconds)]!r}: {error}"
        used = at_first - least.bytes
        cells = (f"{each:.1f} s ({each / seconds[0]:.1f})" for each in seconds)
        print(f"| {nodes} | {' | '.join(cells)} | {used / 1e9:.1f} GB |", flush=True)
        if (needed := used * (nodes + step) / nodes) > at_first - _SPARE_BYTES:
            return f"{nodes + step} nodes would need {needed / 1e9:.0f} of {at_first / 1e9:.0f} GB"
    return "--most is reached"


def measured(step, most, gpus):
    print(f"GPUs a node: {gpus}. Cores: {os.cpu_count()}. In brackets: the ratio to bare actors.\n")
    print(f"| Nodes | {' | '.join(_COLUMNS)} | Memory |\n{'|--:' * (len(_COLUMNS) + 2)}|")
    fleet = Fleet()
    try:
        os.environ.update(fleet.environment)
        print(f"\nStopped: {grow(fleet, step, most, gpus)}.")
    finally:
        fleet.close()


class _Instant:
    """In place of a lease's actor."""

    def __init__(self):
        self.begin = self.collect = self
        self._replies = []

    async def remote(self, work=None, options=None):
        if work:
            ok = Outcome(Status.OK)
            places = ((at, case) for at in work for case in range(len(work[at].cases)))
            self._replies.append([CaseResult(*place, ok) for place in places])
        return self._replies.pop() if self._replies and not work else None


def projected(count):
    from fleetbench.agent.cluster import free_resources, leasing, node_runner

    names = [f"n{index}" for index in range(count)]
    nodes = [Node(name, tuple(card("L4", i, name) for i in range(8)), key=name) for name in names]
    work = dict(enumerate(plan_for(nodes, _TEN_CASES)))
    tally = {name: {"GPU": 8.0} for name in names}
    look = mock.Mock(return_value=(tally, tally))

    async def take(leases, resource, count, free):
        return leasing.Lease(_Instant(), list(range(count)))

    answers, options = [], Options(max_nodes=nodes_at_once(None, count))
    with (
        mock.patch.object(free_resources, "_total_and_free", look),
        mock.patch.multiple(leasing.Leases, _take=take, release=lambda *_: None),
    ):
        began = time.monotonic()
        asyncio.run(
            node_runner.run_nodes(work, options, free_resources.FreeResources(), answers.extend)
        )
    seconds = time.monotonic() - began
    assert len(answers) == count * 8 * len(_TEN_CASES)
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(
        f"{count:,} nodes x 8 GPUs x 10 cases without Ray, {options.max_nodes} at once: "
        f"{seconds:.1f} s, {peak_mb:,.0f} MB, {look.call_count} looks at the cluster"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--step", type=int, default=16, metavar="NODES")
    parser.add_argument("--most", type=int, default=1024, metavar="NODES")
    parser.add_argument("--gpus", type=int, default=1, help="on each node")
    parser.add_argument("--projected", type=int, metavar="NODES")
    given = parser.parse_args()
    if given.projected:
        projected(given.projected)
    else:
        measured(given.step, given.most, given.gpus)
