"""The program that a hold runs: a Ray worker that joins a run, until either of them ends.

    python -m fleetbench.agent.cluster.hold HOST:PORT NAME

The scheduler starts its next job once this has exited. So on SIGTERM it kills all that it started,
and waits until that is gone, which is when the driver has freed the GPUs' memory.
"""

import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

from fleetbench.agent.cluster import environment, masks
from fleetbench.agent.cluster.address import HeadMonitor, resolve
from fleetbench.agent.cluster.protocol import HOLD_LABEL, OBJECT_STORE_BYTES
from fleetbench.plumbing.errors import FleetbenchError, RunError
from fleetbench.plumbing.processes import adopt_orphans, end_descendants

_HEAD_GONE_S = 10.0
_ENDING_S = 600.0  # longer than any scheduler waits: a process stuck in a driver still has its GPU


def command(python: str, address: str, name: str) -> list[str]:
    return [python, "-P", "-m", "fleetbench.agent.cluster.hold", address, name]


def serve(address: str, name: str) -> None:
    is_over = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: is_over.set())
    resolve(address)
    adopt_orphans()
    folder = environment.private_folder()
    try:
        variables = environment.for_hold(folder)
        # Slurm puts the same ids in every vendor's mask, and HIP would apply CUDA's to ROCr's GPUs.
        variables |= masks.for_ray({k: v for k, v in variables.items() if k != masks.CUDA})
        ray = subprocess.Popen(
            [sys.executable, "-P", "-m", "ray.scripts.scripts", *_ray_start(address, name, folder)],
            env=variables,
            cwd=folder,
            stdin=subprocess.DEVNULL,
        )
        head = HeadMonitor(address)
        while not is_over.wait(0.1) and head.unreachable_s < _HEAD_GONE_S:
            # A scheduler may signal Ray a moment before this process.
            if ray.poll() is not None and not is_over.wait(1.0):
                raise RunError(f"Ray's worker ended with code {ray.returncode}")
    finally:
        end_descendants(_ENDING_S)
        shutil.rmtree(folder, ignore_errors=True)


def _ray_start(address: str, name: str, folder: Path) -> list[str]:
    return [
        *("start", "--block", f"--address={address}", f"--labels={HOLD_LABEL}={name}"),
        # It offers nothing, so that no other job of a standing cluster is placed in the hold.
        *("--num-cpus=0", "--num-gpus=0", f"--object-store-memory={OBJECT_STORE_BYTES}"),
        # Any free ports, since a standing worker or another run's hold may share the machine.
        *("--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"),
        *("--include-log-monitor=false", f"--temp-dir={folder}/ray"),
    ]


if __name__ == "__main__":
    try:
        serve(*sys.argv[1:])
    except FleetbenchError as error:
        sys.exit(str(error))
