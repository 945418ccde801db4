"""Draining and returning a node for its links."""

import pytest

import fleetbench
from tests import scripted_links

pytestmark = pytest.mark.slow


def test_a_node_returns_only_once_it_has_passed_the_link_test_that_it_failed(
    scheduler, monkeypatch
):
    cluster = scripted_links.install(monkeypatch)
    cluster.has(**{f"n{number}": "Made-up,Made-up" for number in range(4)})
    cluster.faults = {"n2": {"slow_nic": 1}}
    cluster.submit(drain="slurm")
    assert scheduler.out == ["n2"]
    assert "all-to-all is slow through this GPU's NIC" in scheduler.states["n2"].reason

    cluster.faults = {}
    fleetbench.accept(node="n2", reason="it has a new cable")
    fleetbench.submit(node="n2", wait=0)
    ((_, step, reason, _),) = fleetbench.drain("slurm").steps
    assert step == "hold"
    assert reason.endswith(" all-to-all-64KiB: run `fleetbench submit --suspects --drain slurm`")

    fleetbench.submit(suspects=True, drain="slurm", wait=0)
    assert scheduler.out == []
    (incident,) = fleetbench.incidents().rows
    assert (incident["kind"], incident["cause_code"]) == ("link", "nic")
    assert incident["returned_at"]
