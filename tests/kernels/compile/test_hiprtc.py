"""The compiler's child process, and what is said when it fails."""

import re
import sys
from pathlib import Path

import pytest

from fleetbench.kernels.compile import hiprtc
from fleetbench.kernels.helpers import audit_program
from fleetbench.kernels.kernel import Program
from fleetbench.plumbing.errors import RunError
from tests.tools import need

pytestmark = pytest.mark.slow

AUDIT = audit_program("gfx1201")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    need("hip")
    monkeypatch.setenv("FLEETBENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_binary_is_compiled_once_whatever_its_targets_suffixes(folder, monkeypatch):
    binary = hiprtc.build(AUDIT)
    assert binary.code.startswith(b"\x7fELF")
    assert binary.registers > 0
    monkeypatch.setattr(sys, "executable", "/no/python")
    assert hiprtc.build(audit_program("gfx1201:xnack-")) == binary
    assert len(list(folder.iterdir())) == 1


def test_the_version_is_that_of_the_installed_library():
    (release,) = re.fullmatch(r"hiprtc (\d+\.\d+\.\S+)", hiprtc.version()).groups()
    assert (need("hip") / "lib" / f"libhiprtc.so.{release}").exists()


def test_an_error_in_the_source_is_one_line_that_names_the_kernel():
    expected = r"^adam does not compile for gfx1201: adam\.hip:\d+:\d+: error: .*\Z"
    with pytest.raises(RunError, match=expected):
        hiprtc.build(Program("adam", "gfx1201"))  # its constants are missing


def test_a_compiler_that_ends_its_process_costs_one_line_and_leaves_nothing(
    folder, monkeypatch, tmp_path
):
    gfx11_only = "__builtin_amdgcn_wmma_f32_16x16x16_f16_w32"
    vector = "{} __attribute__((ext_vector_type({})))".format
    source = (
        f"using A = {vector('_Float16', 16)}; using C = {vector('float', 8)};"
        f'extern "C" __global__ void audit(A *a, C *c) {{ *c = {gfx11_only}(*a, *a, *c); }}'
    )
    monkeypatch.setattr(Program, "sources", {"audit.hip": source})
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    expected = r"^compiling audit for gfx1201 ended the compiler's process \(.*Cannot select.*\Z"
    with pytest.raises(RunError, match=expected):
        hiprtc.build(AUDIT)
    assert not list(tmp_path.iterdir())


def test_memory_that_left_the_registers_is_reported(monkeypatch):
    source = (
        'extern "C" __global__ void audit(int *x) { volatile int own[64]; own[x[0]] = 1;'
        " __shared__ int all[100]; all[x[1]] = own[x[2]]; __syncthreads(); x[3] = all[x[4]]; }"
    )
    monkeypatch.setattr(Program, "sources", {"audit.hip": source})
    binary = hiprtc.build(AUDIT)
    assert binary.spilled_bytes >= 256
    assert binary.shared_bytes == 400


def test_a_card_newer_than_rocm_is_named_with_the_cure():
    hiprtc.check_target("gfx1201")
    with pytest.raises(RunError, match=r"^hiprtc \S+ does not know gfx9990; it needs a newer ROCm"):
        hiprtc.build(audit_program("gfx9990"))


def test_missing_bindings_are_named_with_the_cure(monkeypatch, tmp_path):
    Path(tmp_path, "rocm.py").write_text("raise ModuleNotFoundError('rocm')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    with pytest.raises(RunError, match=r"not installed; install fleetbench\[rocm\]"):
        hiprtc.check_target("gfx1201")
