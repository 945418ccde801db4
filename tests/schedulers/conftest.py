from tests.scripted import cluster_fixture, hook_fixture  # noqa: F401
