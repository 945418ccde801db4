"""A cluster whose hosts have Ray and nothing else, and no network beyond themselves.

`make test-oldest` runs this under the oldest Ray too.
"""

import json
import sys

import pytest

from fleetbench.agent.wheels import building
from tests import standin
from tests.agent.wheels import bare
from tests.faults.hosts import ADDRESS, Hosts

pytestmark = pytest.mark.slow
FACTS = "SELECT node, status, reason, max_rel_error FROM results ORDER BY ALL"


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    return bare.repack(building.requirements(["cpu"]), tmp_path_factory.mktemp("w") / "wheels")


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    with Hosts(bare.python_with_only_ray(tmp_path_factory.mktemp("bare"))) as hosts:
        hosts.head(FLEETBENCH_CACHE="/dev/null/read-only")
        worker = hosts.worker("n1", "L4,L4", "--num-cpus=1")
        assert "ModuleNotFoundError" in worker.run([worker.python, "-c", "import numpy"]).stderr
        yield hosts


def submit(hosts, tag, *flags):
    """The submitter has an environment of its own, with the cluster's Ray."""
    head, command = hosts.members["head"], [sys.executable, "-m", "fleetbench.cli"]
    work = ["--dtype", "fp32", "--shape", "128x128x128", "--store", tag]
    done = head.run([*command, "submit", "--address", ADDRESS, "--all-nodes", *work, *flags])
    assert done.returncode in (0, 1), done.stderr
    rows = head.run([*command, "query", FACTS, "--store", tag, "--format", "json"], check=True)
    return done, json.loads(rows.stdout)


def test_without_wheels_each_gpu_has_a_row_that_names_the_cure(hosts):
    done, rows = submit(hosts, "without")
    assert done.returncode == 1
    assert [(row["node"], row["status"]) for row in rows] == [("n1", "error")] * 2
    assert all("--wheels" in row["reason"] for row in rows)


def test_with_wheels_results_are_verified_and_the_next_run_moves_nothing(hosts, wheels):
    kept = hosts.members["n1"].file(".cache/fleetbench/wheels")
    unpacked = set()
    for backend, devices in (("cpu", 1), (standin.PLUG_IN.partition("=")[0], 2)):
        done, rows = submit(hosts, backend, "--backend", backend, "--wheels", wheels)
        assert [(row["node"], row["status"]) for row in rows] == [("n1", "ok")] * devices, rows
        assert all(row["max_rel_error"] < 1e-4 for row in rows)
        assert done.returncode == 0
        unpacked |= {path.stat().st_mtime_ns for path in kept.glob("*/contents.json")}
    assert len(unpacked) == 1
