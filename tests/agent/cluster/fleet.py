"""A real Ray cluster of several nodes on this machine, kept in a process of its own."""

import os
import shutil
import signal
import socket
import sys
from pathlib import Path

from fleetbench.agent.cluster import environment
from fleetbench.plumbing.child import Child
from tests import standin
from tests.agent.harness import ABSENT, FOR_SUBMITTERS, RAYS_EXTRAS

_LIMIT_S = 300


class Fleet:
    """It starts as a head with no GPU. Like the private Ray, it keeps to loopback."""

    def __init__(self):
        self._folder = environment.private_folder()
        self._sink = socket.create_server(("127.0.0.1", 0))
        sink = f"http://127.0.0.1:{self._sink.getsockname()[1]}"
        variables = environment.for_private(self._folder) | {"RAY_USAGE_STATS_REPORT_URL": sink}
        variables.pop("CUDA_VISIBLE_DEVICES", None)
        self._keeper = Child(f"{__name__}:keep", environment=variables, if_orphaned=signal.SIGTERM)
        self.address = self._keeper.receive(_LIMIT_S)
        self.environment = {
            "RAY_TMPDIR": str(self._folder),
            "RAY_AUTH_TOKEN_PATH": str(self._folder / ".ray" / "auth_token"),
        }
        """What a submitter needs in order to find it, as one of `ray start`, and to be let in."""

    def ask(self, method, *arguments, **options):
        """Calls a method of `Keeper`."""
        self._keeper.send((method, arguments, options))
        return self._keeper.receive(_LIMIT_S)

    def close(self):
        self._keeper.end(60)
        self._sink.close()
        shutil.rmtree(self._folder, ignore_errors=True)


class Keeper:
    def __init__(self, cluster):
        self._cluster, self._nodes, self._rivals = cluster, {}, []

    def add(self, name, gpus="", faults="", counted=None, cpus=1, labels=(), **variables):
        before = dict(os.environ)
        # The keeper's path has the tests on it already, and perhaps Ray too.
        path = {"PYTHONPATH": os.pathsep.join([str(Path.home()), before["PYTHONPATH"]])}
        os.environ.update(standin.environment(gpus, name, faults) | path | variables)
        self._nodes[name] = self._cluster.add_node(
            num_cpus=cpus,
            num_gpus=len(gpus.split(",")) if counted is None else counted,
            labels={"fleetbench/node": name, "rack": f"rack-of-{name}", **dict(labels)},
            include_dashboard=False,
            include_log_monitor=False,
        )
        os.environ.clear()
        os.environ.update(before)

    def remove(self, name):
        self._cluster.remove_node(self._nodes.pop(name))

    def kill_head(self):
        import ray

        ray.shutdown()  # or it would end this process, as a driver that has lost its head
        self._cluster.head_node.kill_gcs_server()

    def occupy(self, name):
        """As another job, takes a GPU of a node. Returns its index."""
        import ray

        from fleetbench.agent.cluster.worker import pinned

        class Rival:
            def gpu(self):
                return int(ray.get_gpu_ids()[0])

        if not ray.is_initialized():
            ray.init(self._cluster.address)
        where = pinned(self._nodes[name].node_id)
        self._rivals.append(ray.remote(Rival).options(num_cpus=0, num_gpus=1, **where).remote())
        return ray.get(self._rivals[-1].gpu.remote())

    def vacate(self):
        import ray

        while self._rivals:
            ray.kill(self._rivals.pop())

    def free_gpus(self):
        tally = self._cluster.global_state.available_resources_per_node()
        return sum(free.get("GPU", 0) for free in tally.values())


def keep(link):
    os.chdir(Path.home())
    for name in (*RAYS_EXTRAS, *FOR_SUBMITTERS):
        Path(f"{name}.py").write_text(ABSENT)
    sys.path.insert(0, str(Path.home()))

    import ray
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    keeper = Keeper(cluster)
    try:
        keeper.add("head", counted=0, cpus=0)
        link.send(cluster.address)
        while True:
            method, arguments, options = link.recv()
            link.send(getattr(keeper, method)(*arguments, **options))
    except EOFError:
        pass
    finally:
        ray.shutdown()
        cluster.shutdown()
