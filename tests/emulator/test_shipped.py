"""The compiled code of every shipped HIP kernel, through the real back end and runner."""

import dataclasses
import random
from importlib import resources

import pytest

from fleetbench.agent.measure.runner import run_case
from fleetbench.kernels.architectures import for_card
from fleetbench.kernels.compile import hiprtc
from fleetbench.kernels.kernel import choose, shipped
from fleetbench.schemas.ops.gemm import Gemm, Layout, Shape
from fleetbench.schemas.result import Status
from tests.cases import adam, case_id, gemm
from tests.covering import covering, repeats
from tests.emulator.oracle import check_adam, check_gemm
from tests.tilings import pinned

ARCH = "gfx1201"
GEMMS = [kernel.case for kernel in shipped(ARCH) if kernel.case.op == Gemm.op]
DEFAULT_OUTPUTS = [case for case in GEMMS if case.out_dtype is case.dtype.outputs[0]]


def whole(case, tuning=None):
    """Two tiles each way, and three slices deep, so that both of LDS's buffers are used again."""
    rows, columns, depth = choose(case, ARCH, tuning).config._whole(case.dtype)
    return dataclasses.replace(case, shape=Shape(2 * columns, 2 * rows, 3 * depth))


def ragged(case, tuning=None, **changes):
    """Odd extents, of which the last tile or slice holds a random part."""
    case = dataclasses.replace(whole(case, tuning), **changes)
    rng = random.Random(case.id)
    shape = Shape(*(size - (rng.randrange(size // 3) | 1) for size in case.size))
    alpha, beta = (3, -2) if case.dtype.is_integer else (0.75, -1.5)
    return dataclasses.replace(case, shape=shape, batch=2, alpha=alpha, beta=beta)


def paths_of(case):
    """The sources load and store by a type's width, and the ragged test runs every type."""
    widths = case.dtype.bits, case.out_dtype.bits
    family, is_ragged = choose(case, ARCH).config.family, case.size != whole(case).size
    return {(family, widths), (family, case.layout, is_ragged)}


def types_of(case):
    """The input's type chooses the instruction, and the output's how the sums are stored."""
    return {(case.pipe, "in", case.dtype), (case.pipe, "out", case.out_dtype)}


def run(session, card, case):
    outcome = run_case(session, card, case, pinned(choose(case, ARCH)))
    assert outcome.status is Status.OK, outcome.reason
    assert outcome.code.kernel_id.removesuffix("+audit") == choose(case, ARCH).id
    return outcome


def test_every_source_is_among_those_run_here():
    """`memory` and `alu` run in test_planted.py, `audit` and `spread` in test_contract.py, and
    `link_data` in test_links.py."""
    root = resources.files("fleetbench.kernels")
    files = (*(root / "hip").iterdir(), *(root / "portable").iterdir())
    names = {path.stem for path in files if path.suffix in (".hip", ".cu")}
    others = {"adam", "audit", "spread", "memory", "alu", "link_data"}
    assert names == {choose(case, ARCH).program.name for case in GEMMS} | others
    assert for_card("gfx1200").configs == for_card(ARCH).configs


@pytest.mark.parametrize("case", covering([ragged(case) for case in GEMMS], types_of), ids=case_id)
def test_a_ragged_batch_with_alpha_and_beta_matches_float64(session, card, case):
    check_gemm(session, case)
    run(session, card, case)


@pytest.mark.parametrize("case", covering([whole(case) for case in GEMMS], paths_of), ids=case_id)
def test_whole_tiles_match_float64(session, card, case):
    assert dict(choose(case, ARCH).program.defines)["RAGGED"] == 0
    check_gemm(session, case)
    run(session, card, case)


@pytest.mark.parametrize(
    "case",
    covering(
        [
            ragged(case, layout=layout)
            for case in DEFAULT_OUTPUTS
            for layout in (Layout.NN, Layout.NT, Layout.TT)
            if case.dtype.bits >= 16
        ]
        + [
            dataclasses.replace(whole(case), layout=Layout.NT, batch=2, beta=1.0)
            for case in DEFAULT_OUTPUTS
            if case.dtype.bits >= 16
        ],
        paths_of,
    ),
    ids=case_id,
)
def test_every_layout_matches_float64(session, case):
    check_gemm(session, case)


@pytest.mark.parametrize(
    "case", covering([ragged(case) for case in DEFAULT_OUTPUTS], paths_of), ids=case_id
)
def test_extents_around_a_chunk_and_a_fragment_match_float64(session, case):
    for shape in (1, 1, 1), (7, 17, 2), (8, 16, 9), (9, 15, 31), (17, 3, 33), (33, 1, 130):
        check_gemm(session, dataclasses.replace(case, shape=Shape(*shape)))


def test_bands_of_tiles_cover_the_output(session):
    """More than one band, the last of them short and walked backwards."""
    case = ragged(gemm("int8", "1x1x1"))
    config = choose(case, ARCH).config
    shape = Shape(2 * config.tile_n + 1, (config.group + 2) * config.tile_m + 1, 5)
    check_gemm(session, dataclasses.replace(case, shape=shape, batch=1))


@pytest.mark.parametrize("dtype", ["fp16", "fp32", *repeats("int4", "fp64")])
def test_a_sample_of_what_the_tuner_would_try_matches_float64(session, dtype):
    default = choose(next(case for case in GEMMS if case.dtype == dtype), ARCH)
    case = default.case
    configs = [c for c in default.config.neighbours() if default.arch.admits(c, case.dtype)]
    random.Random(dtype).shuffle(configs)
    layouts = [Layout.TN] * 3 if case.dtype.bits < 16 else [Layout.TN, Layout.NT, Layout.NN]
    while layouts:
        tuning = {default.tuning_key: configs.pop()}
        trial = ragged(case, tuning, layout=layouts[-1])
        # One that spills would not win, and the emulator has no scratch memory.
        if not hiprtc.build(choose(trial, ARCH, tuning).program).spilled_bytes:
            check_gemm(session, trial, pinned(choose(trial, ARCH, tuning)))
            layouts.pop()


@pytest.mark.parametrize("elements", [1, 2**14, 10_007])
def test_adam_matches_float64(session, card, elements):
    check_adam(session, adam(elements))
    run(session, card, adam(elements))


def test_a_burn_is_audited_on_the_card(session, card):
    case = dataclasses.replace(ragged(gemm("fp8_e4m3:fp32", "1x1x1")), burn_s=1.0)
    assert run(session, card, case).rates.iterations > 1
