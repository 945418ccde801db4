from tests.schedulers.made_up import fleet_fixture  # noqa: F401
