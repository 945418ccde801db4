"""Keeps tests away from the user's cluster, store and settings."""

import functools
import os
import shutil
import signal
import tempfile
from collections import Counter

import pytest
from hypothesis import settings

# Before NumPy loads. On the tests' small matrices, more threads only spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from fleetbench.kernels.compile import nvrtc
from tests import standin, tools

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Before any test module is imported: the libraries read these once, as they load.
os.environ.update(tools.environment())


# So that a test which names s3:// reaches no server but one that it sets up.
NO_CLOUD = {
    "AWS_ENDPOINT_URL": "http://127.0.0.1:1",
    "AWS_REGION": "us-east-1",
    "no_proxy": ",".join(filter(None, (os.environ.get("no_proxy"), "127.0.0.1"))),
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}
# For each marker: the back end, the architectures that serve, and the card in words.
CARDS = {"gpu": ("cuda", "sm_", "an NVIDIA GPU"), "amd": ("hip", "gfx120", "a Navi4 card")}
# `make test` needs only Python, so these tests, and those that take these fixtures, count as slow.
TOOL_PATHS = (
    "tests/emulator",
    "tests/agent/backends/test_hip.py",
    "tests/agent/backends/test_sycl.py",
)
TOOL_FIXTURES = {"navi4", "browser"}
_left_out = {}


def pytest_addoption(parser):
    parser.addoption("--require-cards", action="store_true", help="fail where a card is lacking")
    parser.addoption("--split-cores", action="store_true", help="give each worker its own cores")


def pytest_configure(config):
    if config.getoption("split_cores") and (worker := getattr(config, "workerinput", None)):
        cores = sorted(os.sched_getaffinity(0))
        shares = min(worker["workercount"], len(cores))
        number = int(worker["workerid"].removeprefix("gw"))
        os.sched_setaffinity(0, cores[number % shares :: shares])


def pytest_itemcollected(item):
    if item.nodeid.startswith(TOOL_PATHS) or TOOL_FIXTURES.intersection(item.fixturenames):
        item.add_marker("slow")


def pytest_ignore_collect(collection_path, config):
    """Without its tool such a module cannot be imported, even to find that it is slow."""
    is_quick_run = "not slow" in config.option.markexpr
    return (is_quick_run and str(collection_path).endswith(TOOL_PATHS)) or None


@pytest.hookimpl(trylast=True)  # after -m and -k have chosen
def pytest_collection_modifyitems(config, items):
    """Leaves out the tests that this machine's cards or NVRTC cannot run, and counts them."""
    reasons = {item: _why_not_here(item) for item in items}
    items[:] = [item for item in items if not reasons[item]]
    config.hook.pytest_deselected(items=[item for item in reasons if reasons[item]])
    _left_out.update(Counter(filter(None, reasons.values())))
    if _left_out and config.getoption("require_cards"):
        pytest.exit(f"the tests need {min(_left_out)}", returncode=pytest.ExitCode.TESTS_FAILED)
    getattr(config, "workeroutput", {})["left_out"] = _left_out


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    """Under xdist only the workers collect, and each collects the same."""
    _left_out.update(getattr(node, "workeroutput", {}).get("left_out", {}))


def pytest_terminal_summary(terminalreporter):
    for reason, count in sorted(_left_out.items()):
        terminalreporter.write_line(f"Left out: {count:,} that need {reason}.")


def _why_not_here(item):
    markers = {mark.name for mark in item.iter_markers()}
    if "nvrtc12" in markers and nvrtc.release() >= (13, 0):
        return "NVRTC 12; `make test-cuda12` runs them"
    return next(filter(None, map(_why_no_card, markers & CARDS.keys())), None)


@functools.cache
def _why_no_card(marker):
    from fleetbench.agent.backends import load

    backend, family, card = CARDS[marker]
    devices = load(backend).discover()
    usable = [device for device in devices if device.ordinal is not None and not device.fault]
    if any((device.arch or "").startswith(family) for device in usable):
        return None
    faults = [str(device.fault) for device in devices if device.fault]
    return f"{card}; {faults[0] if faults else 'none is visible'}"


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    # Ray's sockets lie under this folder, and a socket's path must be short.
    ray_folder = tempfile.mkdtemp(prefix="fb", dir="/tmp")
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("AWS_", "COLUMNS", "FLEETBENCH_", "RAY_", "STANDIN_")):
                patch.delenv(name)
        for name, value in NO_CLOUD.items():
            patch.setenv(name, value)
        patch.setenv("RAY_TMPDIR", ray_folder)
        patch.setenv("FLEETBENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("FLEETBENCH_STORE", str(tmp_path_factory.mktemp("store")))
        yield
    shutil.rmtree(ray_folder, ignore_errors=True)


@pytest.fixture(autouse=True)
def _own_store(_own_environment, tmp_path, monkeypatch):
    monkeypatch.setenv("FLEETBENCH_STORE", str(tmp_path / "default-store"))


@pytest.fixture
def navi4(monkeypatch, tmp_path):
    """Gives this machine one emulated gfx1201, and returns the HIP back end."""
    tools.need("hip")
    from tests.emulator import driver

    return driver.plug(monkeypatch, tmp_path / "amdgpu")


@pytest.fixture
def stand_in(monkeypatch):
    """`stand_in("A100,L4", faults="0:bf16=hang")` gives this machine those cards."""

    def install(gpus, node="here", faults=""):
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        for name, value in standin.environment(gpus, node, faults).items():
            monkeypatch.setenv(name, value)

    return install


@pytest.fixture
def mutate(monkeypatch):
    """Replaces the occurrence of `old` that has this index, in whichever kernel source has it."""
    from fleetbench.kernels.kernel import Program

    def plant(old, new, occurrence=0):
        before_it = Program.sources.fget

        def sources(program):
            files = dict(before_it(program))
            if not (names := [name for name, text in files.items() if old in text]):
                return files  # another kernel of the case, such as its audit
            (name,) = names
            parts = files[name].split(old)
            before, after = parts[: occurrence + 1], parts[occurrence + 1 :]
            assert after
            return files | {name: old.join(before) + new + old.join(after)}

        monkeypatch.setattr(Program, "sources", property(sources))

    return plant
