import dataclasses
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetbench.kernels.architectures import architectures
from fleetbench.kernels.kernel import choose, shipped
from fleetbench.kernels.tuning import format_tuning, read_tuning
from fleetbench.plumbing.errors import InputError
from tests.cases import gemm

KERNELS = [kernel for arch in (*architectures(), "sm_100", "gfx950") for kernel in shipped(arch)]
L4 = choose(gemm("fp16:fp32", "512x512x512", "matrix"), "sm_89")
TUNING = {L4.tuning_key: dataclasses.replace(L4.config, stages=3)}
TEXT = format_tuning(TUNING)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tuning") / "tuning.toml"

    def read(text):
        path.write_bytes(text.encode())
        return read_tuning(path)

    return read


@given(st.lists(st.sampled_from(KERNELS), min_size=1, max_size=4), st.data())
def test_what_is_written_reads_back(read, kernels, data):
    tuning = {}
    for kernel in kernels:
        admitted = [
            c for c in kernel.config.neighbours() if kernel.arch.admits(c, kernel.case.dtype)
        ]
        tuning[kernel.tuning_key] = data.draw(st.sampled_from([kernel.config, *admitted]))
    assert read(format_tuning(tuning)) == tuning


def test_a_bom_crlf_and_letter_case_make_no_difference(read):
    assert read("\ufeff" + TEXT.upper().replace("\n", "\r\n")) == TUNING


def test_an_entry_changes_its_own_kernel_and_no_other():
    assert choose(L4.case, "sm_89", TUNING).id != L4.id
    assert choose(L4.case, "sm_86", TUNING) == choose(L4.case, "sm_86")
    other = gemm("fp16", "512x512x512", "matrix")
    assert choose(other, "sm_89", TUNING) == choose(other, "sm_89")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("stages = 3", "stages = 9", "kernel 1: gemm_mma cannot be built for sm_89"),
        ("stages = 3", "stage = 3", "did you mean 'stages'"),
        ("stages = 3", 'stages = 3\nshape = "64x64"', "kernel 1: shape '64x64' is not MxNxK"),
        ("stages = 3", "", "gemm_mma also needs stages"),
        ("stages = 3", 'stages = "3"', "stages must be a whole number"),
        ("warps_m = ", "warps_m = 0 #", "warps_m must be a whole number from 1"),
        ("fp16:fp32", "fp64", "sm_89 has no kernel for fp64 on the matrix pipe"),
        ('"sm_89"', '"sm_90"', "sm_90 runs this with gemm_wgmma"),
        ('"sm_89"', '"sm_50"', "kernel 1: sm_50 is older than"),
        ('"sm_89"', '"l4"', "unknown architecture 'l4'"),
        ("[[kernel]]", "[[kernels]]", "did you mean 'kernel'"),
        ("[[kernel]]", "[[kernel]", "is not valid TOML"),
    ],
)
def test_a_mistake_is_named(read, old, new, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(TEXT.replace(old, new))


def test_two_entries_that_disagree_are_refused(read):
    with pytest.raises(InputError, match="kernel 2: an earlier entry"):
        read(TEXT + TEXT.replace("stages = 3", "stages = 2"))


def test_an_amd_entry_serves_a_card_whose_name_has_suffixes(read):
    case = gemm("fp32", "512x512x512", "vector")
    default = choose(case, "gfx942")
    tuned = dataclasses.replace(default.config, tile_k=8)
    tuning = read(format_tuning({default.tuning_key: tuned}))
    assert choose(case, "gfx942:sramecc+:xnack-", tuning).config == tuned
    assert choose(case, "gfx90a", tuning).config == default.config


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("k_bytes = 64", "k_bytes = 128", "gemm_wmma cannot be built for gfx1201"),  # beyond LDS
        ("waves_n = 4", "waves_n = 2", "gemm_wmma cannot be built for gfx1201"),  # it would spill
        ("tile_m = 128", "tile_m = 96", "gemm_wmma cannot be built for gfx1201"),
        ('"gfx1201"', '"gfx1100"', "gfx1100 has no kernel for fp16 on the matrix pipe"),
        ('"gfx1201"', '"sm_89"', "sm_89 runs this with gemm_mma, not gemm_wmma"),
    ],
)
def test_a_mistake_in_an_amd_entry_is_named(read, old, new, message):
    kernel = choose(gemm("fp16", "512x512x512"), "gfx1201")
    with pytest.raises(InputError, match=message):
        read(format_tuning({kernel.tuning_key: kernel.config}).replace(old, new))
