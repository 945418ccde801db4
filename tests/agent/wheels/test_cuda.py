"""The real thing: `wheels` builds PyCUDA, and half a gigabyte reaches a node that has only Ray."""

import json
import os
import subprocess
import sys

import pytest

from tests.agent.wheels import bare, probe
from tests.faults.hosts import ADDRESS, Hosts
from tests.tools import INSTALLED, need

FLEETBENCH = [sys.executable, "-m", "fleetbench.cli"]


@pytest.mark.install
@pytest.mark.timeout(1800)
def test_a_nodes_child_finds_pycuda_nvrtc_and_cublas(tmp_path):
    need("netns")
    wheels = tmp_path / "wheels"
    compiler = tmp_path / "c++"  # PyCUDA builds much sooner unoptimised, and runs nothing here
    compiler.write_text('#!/bin/sh\nexec c++ "$@" -O0\n')
    compiler.chmod(0o755)
    variables = os.environ | {"CXX": str(compiler), "FLEETBENCH_CACHE": str(INSTALLED / "cache")}
    build = [*FLEETBENCH, "wheels", "--extra", "cuda13", "--out", wheels]
    subprocess.run(build, env=variables, check=True)
    with Hosts(bare.python_with_only_ray(tmp_path / "bare")) as hosts:
        head = hosts.head()
        node = hosts.worker("n1", "", "--num-cpus=1", counted=0, FLEETBENCH_BACKENDS=probe.PLUG_IN)
        work = ["--backend", "cpu", "--dtype", "fp32", "--shape", "128x128x128"]
        submit = [*FLEETBENCH, "submit", "--address", ADDRESS, "--all-nodes", "--wheels", wheels]
        head.run([*submit, *work], check=True)
        found = json.loads(node.file("found.json").read_text())
    kept = f"{hosts.disk}/.cache/fleetbench/wheels/"
    assert found["pycuda"].startswith(kept)
    assert found["cublaslt"].startswith(kept)
    assert found["cubin"] > 0
    assert found["lacks"] in (None, "libcuda.so.1")  # the driver's own library
