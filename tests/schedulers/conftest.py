import pytest

from fleetbench import schedulers
from tests.schedulers.made_up import MadeUp, fleet_fixture  # noqa: F401
from tests.scripted import cluster_fixture, hook_fixture  # noqa: F401


@pytest.fixture(autouse=True)
def scheduler(monkeypatch):
    made_up = MadeUp()
    monkeypatch.setitem(schedulers.SCHEDULERS, "slurm", lambda: made_up)
    return made_up
