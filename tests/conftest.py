"""Keeps tests away from the user's cluster, store and settings."""

import functools
import os
import shutil
import tempfile

import pytest
from hypothesis import settings

from tests import standin, tools

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

# Before any test module is imported: the libraries read these once, as they load.
os.environ.update(tools.environment())


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (reason := _why_no_gpu()):
        pytest.skip(reason)


@functools.cache
def _why_no_gpu():
    from fleetbench.agent.backends import load

    devices = load("cuda").discover()
    if any(device.ordinal is not None and not device.fault for device in devices):
        return None
    faults = [str(device.fault) for device in devices if device.fault]
    return f"needs an NVIDIA GPU: {faults[0] if faults else 'none is visible'}"


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    # Ray's sockets lie under this folder, and a socket's path must be short.
    ray_folder = tempfile.mkdtemp(prefix="fb", dir="/tmp")
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("FLEETBENCH_", "RAY_", "STANDIN_")):
                patch.delenv(name)
        patch.setenv("RAY_TMPDIR", ray_folder)
        patch.setenv("FLEETBENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("FLEETBENCH_STORE", str(tmp_path_factory.mktemp("store")))
        yield
    shutil.rmtree(ray_folder, ignore_errors=True)


@pytest.fixture(autouse=True)
def _own_store(_own_environment, tmp_path, monkeypatch):
    monkeypatch.setenv("FLEETBENCH_STORE", str(tmp_path / "default-store"))


@pytest.fixture
def stand_in(monkeypatch):
    """`stand_in("A100,L4", faults="0:bf16=hang")` gives this machine those cards."""

    def install(gpus, node="here", faults=""):
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        for name, value in standin.environment(gpus, node, faults).items():
            monkeypatch.setenv(name, value)

    return install
