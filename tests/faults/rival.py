"""Another job on the cluster, which also watches what the autoscaler would be asked for."""

import json
import subprocess
import sys
import threading
import time

from tests.faults.hosts import ADDRESS


class Rival:
    def __init__(self, host):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = host.start([host.python, "-m", __name__], **pipes)

    def __getattr__(self, method):
        """The methods of `_Job`."""

        def call(*arguments):
            print(json.dumps([method, arguments]), file=self._process.stdin, flush=True)
            return json.loads(self._process.stdout.readline())

        return call


class _Job:
    def __init__(self):
        self._actors, self._demands = [], set()
        threading.Thread(target=self._watch, daemon=True).start()

    def nodes(self):
        return {n["NodeManagerHostname"]: n["NodeID"] for n in ray.nodes() if n["Alive"]}

    def free_gpus(self, node):
        tally = ray._private.state.available_resources_per_node()
        return tally.get(self.nodes()[node], {}).get("GPU", 0)

    def take(self, node, gpus=1):
        """Returns the indices of the GPUs that it got."""

        class Tenant:
            def gpus(self):
                return sorted(map(int, ray.get_gpu_ids()))

        where = NodeAffinitySchedulingStrategy(self.nodes()[node], soft=False)
        options = {"num_cpus": 0, "num_gpus": gpus, "scheduling_strategy": where}
        self._actors.append(ray.remote(Tenant).options(**options).remote())
        return ray.get(self._actors[-1].gpus.remote(), timeout=120)

    def queue(self, gpus):
        """Asks for GPUs as most jobs do, and does not wait for them."""
        self._actors.append(ray.remote(num_cpus=0, num_gpus=gpus)(type("Queuer", (), {})).remote())

    def vacate(self):
        while self._actors:
            ray.kill(self._actors.pop())

    def demands(self):
        """The requests that Ray has shown the autoscaler since this was last asked."""
        seen, self._demands = self._demands, set()
        return sorted(seen)

    def _watch(self):
        while True:
            state = get_cluster_resource_state(ray._private.worker.global_worker.gcs_client)
            for pending in state.pending_resource_requests:
                self._demands.add(json.dumps(dict(pending.request.resources_bundle)))
            time.sleep(0.1)


if __name__ == "__main__":
    import ray
    from ray.autoscaler.v2.sdk import get_cluster_resource_state
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    replies, sys.stdout = sys.stdout, sys.stderr
    ray.init(ADDRESS, log_to_driver=False, logging_level="error")
    job = _Job()
    for line in sys.stdin:
        method, arguments = json.loads(line)
        print(json.dumps(getattr(job, method)(*arguments)), file=replies, flush=True)
