"""What the schedulers' programs print in versions and states that tests/services does not have."""

import pytest

from fleetbench.plumbing.errors import RunError
from fleetbench.schedulers.base import NodeState
from fleetbench.schedulers.kubernetes import Kubernetes
from fleetbench.schedulers.slurm import Slurm

OURS = "fleetbench: reset GPU-1: timeout (as of run 20270101-000000-abcdef)"
FEWER = "gres/gpu count reported lower than configured (7 < 8)"
INVALID = "Slurm finds its registration invalid"


@pytest.fixture
def prints(tmp_path, monkeypatch):
    def install(text):
        for name in ("sinfo", "scontrol", "kubectl"):
            (tmp_path / name).write_text(f"#!/bin/sh\necho '{text}'")
            (tmp_path / name).chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    return install


@pytest.mark.parametrize(
    ("line", "state"),
    [
        (f"drained*|{OURS} : Not responding", NodeState(True, OURS, unready="it is down")),
        (f"drained|{OURS} : Not responding : reboot issued", NodeState(True, OURS)),
        (f"draining@|{OURS}", NodeState(True, OURS, unready="it awaits a reboot")),
        (f"drained|{OURS} : mine now", NodeState(True, f"{OURS} : mine now")),
        (f"inval|{FEWER}", NodeState(True, FEWER, is_reason_lost=True, unready=INVALID)),
        (f"drained|{FEWER}", NodeState(True, FEWER, is_reason_lost=True)),
        ("idle~|none", NodeState(False, "none")),
    ],
)
def test_what_slurm_adds_to_a_reason_is_told_from_what_people_write(prints, line, state):
    prints(f"n1|{line}")
    assert Slurm().nodes() == {"n1": state}


def test_what_kubectl_prints_in_place_of_json_is_quoted(prints):
    prints("Please log in at the portal")
    with pytest.raises(RunError, match=r"`kubectl get nodes .*`.*: Please log in at the portal"):
        Kubernetes().nodes()
