import signal

import psutil
import pytest

from tests.agent.harness import eventually
from tests.faults.hosts import ADDRESS, Hosts
from tests.faults.scene import PATIENCE_S, work
from tests.processes import named, send

pytestmark = pytest.mark.slow


def test_a_schedule_carries_on_after_its_cluster_is_restarted_and_misses_a_node():
    with Hosts() as hosts:
        head = hosts.head()
        workers = [hosts.worker(name, "A100") for name in ("n1", "n2")]
        command = ["schedule", "--cron", "*/2 * * * * *", "--address", ADDRESS, "--all-nodes"]
        with head.file("output").open("w") as log:
            more = [*work(["bf16"]), "--prometheus", "gpus.prom", "--deadline", "60s"]
            process = head.start(head.fleetbench(*command, *more), stdout=log, stderr=log)

        def sees(words):
            try:
                eventually(lambda: words in head.file("output").read_text(), PATIENCE_S)
            finally:
                print(head.file("output").read_text())

        sees("2 verified. No findings.")
        send(signal.SIGKILL, hosts.processes(named("gcs_server", "raylet")))
        sees("the run failed")
        head.start_ray("--head", "--num-cpus=0", "--include-dashboard=False")
        workers[0].start_ray(f"--address={ADDRESS}", "--num-cpus=0", "--num-gpus=1")
        sees("1 verified, 1 missing")
        sees("lost: the node has left the cluster")
        assert "A100-SXM4-80GB" in head.file("gpus.prom").read_text()
        (schedule,) = psutil.Process(process.pid).children()
        schedule.send_signal(signal.SIGTERM)
        assert process.wait(PATIENCE_S) == 0
        assert head.file("output").read_text().endswith("The schedule has stopped.\n")
