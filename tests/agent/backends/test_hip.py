"""The HIP back end through hip-python's real bindings, with stand-ins for what lies beneath."""

import contextlib
import ctypes
import ctypes.util
import os
import struct
import subprocess
import sys
import time

import numpy as np
import pytest

from fleetbench.agent.backends import hip as backend
from fleetbench.agent.backends.base import BusyError, Windows
from fleetbench.agent.backends.hip import kfd
from fleetbench.agent.cluster.inventory import node_from
from fleetbench.agent.cluster.worker import NodeDevices
from fleetbench.agent.measure.runner import run_case
from fleetbench.kernels.compile import hiprtc
from fleetbench.plumbing.errors import RunError
from fleetbench.schemas.ops.gemm import Layout
from fleetbench.schemas.result import Status, Telemetry
from fleetbench.schemas.skus import Catalogue
from fleetbench.schemas.suite import cases
from tests.agent.backends import amdgpu
from tests.agent.backends.test_first_night import check_first_night
from tests.agent.backends.test_health import advice
from tests.cases import adam, case_id, gemm
from tests.tools import need

need("hip")
if kfd.cards():
    pytest.skip("the bindings have loaded this machine's own ROCm", allow_module_level=True)

from rocm.bindings import hipblaslt  # noqa: E402
from rocm.bindings.util import paths  # noqa: E402

from fleetbench.agent.backends.hip import smi  # noqa: E402
from fleetbench.agent.backends.hip.hipblaslt import Heuristic, _handle  # noqa: E402
from tests.agent.backends.rocm import FUNCTIONS, Library, Rocm  # noqa: E402

GIB = 2**30
GENERIC = "AMD Radeon Graphics"


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    return Library(tmp_path_factory.mktemp("rocm"), need("cc"))


@pytest.fixture
def rocm(library, root, monkeypatch):
    monkeypatch.setattr(paths, "get_library_path", lambda name: bytes(library.path))
    yield (used := library.rocm)
    library.rocm = Rocm()
    assert not used.errors


@pytest.fixture
def slot(rocm, root):
    """The folder under /sys of the second of two cards. HIP lists them the other way round."""
    amdgpu.plug(root, 0)
    rocm.show(bus=4), rocm.show(bus=3)
    return amdgpu.plug(root, 1)


@pytest.fixture
def session(slot):
    with contextlib.closing(backend.HipBackend().open(discover()[1])) as opened:
        opened.windows, opened.cache_bytes = Windows(0.001, 0.001), 0
        yield opened


def discover():
    return backend.HipBackend().discover()


def test_a_card_comes_with_its_identity_and_no_device_is_opened(rocm, slot):
    first, card = discover()
    assert (first.ordinal, card.ordinal, card.fault) == (1, 0, None)
    assert (card.name, card.arch, card.vendor) == ("AMD Radeon RX 9070 XT", "gfx1201", "amd")
    assert (card.uuid, card.pci_bus_id) == ("GPU-000000000000abc1", "0000:04:00.0")
    assert (card.vbios, card.serial) == ("113-48XC6SHD1-P02", None)
    assert card.memory_bytes == 16304 * 2**20
    assert ("fp8_e4m3", "matrix") in card.abilities
    assert (rocm.selected, rocm.objects) == (None, {})


def test_an_architectures_suffixes_are_dropped_and_a_card_may_lack_a_uuid(rocm, root):
    amdgpu.plug(root, arch="gfx90a", unique_id=0)
    rocm.show(3, "AMD Instinct MI210", "gfx90a:sramecc+:xnack-")
    (card,) = discover()
    assert (card.arch, kfd.cards()[0].arch, card.fault) == ("gfx90a", "gfx90a", None)
    assert card.id_on("n1") == "n1/pci:0000:03:00.0"


@pytest.mark.parametrize(
    ("arch", "compute_units", "mib", "sku", "has_peak"),
    [
        ("gfx1201", 64, 16304, "RX-9070-XT", True),
        ("gfx1201", 56, 16304, "RX-9070", True),
        ("gfx1201", 64, 32624, "AI-PRO-R9700", True),
        ("gfx1200", 32, 8144, "RX-9060-XT", True),
        ("gfx1201", 64, 30576, "AI-PRO-R9700", True),
        ("gfx1201", 40, 12208, f"{GENERIC} gfx1201 40CU 12GB", False),
    ],
)
def test_cards_of_one_name_are_told_apart(rocm, root, arch, compute_units, mib, sku, has_peak):
    amdgpu.plug(root, 0, arch, compute_units, mib * 2**20)
    rocm.show(3, GENERIC, arch)
    found = Catalogue().identify(discover()[0].name)
    assert (found.name, bool(found.peaks)) == (sku, has_peak)


def test_cards_that_the_driver_lists_and_hip_does_not_are_errors(rocm, root):
    for index in range(8):
        amdgpu.plug(root, index)
    cards = discover()
    assert [card.fault.status for card in cards] == [Status.ERROR] * 8
    assert "but HIP does not" in cards[0].fault.cause
    assert Catalogue().identify(cards[0].name).name == "RX-9070-XT"


def test_a_card_that_a_mask_hides_is_no_fault(rocm, root, monkeypatch):
    amdgpu.plug(root, 0), amdgpu.plug(root, 1)
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "")
    assert [(card.ordinal, card.fault) for card in discover()] == [(None, None)] * 2
    rocm.show(bus=4)
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "1")
    assert [(card.ordinal, card.fault) for card in discover()] == [(None, None), (0, None)]


def test_masks_that_stack_to_hide_every_card_are_named(rocm, root, monkeypatch):
    amdgpu.plug(root, 0), amdgpu.plug(root, 1)
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "1")
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "1")
    assert discover()[1].fault.cure.startswith("unset ROCR_VISIBLE_DEVICES")


def test_a_session_finds_its_card_under_rays_mask_and_sets_no_other(rocm, slot, monkeypatch):
    first, second = discover()
    rocm.cards.pop(0)
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "1")
    before = dict(os.environ)
    backend.HipBackend().open(first).close()
    assert (rocm.selected.bus, dict(os.environ)) == (3, before)
    with pytest.raises(RunError, match=r"HIP does not show the card at 0000:04:00\.0"):
        backend.HipBackend().open(second)


def test_device_files_that_are_missing_or_forbidden_each_have_their_cure(rocm, root, monkeypatch):
    amdgpu.plug(root, 0), amdgpu.plug(root, 1)
    (root / "dev/dri/renderD129").unlink()
    monkeypatch.setattr(kfd, "is_usable", lambda path: path.name != "renderD128")
    forbidden, missing = discover()
    assert "usermod -aG render" in forbidden.fault.cure
    assert "--device /dev/dri" in missing.fault.cure


def test_a_cpus_graphics_is_left_out_beside_cards_even_if_ray_counts_it(rocm, root):
    amdgpu.plug(root, 0, "gfx1036"), rocm.show(3, GENERIC, "gfx1036")
    assert [card.arch for card in discover()] == ["gfx1036"]
    amdgpu.plug(root, 1), rocm.show(4)
    (card,) = found = discover()
    assert (card.ordinal, card.fault, "integrated graphics" in card.note) == (1, None, True)
    entry = {"Resources": {"GPU": 2}, "NodeID": "1"}
    assert node_from(entry, NodeDevices(found, "amd"), None, "n1").devices == (card,)


def test_a_card_newer_than_rocm_says_so(rocm, root):
    amdgpu.plug(root, arch="gfx1900")
    assert str(discover()[0].fault).endswith("does not know gfx1900; it needs a newer ROCm")


def test_a_partitioned_card_is_one_unsupported_device(rocm, root):
    amdgpu.plug(root, 0, "gfx942"), amdgpu.plug(root, 1, "gfx942", bus=3)
    (card,) = discover()
    assert card.fault.status is Status.UNSUPPORTED


def faults_in_a_new_process(root, prelude="", **environment):
    """With the real libraries, or the lack of them. A process loads them only once."""
    code = (
        f"import pathlib, sys; {prelude}\n"
        "from fleetbench.agent.backends import hip\n"
        "hip.kfd.ROOT = pathlib.Path(sys.argv[1])\n"
        "for device in hip.HipBackend().discover(): print(device.fault)"
    )
    command, variables = [sys.executable, "-c", code, root], os.environ | environment
    return subprocess.check_output(command, env=variables, text=True).splitlines()


def test_without_hip_python_a_card_names_the_extra_and_a_cpus_graphics_is_left_out(root):
    amdgpu.set_metrics(amdgpu.plug(root, 0))
    amdgpu.set_metrics(amdgpu.plug(root, 1, "gfx1036"), version=(2, 1))
    faults = faults_in_a_new_process(root, "sys.modules['rocm'] = None")
    assert faults == ["hip-python is not installed; install fleetbench[rocm]"]


def test_a_rocm_that_is_missing_or_too_old_is_named(root):
    if ctypes.util.find_library("amdhip64"):
        pytest.skip("this machine has ROCm on its library path")
    amdgpu.plug(root)
    (missing,) = faults_in_a_new_process(root, ROCM_PATH=str(root))
    (root / "lib").mkdir()
    subprocess.run([need("cc"), "-shared", "-xc", os.devnull, "-o", root / "lib/libamdhip64.so"])
    (too_old,) = faults_in_a_new_process(root, ROCM_PATH=str(root))
    assert missing.startswith("ROCm is not installed")
    assert too_old.startswith("ROCm is too old")
    assert "install ROCm 6.4.1 or later" in too_old


def test_the_real_runtime_has_every_call_and_starts_without_a_card(root):
    amdgpu.plug(root)
    calls = [name for name in FUNCTIONS if name.startswith("hip") and "blas" not in name]
    prelude = f"from rocm.bindings import hip; assert all(map(hip.has_symbol, {calls}))"
    (fault,) = faults_in_a_new_process(root, prelude)
    assert fault.startswith("the driver lists the card, but HIP does not;")


def test_another_program_shows_by_its_queue_its_memory_or_its_load(rocm, root, slot):
    def refusal():
        with pytest.raises(BusyError) as raised:
            backend.HipBackend().open(discover()[1])
        return str(raised.value)

    amdgpu.write(slot / "gpu_busy_percent", 97)
    amdgpu.write(slot / "mem_info_vram_used", GIB // 2)
    assert "97% busy" in refusal()
    amdgpu.write(slot / "mem_info_vram_used", 9 * GIB)
    assert "holds 9.0 GiB" in refusal()
    amdgpu.start_process(root, 77, on=[1, 1])
    assert "shared with 1 other program: process 77" in refusal()
    assert rocm.selected is None


def test_neither_we_nor_a_process_on_another_card_is_an_intruder(session, root):
    amdgpu.start_process(root, 1, on=[1]), amdgpu.start_process(root, 2, on=[0])
    amdgpu.start_process(root, 3)
    assert session.monitor.intruder() is None
    amdgpu.start_process(root, 4, on=[0, 1])
    assert "1 other program" in session.monitor.intruder()


def sample():
    return smi.SmiMonitor(kfd.cards()[1], lambda: 0).health()


def test_sensors_are_those_of_the_card_at_our_address_in_our_units(rocm, slot):
    metrics = {"average_gfxclk_frequency": 2870, "current_uclk": 1258, "average_socket_power": 301}
    metrics |= {"temperature_hotspot": 88, "temperature_edge": 60, "temperature_mem": 80}
    metrics |= {"pcie_link_speed": 320, "pcie_link_width": 16}
    rocm.sensors[3] = {"metrics": {"temperature_hotspot": 30}}
    rocm.sensors[4] = {"metrics": metrics, "cap_microwatts": 304_000_000}
    rocm.sensors[4] |= {"ecc_blocks": 1, "ecc_corrected": 7, "ecc_failed": 0}
    amdgpu.set_metrics(slot, throttlers=1 << 0 | 1 << 34)
    assert sample() == Telemetry(
        clock_mhz=2870,
        memory_clock_mhz=1258,
        power_w=301,
        power_limit_w=304,
        temperature_c=88,
        memory_temperature_c=80,
        throttle_reasons=("sw_power_cap", "sw_thermal"),
        pcie_gen=5,
        pcie_width=16,
        ecc_enabled=True,
        ecc_corrected=7,
        ecc_uncorrected=0,
        ecc_uncorrected_since_load=0,
    )


def test_what_a_card_or_amd_smi_does_not_report_is_none(rocm, slot, monkeypatch):
    assert sample() == Telemetry()  # AMD SMI does not find the card
    rocm.sensors[4] = {"metrics": {"temperature_edge": 41}}
    amdgpu.set_metrics(slot, throttlers=1, version=(1, 5))
    assert sample() == Telemetry(temperature_c=41)
    monkeypatch.setattr(smi, "amdsmi", None)
    amdgpu.set_metrics(slot, throttlers=1 << 36)
    assert sample() == Telemetry(throttle_reasons=())


def test_navi4s_replay_counter_is_a_dummy_and_others_are_read(root):
    for index, arch in enumerate(("gfx1201", "gfx942")):
        amdgpu.write(amdgpu.plug(root, index, arch) / "pcie_replay_count", 0)
    assert [card.replays() for card in kfd.cards()] == [None, 0]


def test_a_performance_level_that_the_operator_chose_is_a_throttle_reason(rocm, slot):
    amdgpu.set_metrics(slot, throttlers=1)
    for level, reasons in (("auto", ()), ("manual", ("application_clocks",))):
        amdgpu.write(slot / "power_dpm_force_performance_level", level)
        assert sample().throttle_reasons == (*reasons, "sw_power_cap")


def test_the_hot_spots_throttle_counts_only_on_a_hot_card(rocm, slot):
    amdgpu.set_metrics(slot, throttlers=1 | 1 << 36, hot_spot_c=60)
    assert sample().throttle_reasons == ("sw_power_cap",)
    amdgpu.set_metrics(slot, throttlers=1 | 1 << 36, hot_spot_c=108)
    assert sample().throttle_reasons == ("sw_power_cap", "sw_thermal")


def test_the_links_generation_is_that_of_the_slowest_bridge_on_the_way(rocm, root, slot):
    rocm.sensors[4] = {"metrics": {"pcie_link_speed": 25}}
    bridge = root / "sys/devices/pci0000:00/0000:00:01.1"
    amdgpu.write(bridge / "current_link_speed", "16.0 GT/s PCIe")
    slot.symlink_to(slot.rename(bridge / slot.name))
    amdgpu.write(slot / "current_link_speed", "32.0 GT/s PCIe")
    amdgpu.write(slot / "max_link_speed", "32.0 GT/s PCIe")
    amdgpu.write(bridge / "max_link_speed", "16.0 GT/s PCIe")
    assert (sample().pcie_gen, sample().max_pcie_gen) == (4, 4)


@pytest.mark.parametrize("is_stuck", [False, True])
def test_a_delivery_of_r9700s_on_its_first_night(rocm, root, tmp_path, is_stuck):
    clock, power = (1300, 130) if is_stuck else (2600, 299)
    metrics = {"average_gfxclk_frequency": clock, "average_socket_power": power}
    metrics |= {"temperature_hotspot": 98, "pcie_link_width": 16}
    for index in range(4):
        slot = amdgpu.plug(root, index, max_engine_clk_fcompute=2350)
        amdgpu.set_metrics(slot, throttlers=1 | 1 << 36, hot_spot_c=98)
        amdgpu.write(slot / "power_dpm_force_performance_level", "auto")
        for which in ("current", "max"):
            amdgpu.write(slot / f"{which}_link_speed", "32.0 GT/s PCIe")
        rocm.sensors[3 + index] = {"metrics": metrics, "ecc_blocks": 0, "cap_microwatts": 3 * 10**8}
    monitors = [smi.SmiMonitor(card, int) for card in kfd.cards()]
    check_first_night(tmp_path / "store", "AMD Radeon AI PRO R9700", monitors, 120, 580, is_stuck)


def test_each_health_rule_fires_on_an_amd_card_and_none_on_a_sound_one(rocm, slot, tmp_path):
    sound = {"metrics": {"pcie_link_width": 16, "pcie_link_speed": 320}, "most_bad_pages": 3}
    sound |= {"ecc_blocks": 1, "ecc_corrected": 0, "ecc_failed": 0}
    sound |= {"cap_microwatts": 304_000_000, "default_microwatts": 304_000_000}

    def read(pages="R", throttlers=1, **sensors):
        rocm.sensors[4] = sound | sensors
        lines = "\n".join(f"0x00000001 : 0x00001000 : {flag}" for flag in pages)
        amdgpu.write(slot / "ras/gpu_vram_bad_pages", lines)
        amdgpu.set_metrics(slot, throttlers)
        return sample()

    narrow = {"pcie_link_width": 8, "pcie_link_speed": 320}
    cards = {
        "sound": ({}, None),
        "unretired": ({"pages": "RF"}, ("fail", "replace", "remap_failed")),
        "worn": ({"pages": "RRR"}, ("fail", "replace", "remap_failed")),
        "pending": ({"pages": "P"}, ("fail", "reset", "remap_pending")),
        "ecc": ({"ecc_failed": 1}, ("fail", "reset", "ecc")),
        "narrow": ({"metrics": narrow}, ("fail", "inspect", "pcie_width")),
        "hot": ({"throttlers": 1 << 44}, ("fail", "inspect", "heat")),
        "capped": ({"cap_microwatts": 200_000_000}, ("fail", "configure", "power_limit")),
        "no ecc": ({"ecc_blocks": 0}, ("warn", "configure", "ecc_mode")),
    }
    readings = {name: (read(), read(**changes)) for name, (changes, _) in cards.items()}
    assert advice(tmp_path / "store", readings) == {n: a for n, (_, a) in cards.items() if a}


def test_operands_rotate_through_the_infinity_cache_and_not_only_l2(root, slot):
    amdgpu.add_cache(root, 1, level=2, kib=8192), amdgpu.add_cache(root, 1, level=3, kib=65536)
    assert backend.HipBackend().open(discover()[1]).cache_bytes == 64 * 2**20


def test_a_launch_reaches_the_runtime_with_its_code_grid_and_arguments(rocm, session):
    session.bind_audit(0x100, 16 * 9000, 0x200, 0x300, 0x7F)()
    ((kernel, sizes, packed),) = rocm.launches
    assert (kernel.magic, kernel.name, sizes) == (b"\x7fELF", b"audit", (2, 1, 1, 256, 1, 1, 0))
    assert struct.unpack_from("4Q2I", packed) == (0x100, 0x200, 0x300, 9000, 0x7F7F7F7F, 1)


def test_a_kernel_that_computes_nothing_is_wrong_and_has_no_rate(session):
    outcome = run_case(session, discover()[1], adam(100), {})
    assert (outcome.status, outcome.rates.sustained) == (Status.WRONG, None)
    assert outcome.code.compiler_version == hiprtc.version()


def test_the_memory_test_leaves_the_runtime_room(rocm, session):
    rocm.free_bytes = 2**29 + 2**22
    (case,) = cases(op="memory")
    assert 2**21 < run_case(session, discover()[1], case, {}).evidence.tested_bytes <= 2**22


def test_a_failed_allocation_names_the_bytes_needed_and_free(session):
    with pytest.raises(RunError, match=r"needs 8\.0 GiB of device memory, and 1\.0 GiB is free"):
        session.allocate(8 * GIB)


def vendor(dtype, pipe="matrix", **options):
    return gemm(dtype, "37x21x50", pipe, impl="vendor", iterations=1, **options)


@pytest.mark.parametrize(
    "case",
    [
        *map(vendor, ["bf16", "fp16:fp32", "fp8_e4m3", "fp8_e5m2"]),
        vendor("int8", alpha=3, beta=-2),
        vendor("fp32", "vector"),
        *(vendor("fp16", layout=layout, batch=2, alpha=0.5, beta=-2) for layout in Layout),
    ],
    ids=case_id,
)
def test_hipblaslt_is_given_the_case_as_blas_describes_it(rocm, session, case):
    outcome = run_case(session, discover()[1], case, {})
    assert outcome.status is Status.OK, outcome.reason
    assert (outcome.code.library_version, bool(outcome.code.algorithm)) == ("hipblaslt 1.2.3", True)
    left = [one for one in rocm.objects.values() if isinstance(one, np.ndarray) or one.attributes]
    assert not left


@pytest.mark.parametrize("best", [0, 1])
def test_the_algorithm_that_is_fastest_on_the_timed_data_is_verified_and_timed(rocm, session, best):
    """Power makes a real card rank them otherwise on the exact pass's small integers."""
    products = []

    def on_product(algorithm, a):
        is_exact = bool(np.isin(a.astype(float), (-1, 0, 1)).all())
        products.append((algorithm, is_exact))
        if (algorithm == best) == is_exact:
            time.sleep(0.02)

    rocm.on_product = on_product
    assert run_case(session, discover()[1], vendor("bf16"), {}).status is Status.OK
    assert [algorithm for algorithm, is_exact in products if is_exact] == [best]
    assert products[-1] == (best, False)


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (vendor("int4"), "hipBLASLt has no int4"),
        (vendor("tf32"), "no tf32 on the matrix pipe for gfx1201"),
        (vendor("fp32", "matrix"), "no fp32 on the matrix pipe"),
        (vendor("bf16"), "hipBLASLt has no algorithm"),
    ],
    ids=case_id,
)
def test_what_hipblaslt_or_the_card_lacks_is_unsupported(rocm, session, case, reason):
    rocm.lacking = ["bfloat16"]
    outcome = run_case(session, discover()[1], case, {})
    assert (outcome.status, outcome.reason[: len(reason)]) == (Status.UNSUPPORTED, reason)


def test_a_library_with_no_algorithm_even_for_fp16_is_an_error(rocm, session):
    rocm.algorithms = 0
    outcome = run_case(session, discover()[1], vendor("bf16"), {})
    assert (outcome.status, "Tensile files" in outcome.reason) == (Status.ERROR, True)


def test_a_library_that_does_not_start_is_an_error_with_no_rate(rocm, session):
    _handle.cache_clear()
    rocm.hipblasLtCreate = lambda out: 1
    outcome = run_case(session, discover()[1], vendor("bf16"), {})
    assert (outcome.status, outcome.rates.tflops) == (Status.ERROR, None)
    assert outcome.reason == "hipblasLtCreate failed with HIPBLAS_STATUS_NOT_INITIALIZED"


def test_our_heuristic_result_lies_as_the_bindings_does():
    ours = Heuristic(algo=(0, 0, 9), workspace_bytes=5, state=7, waves=1.5)
    theirs = hipblaslt.hipblasLtMatmulHeuristicResult_t.fromObj(ctypes.addressof(ours))
    assert theirs.c_sizeof() == ctypes.sizeof(ours)
    read = (theirs.algo.max_workspace_bytes, theirs.workspaceSize, theirs.state, theirs.wavesCount)
    assert read == (9, 5, 7, 1.5)
