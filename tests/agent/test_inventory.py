import pytest

from fleetbench.agent import inventory, pci
from fleetbench.agent.backends import load
from fleetbench.plumbing.errors import InputError
from fleetbench.schemas.result import Status
from tests import standin

HAS_GPU = any(load(name).discover() for name in ("cuda", "hip"))
no_real_gpu = pytest.mark.skipif(HAS_GPU, reason="this machine has a GPU")


@pytest.fixture
def plug(tmp_path, monkeypatch):
    """Puts a device on a PCI bus that starts empty."""
    (bus := tmp_path / "bus").mkdir()
    monkeypatch.setattr(pci, "BUS", bus)

    def plug(address, vendor, kind, driver=None):
        (slot := bus / address).mkdir()
        (slot / "vendor").write_text(f"{vendor}\n")
        (slot / "class").write_text(f"{kind}\n")
        if driver:
            (slot / "driver").symlink_to(f"../../drivers/{driver}")

    return plug


@no_real_gpu
def test_with_no_gpu_hardware_the_cpu_is_measured(plug):
    plug("0000:02:00.0", "0x1a03", "0x030000")  # a server's management console
    assert [device.backend for device in inventory.this_machine(None).devices] == ["cpu"]


@no_real_gpu
def test_a_gpu_that_no_back_end_lists_is_a_fault_and_never_a_reason_to_take_the_cpu(plug):
    plug("0000:17:00.0", "0x10de", "0x030200", "nouveau")
    plug("0000:17:00.1", "0x10de", "0x040300")  # its audio
    plug("0000:18:00.0", "0x10de", "0x030200", "nvidia")
    plug("0000:65:00.0", "0x1002", "0x120000", "amdgpu")
    unbound, unlisted, amd = inventory.this_machine(None).devices
    assert unbound.id_on("n1") == "n1/pci:0000:17:00.0"
    assert "bound to nouveau; install and load NVIDIA's driver" in str(unbound.fault)
    assert "NVML does not list it" in unlisted.fault.cause
    assert amd.vendor == "amd"
    assert "--backend cpu" in amd.fault.cure


@no_real_gpu
def test_an_nvidia_gpu_without_its_driver_is_not_hidden_by_a_radeon_that_works(plug, navi4):
    plug("0000:03:00.0", "0x1002", "0x030000", "amdgpu")
    plug("0000:17:00.0", "0x10de", "0x030200")
    radeon, other = inventory.this_machine(None).devices
    assert (radeon.fault, other.vendor) == (None, "nvidia")
    assert "bound to no driver" in other.fault.cause


def test_a_missing_extra_is_named(plug, monkeypatch):
    plug("0000:17:00.0", "0x10de", "0x030200", "nvidia")
    monkeypatch.setattr(pci, "find_spec", lambda name: None)
    assert "install fleetbench[cuda13]" in pci.unlisted_gpus(pci.BUS)[0].fault.cure


def test_the_users_mask_leaves_gpus_out(stand_in, monkeypatch):
    stand_in("A100,L4,L40S")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-here-2,0")
    devices = inventory.this_machine("standin").devices
    assert [(d.uuid, d.ordinal) for d in devices] == [("GPU-here-0", 1), ("GPU-here-2", 0)]


@no_real_gpu
def test_hiding_every_gpu_does_not_bring_the_cpu_in(stand_in, monkeypatch):
    stand_in("A100")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert inventory.this_machine(None).devices == ()


@pytest.mark.parametrize(
    ("fault", "status", "cause"),
    [
        ("hang", Status.TIMEOUT, "did not answer within 2 s"),
        ("crash", Status.ERROR, "was killed by SIGSEGV: the stand-in's last words"),
        ("error", Status.ERROR, "illegal memory access"),
    ],
)
def test_a_sick_driver_gives_a_faulty_device(stand_in, monkeypatch, fault, status, cause):
    stand_in("A100", faults=f"*:discover={fault}")
    if fault == "hang":
        monkeypatch.setattr(inventory, "DISCOVERY_S", 2)
    (device,) = inventory.this_machine("standin").devices
    assert device.fault.status is status
    assert cause in device.fault.cause


def test_a_broken_plug_in_does_not_hide_the_other_devices(stand_in, monkeypatch):
    stand_in("L4")
    monkeypatch.setenv("FLEETBENCH_BACKENDS", "bad=absent:X,mine=tests.standin:StandInBackend")
    found = {device.backend: device for device in inventory.this_machine(None).devices}
    assert found["mine"].fault is None
    assert "No module named 'absent'" in found["bad"].fault.cause


def test_a_misspelt_back_end_is_refused():
    with pytest.raises(InputError, match="did you mean 'cuda'"):
        inventory.this_machine("cdua")


@pytest.mark.parametrize(
    ("driver", "is_confined", "is_lost", "is_noted"),
    [
        ("nvidia", False, True, False),
        ("nvidia", True, False, True),
        (None, True, True, False),
        ("vfio-pci", False, False, False),
    ],
)
def test_a_gpu_on_the_bus_that_the_driver_leaves_out(
    plug, monkeypatch, driver, is_confined, is_lost, is_noted
):
    monkeypatch.setattr(pci, "MARKERS", [pci.BUS] * is_confined)
    monkeypatch.setattr(pci, "_CONFINED", ())
    for slot, bound_to in enumerate(("nvidia", driver, None), start=1):
        plug(f"0000:0{slot}:00.0", "0x10de", "0x030200", bound_to)
    (pci.BUS / "0000:03:00.0" / "device").write_text("0x128b")  # an old card, for the console
    listed, *others = inventory.with_missing_twins([standin.card("L4")], pci.BUS)
    lost = [(gpu.pci_bus_id, gpu.fault.status) for gpu in others]
    assert lost == [("0000:02:00.0", "lost")] * is_lost
    assert bool(listed.note) == is_noted
