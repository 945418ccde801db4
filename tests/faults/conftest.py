import pytest

from fleetbench.agent.backends import load
from tests.faults.scene import Scene


@pytest.fixture(scope="package")
def stage(request):
    """Gives the shared cluster, or a new one if a test has killed its head."""
    if load("cuda").discover():
        pytest.skip("every host would list this machine's real GPU")
    scenes = []
    wants_dashboard = any("ray_job" in item.name for item in request.session.items)  # slow to start

    def living():
        if scenes and "head" not in scenes[0].hosts.members:
            scenes.pop().close()
        if not scenes:
            scenes.append(Scene(wants_dashboard))
        return scenes[0]

    yield living
    for scene in scenes:
        scene.close()


@pytest.fixture
def scene(stage):
    scene = stage()
    scene.reset()
    yield scene
    if "head" in scene.hosts.members:
        scene.tidy()
