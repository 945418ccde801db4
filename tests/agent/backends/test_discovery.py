"""How the CUDA back end joins what NVML lists with what CUDA can use."""

import pynvml
import pytest

from fleetbench.agent.backends import cuda
from fleetbench.agent.backends.cuda import driver
from fleetbench.kernels.compile import nvrtc
from fleetbench.plumbing.errors import RunError
from fleetbench.schemas.result import Status


@pytest.fixture
def discover(machine, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def run(shown=None, newest=13, missing=None):
        """CUDA shows the UUIDs in `shown`, or fails with it; by default it shows every card."""

        def ordinals():
            if isinstance(shown, Exception):
                raise shown
            uuids = [card["UUID"] for card in machine.cards] if shown is None else shown
            return {uuid: ordinal for ordinal, uuid in enumerate(uuids)}

        monkeypatch.setattr(driver, "ordinals", ordinals)
        monkeypatch.setattr(driver, "newest_cuda", lambda: newest)
        monkeypatch.setattr(cuda, "find_spec", lambda name: name != missing)
        return cuda.CudaBackend().discover()

    return run


def test_a_card_comes_with_its_identity_and_what_its_architecture_can_do(machine, discover):
    machine.add("NVIDIA L41X", (8, 9), VbiosVersion="95.04")
    (card,) = discover()
    assert (card.name, card.uuid, card.arch, card.fault) == ("NVIDIA L41X", "GPU-0", "sm_89", None)
    assert (card.pci_bus_id, card.driver_version) == ("0000:3b:00.0", "580.95.05")
    assert (card.vbios, card.serial, card.memory_bytes) == ("95.04", None, 24 * 2**30)
    assert ("fp8_e4m3", "matrix") in card.abilities


def test_cards_are_joined_by_uuid_and_not_by_order(machine, discover):
    machine.add(), machine.add()
    assert [card.ordinal for card in discover(["GPU-1", "GPU-0"])] == [1, 0]


def test_a_card_that_cuda_does_not_show_is_a_fault_unless_a_mask_hides_it(
    machine, discover, monkeypatch
):
    machine.add(), machine.add()
    hidden, shown = discover(["GPU-1"])
    assert ("CUDA does not" in hidden.fault.cause, shown.fault) == (True, None)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-1")
    hidden, _ = discover(["GPU-1"])
    assert (hidden.ordinal, hidden.fault) == (None, None)


def test_when_cuda_does_not_start_every_card_is_an_error_with_the_cause(machine, discover):
    machine.add(), machine.add()
    cards = discover(RunError("cuInit failed with CUDA_ERROR_SYSTEM_NOT_READY"))
    assert [card.fault.status for card in cards] == [Status.ERROR] * 2
    assert "SYSTEM_NOT_READY" in cards[0].fault.cause


@pytest.mark.parametrize(
    ("answers", "status"),
    [
        ({"UUID": pynvml.NVMLError(pynvml.NVML_ERROR_GPU_IS_LOST)}, Status.LOST),
        ({"MigMode": [1, 1]}, Status.UNSUPPORTED),
    ],
)
def test_a_lost_card_or_one_with_no_slice_does_not_stop_its_neighbour(
    machine, discover, answers, status
):
    machine.add(**answers), machine.add(MigMode=[0, 0])
    troubled, neighbour = discover(["GPU-1"])
    assert (troubled.fault.status, neighbour.fault) == (status, None)


def test_eight_cards_that_cuda_does_not_see_are_eight_errors(machine, discover):
    for _ in range(8):
        machine.add()
    faults = [(card.fault.status, card.fault.cause) for card in discover(shown=[])]
    assert faults == [(Status.ERROR, "the driver lists the card, but CUDA does not")] * 8


def test_missing_pycuda_names_the_extra(machine, discover):
    machine.add()
    (card,) = discover(missing="pycuda")
    assert "PyCUDA" in card.fault.cause
    assert "fleetbench[cuda13]" in card.fault.cure


@pytest.mark.parametrize(("capability", "newest"), [((7, 0), 13), ((8, 0), 12)])
def test_a_v100_or_an_older_driver_is_told_to_use_cuda12(machine, discover, capability, newest):
    if nvrtc.release() < (13, 0):
        pytest.skip("cuda12 is what is installed")
    machine.add(capability=capability)
    (card,) = discover(newest=newest)
    assert "fleetbench[cuda12]" in card.fault.cure


def test_a_card_newer_than_the_compiler_names_the_package_to_upgrade(machine, discover):
    machine.add(capability=(19, 0))
    (card,) = discover()
    assert "newer nvidia-cuda-nvrtc" in card.fault.cure


def test_no_driver_means_no_cards(machine, discover):
    def fail():
        raise pynvml.NVMLError(pynvml.NVML_ERROR_DRIVER_NOT_LOADED)

    machine.add()
    machine.nvmlInit = fail
    assert discover() == []
