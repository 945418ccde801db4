"""Every kernel compiles, with the real NVRTC, to what it is meant to be."""

import dataclasses
import re
import struct
import subprocess
import tempfile
from importlib import metadata

import pytest

from fleetbench.kernels import architectures
from fleetbench.kernels.compile import cache, nvrtc
from fleetbench.kernels.helpers import audit_launch, audit_program, spread_launch, spread_program
from fleetbench.kernels.kernel import Program, choose, shipped
from fleetbench.kernels.launch import Struct, offsets
from fleetbench.kernels.link_data import LinkData, link_data_launch, link_data_program
from fleetbench.plumbing.errors import RunError
from fleetbench.schemas.dtypes import Pipe
from fleetbench.schemas.ops.gemm import Gemm, Layout, Shape
from tests.cases import adam, gemm
from tests.covering import cover, traits
from tests.kernels.compiling import compiled_ahead, kernel_id, launch_of, sampled
from tests.tilings import every_split_in_cluster, every_tiling, every_wide_tiling

# The most that one block may have, from the CUDA programming guide's table of capabilities.
SHARED_KIB = {
    "sm_70": 96,
    "sm_75": 64,
    "sm_80": 163,
    "sm_86": 99,
    "sm_89": 99,
    "sm_90": 227,
    "sm_100": 227,
    "sm_120": 99,
}
MMA = {
    "fp64": r"DMMA\.",
    "tf32": r"HMMA\.1688\.F32\.TF32",
    "fp16": r"HMMA\.16816\.F32 ",
    "bf16": r"HMMA\.16816\.F32\.BF16",
    "fp8_e4m3": r"QMMA\.16832\.F32\.E4M3\.E4M3",
    "fp8_e5m2": r"QMMA\.16832\.F32\.E5M2\.E5M2",
    "int8": r"IMMA\.16832\.S8\.S8",
    "int4": r"IMMA\.16864\.S4\.S4",
}
WGMMA = {
    "tf32": r"HGMMA\.64x\d+x8\.F32\.TF32",
    "fp16": r"HGMMA\.64x\d+x16\.F32 ",
    "bf16": r"HGMMA\.64x\d+x16\.F32\.BF16",
    "fp8_e4m3": r"QGMMA\.64x\d+x32\.F32\.E4M3\.E4M3",
    "fp8_e5m2": r"QGMMA\.64x\d+x32\.F32\.E5M2\.E5M2",
    "int8": r"IGMMA\.64x\d+x32\.S8\.S8",
}
MATRIX_INSTRUCTIONS = {
    "sm_75": {"fp16": r"HMMA\.1688\.F32", "int8": r"IMMA\.8816\.S8", "int4": r"IMMA\.8832\.S4"},
    "sm_90": MMA | WGMMA,
    # Here mma.sync widens fp8 to fp16, which is one reason why these rows are not `native`.
    "sm_100": MMA | dict.fromkeys(["fp8_e4m3", "fp8_e5m2"], r"[HQ]MMA\."),
}
VECTOR_INSTRUCTIONS = {"fp64": "DFMA", "fp32": "FFMA", "fp16": "HFMA2"}


def kernels_of(arch):
    """The shipped kernels, and each family again with all its other paths switched on."""
    found = list(shipped(arch))
    if arch not in architectures.architectures():  # a newer card: one output type will do
        return [kernel for kernel in found if ":" not in kernel.case.types]
    awkward = {"shape": Shape(333, 517, 301), "beta": 1.0, "layout": Layout.NT}
    families = {k.config.family: k.case for k in reversed(found) if k.case.dtype.bits == 16}
    return found + [
        choose(dataclasses.replace(case, **awkward), arch) for case in families.values()
    ]


KERNELS = [kernel for arch in SHARED_KIB for kernel in kernels_of(arch)]
# The narrower tiles of wgmma are further from any limit, and the tests on a card compile them all.
WIDEST = {(128, 224), (128, 256), (192, 192), (256, 128)}
KERNELS += [k for k in every_tiling("sm_90") if (k.config.tile_m, k.config.tile_n) in WIDEST][::2]
KERNELS += list(every_split_in_cluster("sm_90"))[::16]
KERNELS += [kernel for arch in ("sm_80", "sm_89") for kernel in every_tiling(arch)]
KERNELS += [kernel for arch in ("sm_80", "sm_90") for kernel in every_wide_tiling(arch)]
GEMMS = [k for k in KERNELS if k.case.op == Gemm.op and k.card_arch != "sm_70"]
# What `make test` compiles: a kernel of each family, on the cards that most fleets have.
SAMPLE = {
    "sm_90-alu",
    "sm_90-memory",
    "sm_80-adam-fp32-134217728",
    "sm_80-gemm-bf16-8192x8192x8192-tn",
    "sm_89-gemm-fp32-vector-4096x4096x4096-tn",
    "sm_89-gemm-fp8_e4m3-8192x8192x8192-tn",
    "sm_90-gemm-bf16-8192x8192x8192-tn",
}
QUICK = [kernel for kernel in KERNELS if kernel_id(kernel) in SAMPLE]


def matrix_instruction(kernel):
    return MATRIX_INSTRUCTIONS.get(kernel.card_arch, MMA)[kernel.case.dtype]


def traits_and_instruction(kernel):
    is_matrix = kernel.case.pipe is Pipe.MATRIX
    return traits(kernel) | ({matrix_instruction(kernel)} if is_matrix else set())


CHOSEN = cover([k for k in KERNELS if k.card_arch != "sm_70"], traits_and_instruction, QUICK)


@pytest.fixture(scope="module", autouse=True)
def _compiled_ahead(request):
    yield from compiled_ahead(request, nvrtc.build)


def disassembly(program):
    code = nvrtc.build(program).code
    files = metadata.files("nvidia-cuda-nvdisasm")
    tool = next(file.locate() for file in files if file.name == "nvdisasm")

    def run():
        with tempfile.NamedTemporaryFile(suffix=".cubin") as cubin:
            cubin.write(code)
            cubin.flush()
            return subprocess.check_output([tool, "--print-code", cubin.name])

    return cache.fetch("disassembly", code.hex(), run).decode()


@pytest.mark.parametrize("kernel", sampled(KERNELS, CHOSEN, QUICK), ids=kernel_id)
def test_a_kernel_fits_in_registers_and_shared_memory(kernel):
    binary, launch = nvrtc.build(kernel.program), launch_of(kernel)
    assert launch.shared_bytes + binary.shared_bytes <= 1024 * SHARED_KIB[kernel.card_arch]
    assert binary.spilled_bytes == 0
    assert binary.registers * launch.threads <= 65536
    assert "Potential Performance Loss" not in binary.log  # the assembler serialised wgmma


@pytest.mark.parametrize("kernel", sampled(GEMMS, CHOSEN, QUICK), ids=kernel_id)
def test_a_gemm_holds_the_instructions_meant(kernel):
    code, dtype = disassembly(kernel.program), kernel.case.dtype
    if kernel.case.pipe is Pipe.VECTOR:
        assert code.count(VECTOR_INSTRUCTIONS[dtype]) >= 16
        if architectures.number_of(kernel.card_arch) >= 90:  # where it may start early
            assert code.index("ACQBULK") < code.index("LDG")
        assert not re.search(r" [DHIQ]G?MMA\.", code)
        return
    assert re.search(matrix_instruction(kernel), code)
    if kernel.card_arch == "sm_90" and dtype in WGMMA:
        assert "UTMALDG" in code  # TMA
    elif kernel.card_arch != "sm_75":
        assert "LDGSTS" in code  # cp.async


def compiled_parameters(program):
    """Each parameter's offset and size, from the cubin's EIATTR_KPARAM_INFO records."""
    records = re.findall(rb"\x04\x17\x0c\x00\0{4}(.{8})", nvrtc.build(program).code, re.DOTALL)
    fields = sorted(struct.unpack("<HHI", record) for record in set(records))
    return [(offset, flags >> 18) for _, offset, flags in fields]


def packed_parameters(launch):
    sizes = [struct.calcsize(a.layout) if isinstance(a, Struct) else 128 for a in launch.arguments]
    return list(zip(offsets(launch.arguments), sizes, strict=True))


@pytest.mark.parametrize("kernel", sampled(KERNELS, CHOSEN, QUICK), ids=kernel_id)
def test_arguments_are_packed_where_the_compiled_code_reads_them(kernel):
    assert packed_parameters(launch_of(kernel)) == compiled_parameters(kernel.program)


@pytest.mark.parametrize(
    "arch", [pytest.param(a, marks=[pytest.mark.nvrtc12] * (a == "sm_70")) for a in SHARED_KIB]
)
def test_the_audit_spread_and_link_data_compile_and_take_their_arguments(arch):
    audit, spread = audit_launch(0, 16, 0, 0, 0), spread_launch(0, 0, 0, 1, 16)
    assert packed_parameters(audit) == compiled_parameters(audit_program(arch))
    assert packed_parameters(spread) == compiled_parameters(spread_program(arch))
    link_data = link_data_launch(0, LinkData(0, 4096), None)
    assert packed_parameters(link_data) == compiled_parameters(link_data_program(arch))


@pytest.mark.parametrize("unroll", [1, 2, 4, 8])
def test_adam_unrolls_its_wide_loads_without_spills(unroll):
    kernel = choose(adam(2**20), "sm_80")
    config = dataclasses.replace(kernel.config, unroll=unroll)
    program = dataclasses.replace(kernel, config=config).program
    assert nvrtc.build(program).spilled_bytes == 0
    assert len(re.findall(r"LDG\.\S*128", disassembly(program))) == 4 * unroll


def test_borrowed_source_on_hopper_uses_the_instruction_of_its_own_architecture():
    code = disassembly(choose(gemm("bf16", "512x512x512", kernel_arch="sm_80"), "sm_90").program)
    assert re.search(MMA["bf16"], code)
    assert "GMMA" not in code


def test_a_compiler_error_is_one_line_that_names_the_kernel():
    with pytest.raises(RunError, match=r"^adam does not compile for sm_80: .*error.*\Z"):
        nvrtc.build(Program("adam", "sm_80"))  # its constants are missing


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["tn", "nt"])
def test_few_of_fp32s_products_read_two_operands_from_one_bank(layout):
    """Edits far from the loop can change this. On an H200, 565 such cost 10% against 148."""
    kernel = choose(gemm("fp32", "4096x4096x4096", "vector", layout=layout), "sm_90")
    conflicts, kept = 0, {}
    for sources in re.findall(r"FFMA R\d+, ([^;]*);", disassembly(kernel.program)):
        operands = list(enumerate(re.findall(r"R(\d+)(\.reuse)?", sources)))
        banks = [int(number) % 2 for place, (number, _) in operands if kept.get(place) != number]
        conflicts += len(banks) > len(set(banks))
        kept = {place: number for place, (number, reuse) in operands if reuse}
    assert 0 < conflicts < 200
