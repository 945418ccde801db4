"""Shorthands for the tests of executors."""

import time

from fleetbench.agent.executor import Options
from fleetbench.agent.planning import plan
from fleetbench.agent.selection import Selection
from fleetbench.schemas.skus import Catalogue
from fleetbench.schemas.suite import cases

# Each of Ray's processes loads these if it finds them, which slows its start. So the hosts of the
# tests' clusters have them only where they need them. The private Ray finds them all.
RAYS_EXTRAS = ("aiohttp", "dpctl", "opencensus")
FOR_SUBMITTERS = ("pyarrow", "pydantic")
ABSENT = "raise ModuleNotFoundError(__name__)"


def plan_for(nodes, dtype, /, shape="48x40x32", **choices):
    return plan(nodes, cases(dtype=dtype, shape=shape), Catalogue(), Selection(**choices))


def outcomes(batches, planned):
    """By device id and types, once it is seen that each case has exactly one."""
    results = [result for batch in batches for result in batch]
    keys = [(target.device_id, case.id) for target, case, _ in results]
    assert sorted(keys) == sorted((t.device_id, case.id) for t in planned for case in t.cases)
    return {(target.device_id, case.types): outcome for target, case, outcome in results}


def run(executor, planned, **options):
    return outcomes(executor.execute(planned, Options(**options)), planned)


def statuses(found):
    return {key: str(outcome.status) for key, outcome in found.items()}


def eventually(condition, limit_s=60):
    deadline = time.monotonic() + limit_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came to pass"
        time.sleep(0.1)
    return value
