import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from fleetbench.agent.backends.base import Windows
from fleetbench.agent.measure.runner import run_case
from fleetbench.kernels.compile.compilers import compiler_for
from fleetbench.kernels.helpers import audit_program, spread_program
from fleetbench.kernels.kernel import choose
from fleetbench.plumbing.errors import UnsupportedError
from fleetbench.schemas.case import Impl
from fleetbench.schemas.result import Status
from tests.gpu.card import ARCH, BACKEND, CARD, ON_CARD


def pytest_collection_modifyitems(items):
    """Whole runs go first: once this process has a context, children find the card busy. The
    faults come after the verdict, which must not see the Xids that they leave in the log."""
    first = ("tests/gpu/test_verdict.py", "tests/gpu/test_links.py", "tests/gpu/test_faults.py")
    items.sort(key=lambda item: [not item.nodeid.startswith(name) for name in first])


@pytest.fixture(scope="session")
def session(request):
    _compile_ahead(item for item in request.session.items if item.get_closest_marker(ON_CARD.name))
    with contextlib.closing(BACKEND.open(CARD)) as opened:
        opened.windows = Windows(warm_s=0.001, timed_s=0.001)
        opened.cache_bytes = 0  # one copy of the operands, where small ones would get hundreds
        yield opened


@pytest.fixture
def verified(session):
    """Runs a case, which must pass."""

    def run(case, tuning=None, device=CARD):
        outcome = run_case(session, device, case, tuning or {})
        assert outcome.status is Status.OK, outcome.reason
        return outcome

    return run


def _compile_ahead(items):
    """Fills the cache on all cores, for the tests that have a parameter `case` or `kernel`."""
    programs, build = {audit_program(ARCH), spread_program(ARCH)}, compiler_for(ARCH).build
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if "kernel" in parameters:
            programs.add(parameters["kernel"].program)
        if (case := parameters.get("case")) and case.impl is Impl.FLEETBENCH:
            with contextlib.suppress(UnsupportedError):
                programs.add(choose(case, ARCH).program)
    with ThreadPoolExecutor() as pool:
        for program in programs:
            pool.submit(build, program)  # one that fails will fail again, in its own test
