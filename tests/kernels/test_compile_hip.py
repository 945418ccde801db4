"""Every HIP kernel compiles, with the real hipRTC, to what it is meant to be."""

import dataclasses
import re

import numpy as np
import pytest

from fleetbench.agent.measure.encoding import decode
from fleetbench.agent.planning import plan
from fleetbench.agent.selection import Selection
from fleetbench.kernels.compile import hiprtc
from fleetbench.kernels.helpers import audit_launch, audit_program, spread_launch, spread_program
from fleetbench.kernels.kernel import choose, shipped
from fleetbench.kernels.launch import pack
from fleetbench.kernels.link_data import LinkData, link_data_launch, link_data_program
from fleetbench.schemas.device import Node
from fleetbench.schemas.dtypes import DType, Pipe
from fleetbench.schemas.ops.gemm import Gemm
from fleetbench.schemas.skus import Catalogue
from fleetbench.schemas.suite import cases
from tests.cases import adam, gemm
from tests.covering import cover, covering
from tests.kernels.compiling import compiled_ahead, kernel_id, launch_of, sampled
from tests.standin import card
from tests.tools import need

pytestmark = pytest.mark.slow

TARGETS = ["gfx1200", "gfx1201", "gfx1100", "gfx90a", "gfx942"]
LDS_BYTES = 64 * 1024
WMMA = {
    "fp16": "v_wmma_f32_16x16x16_f16",
    "bf16": "v_wmma_f32_16x16x16_bf16",
    "fp8_e4m3": "v_wmma_f32_16x16x16_fp8_fp8",
    "fp8_e5m2": "v_wmma_f32_16x16x16_bf8_bf8",
    "int8": "v_wmma_i32_16x16x16_iu8",
    "int4": "v_wmma_i32_16x16x32_iu4",
}
FMA = {"fp32": r"v_(dual_|pk_)?fmac?_f32", "fp64": r"v_fmac?_f64"}
WIDE_LOAD = r"global_load_(?:b128|dwordx4)"


def kernels_of(arch):
    """The shipped kernels, and each type again with all its other paths switched on."""
    found = list(shipped(arch))
    for dtype, pipe in {(k.case.dtype, k.case.pipe): 0 for k in found if k.case.op == Gemm.op}:
        layouts = ["tn"] if dtype.bits < 16 else ["tn", "nt"]
        for layout in layouts if arch == "gfx1201" else layouts[-1:]:
            found.append(choose(gemm(dtype, "333x517x301", pipe, beta=1, layout=layout), arch))
    return found


KERNELS = [kernel for arch in TARGETS for kernel in kernels_of(arch)]
GEMMS = [kernel for kernel in KERNELS if kernel.case.op == Gemm.op]
WHOLE = [kernel for kernel in shipped("gfx1201") if kernel.case.pipe is Pipe.MATRIX]
CHOSEN = cover(KERNELS, given=cover(WHOLE, lambda kernel: {kernel.case.dtype.bits}))


@pytest.fixture(scope="module", autouse=True)
def _compiled_ahead(request):
    need("hip")
    yield from compiled_ahead(request, hiprtc.disassemble)


def matrix_instructions(program):
    return set(re.findall(r"\bv_(?:wmma|mfma)\w+", hiprtc.disassemble(program)))


def argument_bytes(program):
    """From the code object's metadata. MessagePack puts 0xCC before a byte of 128 or more."""
    code = hiprtc.build(program).code
    return re.search(rb"\.kernarg_segment_size\xcc?(.)", code, re.DOTALL)[1][0]


@pytest.mark.parametrize("kernel", sampled(KERNELS, CHOSEN), ids=kernel_id)
def test_a_kernel_fits_in_registers_and_lds_and_takes_its_arguments(kernel):
    binary, launch = hiprtc.build(kernel.program), launch_of(kernel)
    lds_bytes = binary.shared_bytes + launch.shared_bytes
    assert (binary.spilled_bytes, binary.log) == (0, "")
    assert lds_bytes == kernel.config.shared_bytes(kernel.case.dtype) <= LDS_BYTES
    assert len(pack(launch.arguments)) == argument_bytes(kernel.program)


@pytest.mark.parametrize("kernel", sampled(GEMMS, CHOSEN), ids=kernel_id)
def test_a_gemm_holds_the_instructions_meant(kernel):
    code, dtype = hiprtc.disassemble(kernel.program), kernel.case.dtype
    assert re.search(WIDE_LOAD, code)
    assert not re.search(r"\b(scratch|flat)_", code)
    if kernel.case.pipe is Pipe.VECTOR:
        assert len(re.findall(FMA[dtype], code)) >= 64
        assert not matrix_instructions(kernel.program)
    else:
        assert matrix_instructions(kernel.program) == {WMMA[dtype]}


@pytest.mark.parametrize("kernel", sampled(WHOLE, CHOSEN), ids=kernel_id)
def test_the_main_loop_multiplies_while_its_loads_are_on_their_way(kernel):
    code = hiprtc.disassemble(kernel.program)
    between_barriers = code.split("s_barrier_wait")[1]
    loop = between_barriers[between_barriers.index("global_load") :]
    steps = re.findall(r"^(global_load|v_wmma|s_wait_loadcnt|ds_store)", loop, re.MULTILINE)
    assert list(dict.fromkeys(steps)) == ["global_load", "v_wmma", "s_wait_loadcnt", "ds_store"]
    assert "v_wmma" not in loop[loop.index("s_wait_loadcnt") :]
    assert set(re.findall(r"^ds_\w+", loop, re.MULTILINE)) == {"ds_load_b128", "ds_store_b128"}
    assert len(re.findall(r"^v_(?!wmma)", loop, re.MULTILINE)) <= 16


def test_the_default_suite_on_gfx1201_runs_fp8_on_wmma_in_the_ocp_encoding():
    node = Node("navi", (card("Navi4"),))
    (target,) = plan([node], cases(), Catalogue(), Selection(all_nodes=True))
    fp8 = {case.dtype: case for case in target.cases if case.dtype.startswith("fp8")}
    found = {dtype: matrix_instructions(choose(c, "gfx1201").program) for dtype, c in fp8.items()}
    assert found == {dtype: {WMMA[dtype]} for dtype in ("fp8_e4m3", "fp8_e5m2")}
    # Under FNUZ, these bytes would be 1.0 and NaN.
    for dtype in (DType.FP8_E4M3, DType.FP8_E5M2):
        assert decode(np.array([0x40, 0x80], np.uint8), dtype).tolist() == [2.0, -0.0]


@pytest.mark.parametrize("arch", TARGETS)
def test_the_audit_spread_and_link_data_compile_and_take_their_arguments(arch):
    audit, spread = audit_launch(0, 16, 0, 0, 0), spread_launch(0, 0, 0, 1, 16)
    assert len(pack(audit.arguments)) == argument_bytes(audit_program(arch))
    assert len(pack(spread.arguments)) == argument_bytes(spread_program(arch))
    link_data = link_data_launch(0, LinkData(0, 4096), None)
    assert len(pack(link_data.arguments)) == argument_bytes(link_data_program(arch))


@pytest.mark.parametrize("unroll", [1, 2, 4, 8])
def test_adam_issues_all_its_wide_loads_before_it_waits_for_one(unroll):
    kernel = choose(adam(2**20), "gfx1201")
    config = dataclasses.replace(kernel.config, unroll=unroll)
    program = dataclasses.replace(kernel, config=config).program
    code = hiprtc.disassemble(program)
    before_a_wait = code[code.index("global_load_b128") :].partition("s_wait_loadcnt")[0]
    assert len(re.findall(WIDE_LOAD, before_a_wait)) == 4 * unroll
    assert hiprtc.build(program).spilled_bytes == 0


def neighbours_of(case):
    default = choose(case, "gfx1201")
    return [
        dataclasses.replace(default, config=config)
        for config in default.config.neighbours()
        if default.arch.admits(config, case.dtype) and config.group == default.config.group
    ]


@pytest.mark.parametrize(
    "kernel",
    covering(
        [
            *neighbours_of(gemm("fp16", "333x517x301", layout="nn", beta=1))[::2],
            *neighbours_of(gemm("int4", "333x517x301"))[::3],
            *neighbours_of(gemm("fp32", "333x517x301", "vector"))[::3],
        ]
    ),
    ids=lambda kernel: f"{kernel.case.dtype} {kernel.config}",
)
def test_what_the_tuner_tries_compiles_within_the_lds_that_was_foreseen(kernel):
    """With edges to guard, some of these spill a few words. The tuner finds them slower."""
    binary = hiprtc.build(kernel.program)
    assert binary.shared_bytes == kernel.config.shared_bytes(kernel.case.dtype)
