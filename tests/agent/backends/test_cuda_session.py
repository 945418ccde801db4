"""MIG slices, and the CUDA session as far as it goes without a GPU."""

import os
import sys
from types import SimpleNamespace
from unittest import mock

import pytest

from fleetbench.agent.backends import cuda
from fleetbench.agent.backends.base import BusyError
from fleetbench.agent.backends.cuda import cublaslt, driver
from fleetbench.agent.backends.cuda.nvml import NvmlMonitor
from fleetbench.agent.measure.runner import run_case
from fleetbench.agent.planning import plan
from fleetbench.agent.selection import Selection
from fleetbench.plumbing.errors import RunError
from fleetbench.schemas.device import Node
from fleetbench.schemas.result import Status
from fleetbench.schemas.skus import Catalogue
from fleetbench.schemas.suite import cases
from tests.cases import gemm

A100, MASK = "NVIDIA A100-SXM4-40GB", "CUDA_VISIBLE_DEVICES"


@pytest.fixture
def slices(machine, monkeypatch):
    """A whole card, and one with two slices. CUDA shows one slice alone, unless a mask chooses."""
    machine.add(A100, (8, 0), MigMode=[0, 0])
    parts = machine.split(machine.add(A100, (8, 0), Temperature=61), "1g.5gb", None, "3g.20gb")

    def ordinals():
        first = os.environ.get(MASK, "MIG-1-0").split(",")[0]
        return {first.replace("MIG-", "GPU-"): 0}

    monkeypatch.setenv(MASK, "")  # so that what a session sets is undone
    monkeypatch.delenv(MASK)
    monkeypatch.setattr(driver, "ordinals", ordinals)
    monkeypatch.setattr(driver, "newest_cuda", lambda: 13)
    monkeypatch.setattr(cuda, "find_spec", lambda name: True)
    return parts


@pytest.fixture
def pycuda(monkeypatch):
    """PyCUDA cannot be imported without a driver, so the session is imported over a mock of it."""
    package, name = mock.MagicMock(), "fleetbench.agent.backends.cuda.session"
    package.driver.MemoryError = MemoryError
    package.driver.Device.return_value.multiprocessor_count = 108
    monkeypatch.setitem(sys.modules, "pycuda", package)
    monkeypatch.setitem(sys.modules, "pycuda.driver", package.driver)
    monkeypatch.setitem(sys.modules, name, None)  # so that what stood there comes back
    del sys.modules[name]
    monkeypatch.setattr(cuda, "find_spec", lambda name: True)
    return package.driver


def discover():
    return {device.uuid: device for device in cuda.CudaBackend().discover()}


def test_a_slice_is_its_own_sku_with_no_peak_and_its_neighbour_still_runs(slices):
    node = Node("n1", tuple(discover().values()))
    whole, small, large = plan([node], cases("quick"), Catalogue(), Selection())
    assert [target.device.fault for target in (whole, small, large)] == [None] * 3
    assert (whole.sku.name, whole.sku.peak(whole.cases[0])) == ("A100-SXM4-40GB", 312)
    assert (small.sku.name, small.sku.peaks) == (f"{A100} MIG 1g.5gb", {})
    assert (large.sku.name, large.device_id) == (f"{A100} MIG 3g.20gb", "MIG-1-2")
    assert (small.device.memory_bytes, small.device.pci_bus_id) == (5 * 2**30, "0000:3c:00.0")


def test_a_slice_that_bears_its_cards_name_is_not_held_to_the_cards_peak(slices):
    slices[0].update(Name=A100, Attributes=SimpleNamespace(multiprocessorCount=14))
    assert discover()["MIG-1-0"].name == f"{A100} MIG 14SM"


@pytest.mark.parametrize(
    ("mask", "ordinals"),
    [
        (None, [0, 1, 1]),
        ("1", [None, 0, 0]),
        ("GPU-1,0", [1, 0, 0]),
        ("MIG-1-2,GPU-0,MIG-1-0", [1, 2, 0]),
        ("", [None, None, None]),
    ],
)
def test_slices_share_their_cards_place_unless_the_mask_lists_them(
    slices, monkeypatch, mask, ordinals
):
    if mask is not None:
        monkeypatch.setenv(MASK, mask)
    assert [(d.ordinal, d.fault) for d in discover().values()] == [(at, None) for at in ordinals]


def test_a_slice_has_its_own_processes_and_its_cards_sensors(slices):
    slices[2]["ComputeRunningProcesses"] = [SimpleNamespace(pid=7)]
    idle, taken = (NvmlMonitor(uuid, lambda: 0) for uuid in ("MIG-1-0", "MIG-1-2"))
    assert (idle.occupant(), idle.sample().temperature_c) == (None, 61)
    assert "1 other program" in taken.occupant()


@pytest.mark.parametrize("uuid", ["GPU-0", "MIG-1-0", "MIG-1-2"])
def test_a_session_shows_cuda_its_own_device_alone(slices, pycuda, uuid):
    cuda.CudaBackend().open(discover()[uuid]).close()
    assert os.environ[MASK] == uuid
    pycuda.Device.assert_called_once_with(0)


def test_a_session_never_widens_the_mask(slices, pycuda, monkeypatch):
    device = discover()["MIG-1-2"]
    monkeypatch.setenv(MASK, "MIG-1-0")
    with pytest.raises(RunError, match="CUDA does not show MIG-1-2"):
        cuda.CudaBackend().open(device)


@pytest.fixture
def whole(machine, pycuda, monkeypatch):
    """The second of two cards, neither of them split."""
    machine.add(), machine.add()
    monkeypatch.delenv(MASK, raising=False)
    monkeypatch.setattr(driver, "ordinals", lambda: {"GPU-1": 0, "GPU-0": 1})
    monkeypatch.setattr(driver, "newest_cuda", lambda: 13)
    return discover()["GPU-0"]


def test_without_mig_the_mask_is_left_alone_and_a_compiled_kernel_is_launched(whole, pycuda):
    session = cuda.CudaBackend().open(whole)
    session.bind_audit(256, 16 * 9000, 512, 768, 0x7F)()
    assert MASK not in os.environ
    pycuda.Device.assert_called_once_with(1)
    assert pycuda.module_from_buffer.call_args.args[0].startswith(b"\x7fELF")
    launch = pycuda.module_from_buffer().get_function().prepared_async_call
    assert launch.call_args.args[:2] == ((2, 1, 1), (256, 1, 1))
    assert session.implement(gemm("bf16", "8x8x8"), {}).code.compiler_version.startswith("nvrtc")


def test_a_failed_allocation_names_the_bytes_needed_and_free(whole, pycuda):
    pycuda.mem_alloc.side_effect, pycuda.mem_get_info.return_value = MemoryError, (2**30, 2**34)
    with pytest.raises(RunError, match=r"needs 8\.0 GiB of device memory, and 1\.0 GiB is free"):
        cuda.CudaBackend().open(whole).allocate(2**33)


def test_a_card_that_is_taken_in_exclusive_mode_is_busy(whole, pycuda):
    pycuda.Error, card = RuntimeError, pycuda.Device.return_value
    card.retain_primary_context.side_effect = RuntimeError("device busy or unavailable")
    card.compute_mode = pycuda.compute_mode.EXCLUSIVE_PROCESS
    with pytest.raises(BusyError, match="exclusive mode"):
        cuda.CudaBackend().open(whole)


def test_a_library_that_does_not_start_is_an_error_with_no_rate(whole, monkeypatch):
    class Willing:
        def __getattr__(self, function):
            return lambda *_: 0

    library = Willing()
    library.cublasLtCreate = lambda handle: 1
    library.cublasLtGetStatusName = lambda status: b"CUBLAS_STATUS_NOT_INITIALIZED"
    monkeypatch.setattr(cublaslt, "_library", lambda: library)
    cublaslt._handle.cache_clear()
    session = cuda.CudaBackend().open(whole)
    outcome = run_case(session, whole, gemm("bf16", "8x8x8", impl="vendor"), {})
    assert (outcome.status, outcome.rates.tflops) == (Status.ERROR, None)
    assert outcome.reason == "cublasLtCreate failed with CUBLAS_STATUS_NOT_INITIALIZED"
