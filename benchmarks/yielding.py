"""How soon a card is free again, after a run or a hold is told to stop in the middle of a case.

unshare --net sh -c 'ip link set lo up && python -m benchmarks.yielding'

It needs an idle NVIDIA card. A hold's Ray listens on every interface, hence the private network.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time

import pynvml

from fleetbench.agent.cluster import ClusterExecutor, hold
from fleetbench.agent.cluster.protocol import AwaitHold
from fleetbench.agent.executor import Options
from fleetbench.agent.planning import plan
from fleetbench.agent.selection import Selection
from fleetbench.schemas.skus import Catalogue
from fleetbench.schemas.suite import cases

_BURN = {"dtype": "bf16", "duration": "60s"}
_MEMORY = {"op": "memory", "duration": "60s"}
_SLACK_BYTES = 2**26


class Card:
    def __init__(self):
        pynvml.nvmlInit()
        self._handle = pynvml.nvmlDeviceGetHandleByIndex(0)
        self._idle_bytes = self._used_bytes()

    def seconds_to_free(self, process, number):
        """Signals the process once the card is under load. Also gives the GiB that it had."""
        while pynvml.nvmlDeviceGetUtilizationRates(self._handle).gpu < 90:
            if process.poll() is not None:
                raise SystemExit("it ended before it loaded the card")
            time.sleep(0.05)
        time.sleep(1)
        held_gib, began = (self._used_bytes() - self._idle_bytes) / 2**30, time.monotonic()
        process.send_signal(number)
        has_exited = False
        while self._used_bytes() > self._idle_bytes + _SLACK_BYTES:
            has_exited = process.poll() is not None
            time.sleep(0.005)
        seconds = time.monotonic() - began
        process.wait()
        time.sleep(1)  # the utilisation is an average
        return f"{held_gib:.0f} GiB | {seconds:.2f} s | {'no' if has_exited else 'yes'}"

    def _used_bytes(self):
        return pynvml.nvmlDeviceGetMemoryInfo(self._handle).used


def command(card, words, work, number):
    flags = [f"--{key}={value}" for key, value in work.items()]
    with tempfile.TemporaryDirectory() as store:
        program = [sys.executable, "-m", "fleetbench.cli", *words, *flags, f"--store={store}"]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        return card.seconds_to_free(subprocess.Popen(program, **quiet), number)


def in_a_hold(card, executor, door, name, work):
    program = hold.command(sys.executable, door.address, name)
    process = subprocess.Popen(program, env=os.environ | door.variables, stdout=subprocess.DEVNULL)
    nodes = executor.await_hold(AwaitHold(name, 1, 1, None), lambda: process.poll() is not None)
    results = executor.execute(plan(nodes, cases(**work), Catalogue(), Selection()), Options())
    threading.Thread(target=list, args=(results,), daemon=True).start()
    return card.seconds_to_free(process, signal.SIGTERM)


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    card, submit = Card(), ["submit", "--all-nodes", "--address=local"]
    print("| What is stopped | It had | Free after | Before it exits |\n|---|--:|--:|---|")
    print(f"| `run`, Ctrl-C, in a burn | {command(card, ['run'], _BURN, signal.SIGINT)} |")
    print(f"| `submit`, Ctrl-C, in a burn | {command(card, submit, _BURN, signal.SIGINT)} |")
    print(f"| `submit`, SIGTERM, in `memory` | {command(card, submit, _MEMORY, signal.SIGTERM)} |")
    with ClusterExecutor("local") as executor:
        door = executor.open_door(None)
        for name, work in (("burn", _BURN), ("memory", _MEMORY)):
            print(f"| A hold, SIGTERM, in {name} | {in_a_hold(card, executor, door, name, work)} |")


if __name__ == "__main__":
    main()
