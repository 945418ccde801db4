"""Every default GEMM kernel that the card can run, through the runner and its verification."""

import dataclasses
import random

import pytest

from fleetbench.kernels.kernel import choose, shipped
from fleetbench.schemas.dtypes import DType
from fleetbench.schemas.ops.gemm import Gemm, Layout, Shape
from tests.cases import case_id
from tests.gpu.card import ARCH, BORROWED, CARD, ON_CARD
from tests.tilings import pinned

pytestmark = ON_CARD

EVERY_KERNEL = [
    dataclasses.replace(kernel.case, kernel_arch=arch, iterations=2)
    for arch in (None, *BORROWED)
    for kernel in shipped(arch or ARCH)
    if kernel.case.op == Gemm.op
]


@pytest.fixture
def verified(verified):
    return lambda case: verified(case, pinned(choose(case, ARCH)))


def one_each(cases, key):
    """The first case for each value of `key`, a function of its kernel."""
    found = {}
    for case in cases:
        found.setdefault(key(choose(case, ARCH)), case)
    return list(found.values())


# A kernel's addressing depends on its configuration and on the widths of its types.
EVERY_GEOMETRY = one_each(EVERY_KERNEL, lambda k: (k.config, k.case.dtype.bits))
SIXTEEN_BIT = [case for case in EVERY_KERNEL if case.dtype.bits == 16]


def ragged(case, **changes):
    case = dataclasses.replace(case, **changes)
    rng = random.Random(case.id)
    shape = Shape(*(rng.randrange(130, 700) for _ in range(3)))
    shape = shape._replace(m=shape.m | 1)  # so that no draw is a whole number of tiles
    alpha, beta = (3, -2) if case.dtype.is_integer else (0.75, -1.5)
    return dataclasses.replace(case, shape=shape, batch=rng.randint(2, 3), alpha=alpha, beta=beta)


def resized(cases, *shape, **changes):
    return [dataclasses.replace(case, shape=Shape(*shape), **changes) for case in cases]


@pytest.mark.parametrize("case", [ragged(case) for case in EVERY_KERNEL], ids=case_id)
def test_ragged_batch_with_alpha_and_beta(verified, case):
    outcome = verified(case)
    assert outcome.code.kernel_id == choose(case, ARCH).id
    assert outcome.rates.tflops > 0
    assert not (case.kernel_arch and outcome.code.native)


@pytest.mark.parametrize("case", resized(EVERY_KERNEL, 768, 1536, 768), ids=case_id)
def test_whole_tiles(verified, case):
    assert verified(case).rates.iterations == 2


@pytest.mark.parametrize("case", resized(EVERY_GEOMETRY, 1, 1, 1, beta=1.0), ids=case_id)
def test_one_element(verified, case):
    assert verified(case).evidence.output_digest


@pytest.mark.parametrize(
    "case",
    resized(one_each(SIXTEEN_BIT, lambda k: k.config), 3001, 4100, 136, beta=1.0),
    ids=case_id,
)
def test_several_waves_of_tiles(verified, case):
    assert verified(case).evidence.output_digest


@pytest.mark.parametrize(
    "case",
    [
        case
        for k in (8, 200, 1000)
        for case in resized(
            one_each(SIXTEEN_BIT[:2], lambda k: k.case.out_dtype), 2048, 1536, k, batch=3
        )
    ],
    ids=case_id,
)
def test_output_held_across_tiles_is_stored_however_short_the_next_tile_is(verified, case):
    assert verified(case).evidence.output_digest


@pytest.mark.parametrize(
    "case",
    resized(one_each(EVERY_KERNEL, lambda k: (k.config.family, k.case.dtype)), 70, 50, 8192),
    ids=case_id,
)
def test_long_sums_stay_within_the_tolerance(verified, case):
    assert verified(case).evidence.max_rel_error is not None


@pytest.mark.parametrize(
    "case",
    [
        ragged(case, layout=layout)
        for case in one_each(SIXTEEN_BIT, lambda k: (k.config, k.case.dtype))
        for layout in (Layout.NN, Layout.NT, Layout.TT)
    ],
    ids=case_id,
)
def test_sixteen_bit_types_take_every_layout(verified, case):
    assert verified(case).evidence.output_digest


EVERY_FAMILY = one_each(
    [case for case in SIXTEEN_BIT if case.out_dtype is DType.FP16], lambda k: k.config.family
)


@pytest.mark.parametrize("case", [ragged(case) for case in EVERY_FAMILY], ids=case_id)
def test_digests_repeat_and_follow_the_seed(verified, session, monkeypatch, case):
    first = verified(case).evidence
    monkeypatch.setattr(session, "cache_bytes", 2 * case.footprint)  # rotate through four copies
    again = verified(dataclasses.replace(case, iterations=7)).evidence
    assert again == dataclasses.replace(first, checked_launches=7)
    other = verified(dataclasses.replace(case, seed=2)).evidence
    assert other.input_digest != first.input_digest
    assert other.output_digest != first.output_digest


@pytest.mark.parametrize(
    "case", resized(EVERY_FAMILY, 46_401, 46_500, 40, iterations=1), ids=case_id
)
def test_large_output_of_more_than_2_31_elements(verified, case):
    assert case.size.m * case.size.n > 2**31
    if case.footprint > 0.8 * CARD.memory_bytes:
        pytest.skip("the card has too little memory")
    assert verified(case).evidence.output_digest
