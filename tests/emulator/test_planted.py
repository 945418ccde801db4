"""The compiled gfx1201 code catches the faults that a real card's does."""

import dataclasses

import pytest

from fleetbench.schemas.ops.host_copy import HostCopy
from tests.cases import gemm
from tests.covering import repeats
from tests.planted import Planted

pytestmark = pytest.mark.slow


class TestEmulated(Planted):
    ROUNDS = 3

    # The pipes share their checks, and test_shapes.py plants a fault in each tiling of both.
    @pytest.fixture(params=[("fp16", "matrix"), *repeats(("fp32", "vector"))], ids=["wmma", "valu"])
    def case(self, request):
        dtype, pipe = request.param
        return dataclasses.replace(gemm(dtype, "512x256x32", pipe), iterations=6)

    @pytest.fixture
    def audited_case(self):
        """One small GEMM is enough here, as the audit is the same after any."""
        return gemm("fp16", "128x128x32", iterations=6)

    @pytest.fixture(autouse=True)
    def _small_copies(self, monkeypatch):
        monkeypatch.setattr(HostCopy, "copy_bytes", 2**16)
