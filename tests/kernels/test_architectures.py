"""What the table says of AMD's architectures, and what it lets a case do on them."""

import dataclasses

import pytest

from fleetbench.kernels import architectures
from fleetbench.kernels.kernel import choose, shipped
from fleetbench.plumbing.errors import InputError, UnsupportedError
from fleetbench.schemas.dtypes import INPUT_TYPES, Pipe
from tests.cases import gemm

WMMA = "fp16 bf16 fp8_e4m3 fp8_e5m2 int8 int4"
AMD = ["gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1151", "gfx1200", "gfx1201"]


@pytest.mark.parametrize(
    ("arch", "hardware", "ours"),
    [
        ("gfx90a", "fp64 fp32 fp16 bf16 int8", ""),
        ("gfx942:sramecc+:xnack-", "fp64 fp32 tf32 fp16 bf16 int8", ""),
        ("gfx1100", "fp16 bf16 int8 int4", ""),
        ("gfx1151", "fp16 bf16 int8 int4", ""),
        ("gfx1200", WMMA, WMMA),
        ("gfx1201", WMMA, WMMA),
    ],
)
def test_the_matrix_pipe_of_each_amd_architecture_is_pinned(arch, hardware, ours):
    entry = architectures.for_card(arch)
    assert {dtype for dtype, pipe in entry.hardware if pipe is Pipe.MATRIX} == set(hardware.split())
    assert {k.case.dtype for k in shipped(arch) if k.case.pipe is Pipe.MATRIX} == set(ours.split())


@pytest.mark.parametrize("arch", AMD)
def test_every_amd_architecture_has_the_vector_kernels_compiled_for_itself(arch):
    kernels = [kernel for kernel in shipped(arch) if kernel.case.pipe is Pipe.VECTOR]
    assert {f"{k.case.op} {k.case.dtype}" for k in kernels} == {
        "gemm fp64",
        "gemm fp32",
        "adam fp32",
        "memory int32",
        "alu int32",
    }
    assert {(k.program.target, k.is_native) for k in kernels} == {(arch, True)}


@pytest.mark.parametrize("arch", AMD)
@pytest.mark.parametrize("dtype", INPUT_TYPES)
def test_a_matrix_case_gets_a_matrix_kernel_or_is_refused(arch, dtype):
    case = gemm(dtype, "64x64x64")
    if arch.startswith("gfx12") and dtype in WMMA.split():
        assert choose(case, arch).config.family == "gemm_wmma"
        return
    with pytest.raises(UnsupportedError, match=f"{dtype} on the matrix pipe"):
        choose(case, arch)


@pytest.mark.parametrize(
    ("dtype", "arch", "reason", "vendor_may_run_it"),
    [
        ("fp8_e4m3", "gfx1100", "^no fp8_e4m3 on the matrix pipe for gfx1100$", False),
        ("tf32", "gfx1201", "^no tf32 on the matrix pipe for gfx1201$", False),
        ("fp8_e4m3", "gfx942", "fp8 has the FNUZ encoding", False),
        ("bf16", "gfx942", "^gfx942 has bf16 .* fleetbench has no kernel .* --impl vendor", True),
        ("fp16", "sm_70", "^sm_70 has fp16 .* fleetbench has no kernel .* --impl vendor", True),
        ("bf16", "gfx950", "^fleetbench has no kernel for bf16 .* gfx950; try --impl vendor", True),
    ],
)
def test_a_lack_of_hardware_is_told_from_a_lack_of_a_kernel(dtype, arch, reason, vendor_may_run_it):
    case, entry = gemm(dtype, "64x64x64"), architectures.for_card(arch)
    with pytest.raises(UnsupportedError, match=reason):
        choose(case, arch)
    if vendor_may_run_it:
        entry.check_hardware(case)
    else:
        with pytest.raises(UnsupportedError, match=reason):
            entry.check_hardware(case)


@pytest.mark.parametrize(
    ("wanted", "card", "reason"),
    [
        ("sm_80", "gfx1201", "gfx1201 cannot run the kernels of sm_80, which are for NVIDIA GPUs"),
        ("gfx1201", "sm_90", "sm_90 cannot run the kernels of gfx1201, which are for AMD GPUs"),
        ("gfx1201", "gfx1100", "gfx1100 cannot run the kernels of gfx1201$"),
        ("gfx942", "gfx1201", "gfx942 has bf16 on the matrix pipe, but fleetbench has no kernel"),
    ],
)
def test_kernels_that_a_card_cannot_run_are_not_lent_to_it(wanted, card, reason):
    with pytest.raises(UnsupportedError, match=reason):
        choose(gemm("bf16", "64x64x64", kernel_arch=wanted), card)


def test_one_navi4_lends_its_kernels_to_the_other():
    kernel = choose(gemm("bf16", "64x64x64", kernel_arch="gfx1200"), "gfx1201")
    assert (kernel.program.target, kernel.is_native) == ("gfx1201", False)


@pytest.mark.parametrize("name", ["gfx12", "gfx", "gfx1201:", "gfx1201 -O0", "other_amd"])
def test_what_names_no_architecture_is_refused(name):
    with pytest.raises(InputError, match="unknown architecture"):
        architectures.for_card(name)


def test_rows_too_long_for_32_bit_offsets_get_the_variant_with_64():
    def is_guarded(k):
        return dict(choose(gemm("bf16", f"256x128x{k}"), "gfx1201").program.defines)["RAGGED"]

    assert (is_guarded(2**22), is_guarded(2**23)) == (0, 1)


def test_a_grid_that_hip_cannot_launch_is_refused():
    case = gemm("bf16", "8x8x8", batch=2**24 - 1)
    assert choose(case, "gfx1201").config.family == "gemm_wmma"
    with pytest.raises(UnsupportedError, match="16,777,216 tiles are more than HIP can launch"):
        choose(dataclasses.replace(case, batch=2**24), "gfx1201")
