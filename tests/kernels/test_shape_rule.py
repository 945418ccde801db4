"""The rule that fits a kernel to a shape."""

import dataclasses
import functools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fleetbench.kernels.kernel import choose, shipped
from fleetbench.kernels.tuning import format_tuning, parse_tuning
from fleetbench.schemas.dtypes import Pipe
from fleetbench.schemas.operands import Scalars
from fleetbench.schemas.ops.gemm import Gemm, Layout, Shape
from tests.cases import gemm
from tests.tilings import pinned

CARDS = [("sm_90", 132), ("sm_90", 114), ("sm_80", 108), ("sm_89", 58), ("sm_89", 142)]
CARDS += [("gfx1201", 32)]
KINDS = [(types, "matrix") for types in ("bf16", "tf32", "fp64")]
KINDS += [(types, "vector") for types in ("fp32", "fp64")]
extents = st.floats(0, 16).map(lambda exponent: round(2**exponent))


def launch_of(kernel, units):
    at = dict.fromkeys(["a", "b", "d", "checks", "partial_sums"], 0)
    return kernel.config.launch(kernel.case, at, Scalars(), units)


@functools.cache
def fewest_usable(units, blocks, groups=8):
    """The SMs that clusters fill, under the worst division into groups of even sizes."""
    if groups == 1:
        return units - units % blocks
    sizes = range(0, units + 1, 2)
    return min(n - n % blocks + fewest_usable(units - n, blocks, groups - 1) for n in sizes)


@settings(max_examples=40)
@given(
    st.sampled_from([*CARDS, ("sm_90", 16), ("sm_75", 40), ("sm_120", 170)]),
    st.tuples(extents, extents, extents),
    st.data(),
)
def test_any_shape_gets_a_kernel_that_fits_the_card(card, shape, data):
    arch, units = card
    case = data.draw(st.sampled_from([k.case for k in shipped(arch) if k.case.op == Gemm.op]))
    has_layouts = case.dtype.bits == 16 or case.pipe is Pipe.VECTOR
    layout = data.draw(st.sampled_from(Layout)) if has_layouts else Layout.TN
    case = dataclasses.replace(case, shape=Shape(*shape), layout=layout)
    kernel = choose(case, arch, units=units)
    assert kernel.arch.admits(kernel.config, case.dtype)
    assert launch_of(kernel, units).blocks >= 1
    assert launch_of(kernel, units).shared_bytes <= kernel.arch.shared_bytes
    assert kernel.config.partial_sums_bytes(case) <= 4 * units * 2**17
    assert choose(dataclasses.replace(case, seed=7), arch, units=units).config == kernel.config


@pytest.mark.parametrize(("arch", "units"), CARDS)
def test_the_nightly_sizes_keep_the_defaults(arch, units):
    for kernel in shipped(arch):
        assert choose(kernel.case, arch, units=units) == kernel


@pytest.mark.parametrize(("arch", "units"), CARDS)
@pytest.mark.parametrize("shape", ["4096x1x4096", "16x8192x8192", "512x16x32768", "1024x1024x1024"])
def test_a_small_output_is_spread_over_the_card(arch, units, shape):
    kernel = choose(gemm("bf16", shape), arch, units=units)
    assert launch_of(kernel, units).blocks >= 0.45 * units


@pytest.mark.parametrize(("arch", "units"), CARDS)
@pytest.mark.parametrize("shape", ["4096x1x4096", "2048x128x4096", "64x64x65536"])
def test_every_type_spreads_a_small_output_over_the_card(arch, units, shape):
    for case in {k.config: k.case for k in shipped(arch) if k.case.op == Gemm.op}.values():
        kernel = choose(dataclasses.replace(case, shape=Shape.parse(shape)), arch, units=units)
        assert launch_of(kernel, units).blocks >= 0.45 * units, kernel


def test_few_tokens_go_on_the_side_of_wgmma_that_can_be_narrow():
    config = choose(gemm("bf16", "8192x16x8192"), "sm_90", units=132).config
    assert (config.swapped, config.tile_n) == (1, 16)


@settings(max_examples=15)
@given(st.sampled_from([132, 114, 16]), st.tuples(extents, extents, extents))
def test_large_clusters_fit_however_the_sms_are_grouped(units, shape):
    """Else a second wave would halve the rate on some sound cards."""
    case = gemm("bf16", "x".join(map(str, shape)), layout="nt")
    default = choose(case, "sm_90")
    for config in default.config.candidates(case, units, default.arch.shared_bytes):
        work = config.work(case)
        blocks = config.cluster_m * config.cluster_n * work.parts**config.split_in_cluster
        assert blocks <= 8
        if blocks == 4:
            assert work.tasks <= units - 2 * 8
        if blocks > 2 or config.split_in_cluster:
            assert work.tasks <= fewest_usable(units, blocks)


@pytest.mark.parametrize("shape", ["576x42x3008", "832x2x2112", "1088x56x5248"])
def test_a_small_output_with_a_long_k_is_added_up_in_a_cluster(shape):
    kernel = choose(gemm("bf16", shape), "sm_90", units=132)
    assert dict(kernel.program.defines)["CLUSTER_K"] == kernel.config.splits > 1
    assert kernel.config.partial_sums_bytes(kernel.case) == 0


def test_a_block_that_adds_up_in_its_ring_gets_one_task_on_any_shape():
    """A tuning file may ask for such a kernel where the rule would not."""
    small = choose(gemm("bf16", "576x42x3008"), "sm_90", units=132)
    kernel = choose(gemm("bf16", "8192x8192x8192"), "sm_90", {small.tuning_key: small.config}, 132)
    assert launch_of(kernel, 132).blocks == kernel.config.work(kernel.case).tasks > 132


@pytest.mark.parametrize(
    "change", [{"splits": 1}, {"splits": 5}, {"tile_n": 256}, {"tile_n": 224, "stages": 2}]
)
def test_a_split_that_no_cluster_can_hold_is_refused(change):
    default = choose(gemm("bf16", "64x64x64"), "sm_90")
    sound = dataclasses.replace(default.config, tile_n=64, held_boxes=0, splits=4)
    sound = dataclasses.replace(sound, split_in_cluster=1)
    assert default.arch.admits(sound, default.case.dtype)
    assert not default.arch.admits(dataclasses.replace(sound, **change), default.case.dtype)


@pytest.mark.parametrize("shape", ["6912x8x704", "21120x8x832", "7232x40x4480", "21568x168x3456"])
def test_a_cluster_shares_tokens_whose_rows_straddle_or_crowd_lines(shape):
    config = choose(gemm("bf16", shape, layout="nt"), "sm_90", units=132).config
    assert (config.cluster_m if config.swapped else config.cluster_n) > 1


def test_the_ring_holds_no_more_than_a_tile_of_a_short_k():
    assert choose(gemm("bf16", "2048x2048x128", batch=64), "sm_90", units=132).config.stages == 2


@pytest.mark.parametrize(("shape", "blocks_a_unit"), [("1024x768x4096", 1), ("12288x96x512", 2)])
def test_a_small_block_takes_a_whole_sm_only_if_no_other_needs_it(shape, blocks_a_unit):
    kernel = choose(gemm("bf16", shape), "sm_89", units=142)
    launch = launch_of(kernel, 142)
    assert kernel.arch.shared_bytes // launch.shared_bytes == blocks_a_unit
    assert (launch.blocks > 142) == (blocks_a_unit > 1)


@pytest.mark.parametrize(("types", "pipe"), KINDS)
def test_a_tuned_kernel_replaces_the_default_and_leaves_other_shapes_their_own(types, pipe):
    large = choose(gemm(types, "8192x8192x8192", pipe), "sm_90")
    tuned = dataclasses.replace(large.config, group=4)
    tuning, narrow = {large.tuning_key: tuned}, gemm(types, "4096x8x4096", pipe)
    assert choose(large.case, "sm_90", tuning, 132).config == tuned
    assert choose(narrow, "sm_90", tuning, 132) == choose(narrow, "sm_90", units=132)


def test_an_entry_with_a_shape_serves_that_shape_alone():
    default, other = choose(gemm("bf16", "4096x1x4096"), "sm_90"), gemm("bf16", "4096x2x4096")
    tuning = parse_tuning(format_tuning(pinned(default)), "tuning.toml")
    assert choose(default.case, "sm_90", tuning, 132) == default
    assert choose(other, "sm_90", tuning, 132) == choose(other, "sm_90", units=132)


def test_k_is_never_cut_into_more_parts_than_it_has_slices():
    default = choose(gemm("bf16", "64x64x130"), "sm_80")
    kernel = dataclasses.replace(default, config=dataclasses.replace(default.config, splits=8))
    assert launch_of(kernel, 108).blocks == 3


def test_a_tuning_file_need_not_name_the_splits():
    text = """[[kernel]]
        arch = "sm_89"\nop = "gemm"\ndtype = "bf16"\npipe = "matrix"\nfamily = "gemm_mma"
        tile_m = 128\ntile_n = 128\ngroup = 8\nk_bytes = 64\nwarps_m = 2\nwarps_n = 2\nstages = 3"""
    (config,) = parse_tuning(text, "tuning.toml").values()
    assert config.splits == 1
