import pytest

from fleetbench.agent.backends import load
from tests.faults.scene import Scene


@pytest.fixture(scope="package")
def stage():
    """Gives the shared cluster, or a new one if that has lost its head or lacks a dashboard."""
    if load("cuda").discover():
        pytest.skip("every host would list this machine's real GPU")
    scenes = []

    def living(dashboard=False):
        if scenes and "head" not in scenes[0].hosts.members:
            scenes.pop().close()
        if scenes and dashboard and not scenes[0].has_dashboard:
            scenes.pop().close()
        if not scenes:
            scenes.append(Scene(dashboard))
        return scenes[0]

    yield living
    for scene in scenes:
        scene.close()


@pytest.fixture
def scene(stage):
    with stage().in_use() as scene:
        yield scene
