"""Separate hosts with a token and no shared disk."""

import pytest

from tests.faults.scene import TYPES, table, work

pytestmark = pytest.mark.slow


@pytest.fixture
def scene(stage):
    """With the dashboard, which `ray job submit` needs, and which is slow to start."""
    with stage(dashboard=True).in_use() as scene:
        yield scene


def test_submit_needs_no_shared_disk_and_leaves_the_token_nowhere(scene):
    token = {"RAY_AUTH_TOKEN": scene.hosts.token, "RAY_AUTH_TOKEN_PATH": None}
    scene.submit(variables=token).ends(0)
    assert scene.statuses() == table()
    assert {row["compiler_version"] for row in scene.rows()} == {"the job's"}
    assert not scene.n1.file(scene.store).exists()
    assert scene.hosts.token not in repr(scene.rows())
    places = [scene.head.file(scene.store), *(h.file("ray") for h in scene.hosts.members.values())]
    files = [path for place in places for path in place.rglob("*") if path.is_file()]
    assert {"settings.json", "raylet.out"} <= {path.name for path in files}
    assert [path for path in files if scene.hosts.token.encode() in path.read_bytes()] == []


def test_submit_runs_as_a_ray_job(scene):
    store = scene.head.disk / scene.store
    submit = scene.head.fleetbench("submit", "--all-nodes", "--store", store, *work(TYPES))
    dashboard = "http://127.0.0.1:8265"
    done = scene.head.run(scene.head.ray("job", "submit", "--address", dashboard, "--", *submit))
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Using the Ray cluster at" in done.stdout
    assert scene.hosts.token not in done.stdout + done.stderr
    assert scene.statuses() == table()
    scene.await_quiet()


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"RAY_AUTH_TOKEN": "not-the-right-one"}, "refused the token in RAY_AUTH_TOKEN;"),
        ({}, "there is no token here;"),
        ({"RAY_AUTH_TOKEN_PATH": "/nowhere"}, "there is no token in /nowhere;"),
        ({"RAY_AUTH_MODE": "disabled"}, "it wants a token"),
    ],
    ids=["wrong", "missing", "missing file", "turned off"],
)
def test_a_wrong_or_missing_token_gets_one_line(scene, variables, words):
    output = scene.submit(variables={"RAY_AUTH_TOKEN_PATH": None} | variables).ends(3)
    (line,) = output.splitlines()
    assert words in line
    assert "not-the-right-one" not in line
