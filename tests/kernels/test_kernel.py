"""What each architecture can do, which kernel it gets, and what that is called."""

import dataclasses

import pytest

from fleetbench.kernels import architectures
from fleetbench.kernels.compile import nvrtc
from fleetbench.kernels.kernel import Program, choose, shipped
from fleetbench.plumbing.errors import InputError, UnsupportedError
from fleetbench.schemas.dtypes import Pipe
from fleetbench.schemas.ops.adam import Adam
from fleetbench.schemas.ops.gemm import Gemm
from tests.cases import gemm

BF16 = gemm("bf16", "8192x8192x8192")


@pytest.mark.parametrize(
    ("arch", "matrix", "vector"),
    [
        ("sm_70", "", "fp64 fp32 fp16"),
        ("sm_75", "fp16 int8 int4", "fp32 fp16"),
        ("sm_80", "fp64 tf32 fp16 bf16 int8 int4", "fp64 fp32 fp16"),
        ("sm_86", "tf32 fp16 bf16 int8 int4", "fp32 fp16"),
        ("sm_89", "tf32 fp16 bf16 int8 int4 fp8_e4m3 fp8_e5m2", "fp32 fp16"),
        ("sm_90", "fp64 tf32 fp16 bf16 fp8_e4m3 fp8_e5m2 int8", "fp64 fp32 fp16"),
    ],
)
def test_each_architecture_has_the_types_that_its_hardware_has(arch, matrix, vector):
    cases = [kernel.case for kernel in shipped(arch)]
    for pipe, types in ((Pipe.MATRIX, matrix), (Pipe.VECTOR, vector)):
        assert {c.dtype for c in cases if (c.op, c.pipe) == (Gemm.op, pipe)} == set(types.split())
    assert Adam.op in {case.op for case in cases}


@pytest.mark.parametrize("arch", [*architectures.architectures(), "sm_87", "sm_100", "sm_120"])
def test_every_default_is_a_configuration_that_the_tuner_would_admit(arch):
    for kernel in shipped(arch):
        assert kernel.arch.admits(kernel.config, kernel.case.dtype), kernel.case.id


@pytest.mark.parametrize(
    ("arch", "family", "target", "is_native"),
    [
        ("sm_80", "gemm_mma", "sm_80", True),
        ("sm_90", "gemm_wgmma", "sm_90a", True),
        ("sm_87", "gemm_mma", "sm_87", False),
        ("sm_100", "gemm_mma", "sm_100", False),
    ],
)
def test_a_card_gets_the_best_kernel_that_it_can_run(arch, family, target, is_native):
    kernel = choose(BF16, arch)
    assert (kernel.config.family, kernel.program.target) == (family, target)
    assert kernel.is_native is is_native


def test_a_borrowed_kernel_keeps_its_id_but_is_compiled_for_the_card_and_marked():
    borrowed = choose(dataclasses.replace(BF16, kernel_arch="sm_80"), "sm_90")
    assert borrowed.id == choose(BF16, "sm_80").id
    assert (borrowed.program.target, borrowed.is_native) == ("sm_90", False)


@pytest.mark.parametrize(
    ("case", "arch", "reason"),
    [
        (gemm("fp8_e4m3", "8x8x8"), "sm_80", "no fp8_e4m3 on the matrix pipe for sm_80"),
        (gemm("int4", "8x8x8"), "sm_100", "no int4"),
        (gemm("int8", "8x8x8", layout="nn"), "sm_80", "layout tn only"),
        (gemm("fp16:fp32", "8x8x8", "vector"), "sm_80", "fp16 output only"),
        (gemm("bf16", "8x8x8", kernel_arch="sm_89"), "sm_80", "cannot run the kernels of sm_89"),
        (gemm("bf16", "8x8x8", kernel_arch="sm_90"), "sm_100", "cannot run the kernels of sm_90"),
        (gemm("fp32", "8x8x8", "vector"), "sm_61", "older than"),
    ],
)
def test_what_a_card_lacks_is_unsupported_with_the_reason(case, arch, reason):
    with pytest.raises(UnsupportedError, match=reason):
        choose(case, arch)


def test_a_misspelt_architecture_gets_a_suggestion():
    with pytest.raises(InputError, match="did you mean 'sm_80'"):
        architectures.named("sm80")


def test_different_kernels_have_different_ids():
    kernels = list(shipped("sm_90"))
    assert len({kernel.id for kernel in kernels}) == len(kernels)


def test_an_id_follows_the_configuration_and_not_the_compiler_or_the_data(monkeypatch):
    kernel = choose(BF16, "sm_80")
    before = kernel.id
    tuned = dataclasses.replace(kernel.config, group=kernel.config.group + 1)
    assert choose(BF16, "sm_80", {kernel.tuning_key: tuned}).id != before
    monkeypatch.setattr(nvrtc, "version", lambda: "nvrtc 99.0")
    assert choose(dataclasses.replace(BF16, seed=9), "sm_80").id == before
    scaled = (dataclasses.replace(BF16, alpha=alpha) for alpha in (2.0, 3.0))
    assert len({choose(case, "sm_80").id for case in scaled}) == 1


def test_an_id_follows_the_code_of_headers_and_not_their_comments(monkeypatch):
    kernel = choose(BF16, "sm_80")
    before, sources = kernel.id, dict(kernel.program.sources)
    header = list(sources)[-1]
    monkeypatch.setattr(Program, "sources", sources)
    sources[header] += "\n\n// a remark\n"
    assert kernel.id == before
    sources[header] += "constexpr int more = 1;\n"
    assert kernel.id != before
