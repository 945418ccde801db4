"""Planted faults on a real card, in each family of kernels."""

import dataclasses

import pytest

from fleetbench.agent.measure import timing
from fleetbench.agent.ops import arithmetic
from fleetbench.schemas.result import Status
from tests.cases import case_id, gemm
from tests.gpu.card import BORROWED, CARD, ON_CARD
from tests.planted import MEMORY, Planted

pytestmark = ON_CARD

SHAPE = "4096x2048x64"
GEMMS = [
    gemm("bf16", SHAPE),
    *(gemm("bf16", SHAPE, kernel_arch=arch) for arch in BORROWED if arch == "sm_80"),
    gemm("fp32", SHAPE, "vector"),
    gemm("bf16", "512x24x16384"),  # narrow tiles, with K split
]


class TestOnTheCard(Planted):
    TIMED_LAUNCH = 450
    BURN_S = 0.2

    @pytest.fixture
    def card(self):
        return CARD

    @pytest.fixture(params=GEMMS, ids=case_id)
    def case(self, request, monkeypatch):
        monkeypatch.setattr(timing, "_MOST_IN_A_GRAPH", 20)  # so that few launches are untimed
        monkeypatch.setattr(timing, "_BURST_S", 1e-4)
        monkeypatch.setattr(arithmetic, "_QUICKLY_CHECKED_BYTES", 2**30)
        return dataclasses.replace(request.param, iterations=500)

    @pytest.fixture(autouse=True)
    def _forget_faulty_kernels(self, session):
        yield
        session._binaries.clear(), session._functions.clear()

    def test_large_memory_test_covers_nearly_all_of_the_card(self, run):
        assert run(MEMORY, Status.OK).evidence.tested_bytes > 0.95 * CARD.memory_bytes
