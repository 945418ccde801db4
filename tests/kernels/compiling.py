"""What the tests of both compilers share."""

import os
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest

from fleetbench.kernels.kernel import Kernel
from fleetbench.schemas.operands import Scalars
from tests.covering import MATRIX


def kernel_id(kernel):
    return f"{kernel.card_arch}-{kernel.case.id}"


def sampled(kernels, chosen, quick=()):
    """The kernels as parameters. CI runs those in `chosen`, and `make test` those in `quick`."""

    def marks(kernel):
        if kernel.card_arch == "sm_70":
            return (pytest.mark.nvrtc12,)
        if kernel not in chosen:
            return MATRIX
        return () if kernel in quick else (pytest.mark.slow,)

    return [pytest.param(kernel, marks=marks(kernel)) for kernel in kernels]


def launch_of(kernel):
    addresses = defaultdict(int)
    return kernel.config.launch(kernel.case, addresses, Scalars(), units=132)


def compiled_ahead(request, compile_program):
    """A fixture's body: compiles a module's chosen kernels into a cache that outlasts the run."""
    items = [item for item in request.session.items if item.path == request.path]
    specs = [item.callspec for item in items if hasattr(item, "callspec")]
    kernels = [k for spec in specs if isinstance(k := spec.params.get("kernel"), Kernel)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLEETBENCH_CACHE", str(request.config.cache.mkdir("kernels")))
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            for program in {kernel.program for kernel in kernels}:
                pool.submit(compile_program, program)  # a failure recurs in its own test
        yield
