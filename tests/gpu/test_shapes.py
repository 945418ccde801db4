"""The kernels that are chosen by shape, and the graphs that replay short launches."""

import dataclasses
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from fleetbench.agent.measure import timing
from fleetbench.agent.measure.runner import run_case
from fleetbench.kernels.compile.compilers import compiler_for
from fleetbench.kernels.kernel import choose
from fleetbench.schemas.result import Status
from tests.cases import case_id, gemm
from tests.gpu.card import ARCH, BORROWED, CARD, IS_AMD, ON_CARD
from tests.kernels.compiling import kernel_id
from tests.planted import spoil_one_tile
from tests.tilings import every_split_in_cluster, every_tiling, every_wide_tiling, pinned

pytestmark = ON_CARD

SOURCES = [None, *(arch for arch in BORROWED if arch != "sm_86")]
TILINGS = [kernel for source in SOURCES for kernel in every_tiling(ARCH, source)]
TILINGS += every_split_in_cluster(ARCH)
TILINGS += every_wide_tiling(ARCH)
TILINGS += [k for source in SOURCES for k in every_tiling(ARCH, source, 1, ["tf32", "int4"])][::4]


def drawn(seed):
    rng = random.Random(seed)
    width, k, tokens = (round(2 ** rng.uniform(*span)) for span in ((9, 13), (9, 13), (0, 10)))
    types, layout = rng.choice([("bf16", "tn"), ("fp16", "nt"), ("int8", "tn")])
    return gemm(types, f"{width}x{tokens}x{k}", layout=layout, kernel_arch=rng.choice(SOURCES))


@pytest.mark.parametrize("kernel", TILINGS, ids=kernel_id)
def test_every_tiling_is_right_on_a_ragged_batch(verified, kernel):
    assert not (kernel.is_own and compiler_for(ARCH).build(kernel.program).spilled_bytes)
    assert verified(kernel.case, pinned(kernel)).code.algorithm == str(kernel.config)


def test_every_tiling_catches_the_lowest_bit_of_one_sum(session, mutate):
    spoil_one_tile(mutate)
    with ThreadPoolExecutor() as pool:
        list(pool.map(compiler_for(ARCH).build, (kernel.program for kernel in TILINGS)))
    session._binaries.clear(), session._functions.clear()
    outcomes = [run_case(session, CARD, kernel.case, pinned(kernel)) for kernel in TILINGS]
    session._binaries.clear(), session._functions.clear()
    for kernel, outcome in zip(TILINGS, outcomes, strict=True):
        assert outcome.status is Status.WRONG, kernel
        assert outcome.reason.startswith("1 of "), kernel
        assert len(outcome.evidence.faulty_units) == 1, kernel


SPLIT = [gemm(types, "576x42x3008") for types in ["bf16", *["tf32", "fp64"] * (not IS_AMD)]]
SPLIT += [gemm(types, "70x50x30000", "vector", layout="nt") for types in ("fp32", "fp64")]


@pytest.mark.parametrize("case", [*map(drawn, range(12)), *SPLIT], ids=case_id)
def test_the_chosen_kernel_gives_equal_bits_each_time(verified, session, case):
    first, again = (verified(dataclasses.replace(case, iterations=count)) for count in (1, 300))
    assert first.code.algorithm == str(choose(case, ARCH, units=session.units).config)
    assert first.evidence.output_digest == again.evidence.output_digest
    assert again.evidence.checked_launches == 300


@pytest.mark.parametrize("impl", ["fleetbench", "vendor"])
def test_short_launches_are_replayed_through_every_copy(verified, session, monkeypatch, impl):
    """The runner poisons every copy as the window opens, and checks each at the end."""
    case, record, lengths = gemm("fp16", "256x256x256", impl=impl), session.record, []

    def watched(launches, cleanup):
        lengths.append(len(launches))
        return record(launches, cleanup)

    # A sanitizer slows launches past what counts as short, and they must get a graph there too.
    monkeypatch.setattr(timing, "_SHORT_LAUNCH_S", 0.1)
    monkeypatch.setattr(timing, "_GRAPH_S", 0.2)
    monkeypatch.setattr(session, "record", watched)
    monkeypatch.setattr(session, "cache_bytes", 7 * case.footprint // 2)
    iterations = verified(case).rates.iterations
    assert lengths[-1] % 7 == iterations % lengths[-1] == 0
