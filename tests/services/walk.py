"""Four faults from finding to return, under a real scheduler.

The cards' answers are written down, so that the walk costs little more than the scheduler's time.
"""

import os
import shlex

import fleetbench
from tests import standin
from tests.scripted import Listener

NODES = ("n1", "n2", "n3", "n4")
SMALL = {"dtype": "bf16", "shape": "64x64x64"}


def reach(host, programs, folder, monkeypatch, **variables):
    """Puts programs on this process's PATH that run their namesakes on the host."""
    folder.mkdir()
    kept = {k: v for k, v in host.variables.items() if k in ("PATH", "SLURM_CONF")} | variables
    enter = f"nsenter -t {host.pid} -n -m -u -p".split()
    enter += [*host._hosts.user, "env", *(f"{name}={value}" for name, value in kept.items())]
    for name in programs:
        (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join(enter)} {name} "$@"\n')
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")


def walk(fleet, via, folder, out, fail_gate):
    """`out` lists the nodes that are out. `fail_gate` has a gate find a wrong result on n4."""

    def submit(**keywords):
        """Why each node is held."""
        fleet.submit(drain=via, max_drained=4, progress=(heard := Listener()), **keywords)
        assert heard.warnings == []
        held = (text.removeprefix("Holding ") for text in heard.messages if "Holding " in text)
        return dict(text.split(": ", 1) for text in held)

    fleet.has(*NODES)
    fail_gate()
    fleet.faults |= {"GPU-n1-1": ("timeout", "bf16"), "GPU-n2-1": ("wrong", "bf16")}
    fleet.faults["GPU-n4-1"] = ("wrong", "fp16:fp32")
    (folder / "fleet.csv").write_text("node,gpus\nn1,2\nn2,2\nn3,3\nn4,2\n")
    submit(expect=folder / "fleet.csv", **SMALL)
    assert out() == [*NODES]

    # Nothing is repaired. The hung GPU is merely busy, and no file says what n3 should have.
    fleet.faults["GPU-n1-1"] = "busy"
    held = submit(suspects=True)
    assert [held[node].split()[0] for node in NODES] == ["reset", "replace", "inspect", "replace"]

    fleet.faults.clear()
    fleet.swap("n2", 1)
    fleet.swap("n4", 1)
    fleet.cards["n3"].append(standin.card("Made-up", 2, "n3"))
    held = submit(store=folder / "another")
    assert all("this store does not know why" in held[node] for node in NODES)
    held = submit(**SMALL)
    assert all("must still pass" in held[node] for node in NODES)
    assert out() == [*NODES]

    assert submit(suspects=True) == {}
    assert out() == []
    rows = sorted(fleetbench.incidents().rows, key=lambda row: row["node"])
    assert [(row["node"], row["kind"], row["closed_by"]) for row in rows] == [
        ("n1", "failure", "passed"),
        ("n2", "corruption", "swapped"),
        ("n3", "missing", "passed"),
        ("n4", "corruption", "swapped"),
    ]
    for row in rows:
        assert row["opened_at"] < row["drained_at"] < row["closed_at"] < row["returned_at"], row
