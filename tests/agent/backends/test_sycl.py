"""What is particular to SYCL. test_contract.py has the rest."""

import contextlib
import sys
from types import SimpleNamespace

import pytest

import fleetbench
from fleetbench.agent import backends, inventory
from fleetbench.agent.backends.base import Windows
from fleetbench.agent.measure.runner import run_case
from fleetbench.agent.measure.workspace import Workspace
from fleetbench.agent.ops.gemm import GemmProcedure
from fleetbench.schemas.result import Status
from tests.cases import adam, case_id, gemm
from tests.covering import repeats
from tests.tools import need

need("sycl")
BACKEND = backends.load("sycl")


@pytest.fixture(scope="module")
def device():
    return BACKEND.discover()[0]


@pytest.fixture(scope="module")
def session(device):
    with contextlib.closing(BACKEND.open(device)) as opened:
        opened.windows = Windows(0.001, 0.001)
        yield opened


@pytest.fixture
def opencl(monkeypatch):
    """Gives the devices that OpenCL lists, each as its vendor and kind."""

    def listed(*entries):
        facts = {"global_mem_size": 2**34, "driver_version": "1", "has_aspect_fp64": False}
        found = [
            SimpleNamespace(
                name=name, vendor=by, is_gpu=name != "cpu", is_cpu=name == "cpu", **facts
            )
            for by, name in entries
        ]
        monkeypatch.setattr("dpctl.get_devices", lambda backend: found)
        return BACKEND.discover()

    return listed


@pytest.mark.parametrize("dtype", ["fp32", "fp64"])
def test_every_remainder_of_a_tile_is_exact(session, dtype):
    for extra in range(64):
        case = gemm(dtype, f"{64 + extra}x{128 - extra}x{1 + extra}", "vector", beta=1)
        with Workspace(session, case, 1) as workspace:
            problem, _ = GemmProcedure.make_inputs(case)
            workspace.load(problem)
            session.implement(case, {}).bind(workspace.addresses(0), problem.scalars)()
            assert workspace.check(problem, [0], is_uniform=True).max_rel_error == 0


@pytest.mark.parametrize("shape", ["1x1x1", "1x300x7", "300x1x7", "20x30x8192", "256x192x128"])
def test_extreme_and_whole_shapes_are_verified(session, device, shape):
    outcome = run_case(session, device, gemm("fp32", shape, "vector", iterations=1), {})
    assert outcome.status is Status.OK, outcome.reason


@pytest.mark.parametrize(
    "case",
    [
        adam(8),
        gemm("fp32", "8x8x8", "vector", impl="vendor"),
        gemm("fp32", "8x8x8", "vector", kernel_arch="sm_80"),
    ],
    ids=case_id,
)
def test_what_it_has_no_kernel_for_is_unsupported(session, device, case):
    outcome = run_case(session, device, case, {})
    assert (outcome.status, "SYCL" in outcome.reason) == (Status.UNSUPPORTED, True)


def test_its_cpu_is_the_device_that_numpy_measures_and_gpus_of_other_back_ends_are_left(opencl):
    (plain,) = backends.load("cpu").discover()
    others = ("NVIDIA Corporation", "L4"), ("Advanced Micro Devices, Inc.", "gfx1201")
    (cpu,) = opencl(*others, ("Intel(R) Corporation", "cpu"), ("PoCL", "cpu"))
    assert (cpu.id_on("n1"), cpu.name, cpu.is_cpu) == ("n1/cpu", plain.name, True)
    assert (cpu.own_impl, plain.own_impl) == ("fleetbench", "numpy")


def test_a_gpu_is_taken_before_the_cpu_and_keeps_its_id_under_a_mask(opencl, monkeypatch):
    cpu, gpu = ("Intel(R) Corporation", "cpu"), ("Intel(R) Corporation", "Arc B580")
    _, second = opencl(cpu, gpu, gpu)
    monkeypatch.setenv("ZE_AFFINITY_MASK", "1")
    (masked,) = opencl(cpu, gpu)
    assert masked.id_on("n1") == second.id_on("n1") == "n1/index:1"
    assert (masked.vendor, masked.abilities) == ("intel", {("fp32", "vector")})


def test_a_missing_runtime_or_package_names_the_extra(opencl, monkeypatch):
    (no_device,) = opencl()
    monkeypatch.setitem(sys.modules, "dpctl", None)
    (no_package,) = BACKEND.discover()
    assert "no OpenCL device; install fleetbench[sycl]" in str(no_device.fault)
    assert str(no_package.fault) == "dpctl is not installed; install fleetbench[sycl]"


def test_it_is_measured_only_on_request():
    assert "sycl" not in {device.backend for device in inventory.this_machine(None).devices}


@pytest.mark.parametrize("command", ["submit", *repeats("run")])
def test_the_default_suite_stores_verified_results(tmp_path, monkeypatch, command):
    monkeypatch.delenv("OCL_ICD_FILENAMES")  # as a user has it
    monkeypatch.setenv("RAY_ADDRESS", "local")
    choice = {"all_nodes": True} if command == "submit" else {}
    getattr(fleetbench, command)(backend="sycl", store=tmp_path, **choice)
    sql = "SELECT dtype, status, kernel_id, tflops FROM results WHERE status <> 'unsupported'"
    rows = fleetbench.query(f"{sql} ORDER BY dtype", store=tmp_path)
    assert [(row["dtype"], row["status"]) for row in rows] == [("fp32", "ok"), ("fp64", "ok")]
    assert all(row["kernel_id"].startswith("sycl_gemm-") and row["tflops"] > 0 for row in rows)
