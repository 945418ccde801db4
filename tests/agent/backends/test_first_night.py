"""A delivery's first night, from a stand-in driver's made-up answers to the verdict."""

from types import SimpleNamespace

import pynvml
import pytest

import fleetbench
from fleetbench.agent import device_process, inventory
from fleetbench.agent.backends import cuda
from fleetbench.agent.backends.cuda import driver
from fleetbench.agent.backends.cuda.nvml import NvmlMonitor
from fleetbench.agent.measure.telemetry import Sampler
from fleetbench.plumbing.errors import RunError
from fleetbench.schemas.device import Device
from fleetbench.schemas.result import Outcome, Rates, Status
from fleetbench.schemas.suite import cases
from tests.agent.backends.test_health import SOUND, UNSUPPORTED
from tests.aggregator.made_up import BF16, gpu, record

(LIBRARY,) = cases(dtype="bf16", pipe="matrix", shape="8192x8192x8192", impl="vendor")
(MEMORY,) = cases(op="memory")
# The top and the sustained clock, the power limit, the link's width, TFLOP/s and GB/s.
CARDS = {
    "NVIDIA A100-SXM4-80GB": (1410, 1290, 400, 16, 262, 1720),
    "NVIDIA L4": (2040, 1020, 72, 8, 52, 228),
    "NVIDIA L40S": (2520, 1750, 350, 8, 215, 650),
}


def check_first_night(store, name, monitors, tflops, gb_per_s, is_stuck):
    """`tflops` is the library's on a sound card. Our own kernel reaches three quarters of that."""

    def measured(monitor, **rate):
        sampler = Sampler(monitor)
        sampler.start()
        return Outcome(Status.OK, rates=Rates(window_s=2.2, **rate), telemetry=sampler.summary())

    tflops /= 2 if is_stuck else 1
    rates = ({"tflops": 0.75 * tflops}, {"tflops": tflops}, {"gb_per_s": gb_per_s})
    answers = [
        (gpu(name, index, work=(BF16, LIBRARY, MEMORY)), *(measured(each, **r) for r in rates))
        for index, each in enumerate(monitors)
    ]
    record(store, *answers)
    is_named = "device_id IN (SELECT device_id FROM findings) AS is_named"
    devices = fleetbench.query(f"SELECT *, {is_named} FROM devices", store)
    expected = ("fail", "inspect", True) if is_stuck else ("pass", "none", False)
    assert {(d["verdict"], d["action"], d["is_named"]) for d in devices} == {expected}
    assert all(("its clock is stuck" in (d["reason"] or "")) == is_stuck for d in devices)


@pytest.mark.parametrize("is_stuck", [False, True])
@pytest.mark.parametrize("name", CARDS)
def test_a_sound_card_passes_and_a_delivery_at_half_its_clock_fails(
    machine, tmp_path, name, is_stuck
):
    top_mhz, clock_mhz, limit_w, width, tflops, gb_per_s = CARDS[name]
    answers = SOUND | {
        "MaxClockInfo": top_mhz,
        "ClockInfo": clock_mhz // 2 if is_stuck else clock_mhz,
        "PowerUsage": limit_w * (550 if is_stuck else 990),
        "CurrentClocksEventReasons": 0 if is_stuck else pynvml.nvmlClocksEventReasonSwPowerCap,
        "CurrPcieLinkWidth": width,
        "GpuFabricInfo": UNSUPPORTED,
    }
    answers |= dict.fromkeys(("EnforcedPowerLimit", "PowerManagementDefaultLimit"), 1000 * limit_w)
    answers |= {} if "SXM" in name else {"NvLinkState": UNSUPPORTED}
    cards = [machine.add(name, **answers) for _ in range(8 if is_stuck else 1)]
    monitors = [NvmlMonitor(card["UUID"], int) for card in cards]
    check_first_night(tmp_path / "store", name, monitors, tflops, gb_per_s, is_stuck)


def refuse(*_):
    raise RunError("an uncorrectable ECC error was encountered")


def test_health_is_read_where_no_context_opens_or_cuda_does_not_start(
    machine, monkeypatch, tmp_path
):
    machine.add(**SOUND | {"TotalEccErrors": lambda kind, span: kind})
    machine.add(**SOUND | {"RemappedRows": (0, 1, 0, 1)})
    monkeypatch.setattr(cuda.CudaBackend, "open", refuse)
    monkeypatch.setattr(driver, "ordinals", refuse)
    sent = []
    link = SimpleNamespace(send=sent.append)
    device_process.serve(link, Device("cuda", 0, uuid="GPU-0"), (), {})
    inventory.discover(link, "cuda", tmp_path)
    _, refusal, _, devices = sent
    record(tmp_path / "store", (gpu(index=0), refusal), (gpu(index=1), devices[1].fault.outcome))
    found = fleetbench.query("SELECT action, reason FROM devices ORDER BY 1", tmp_path / "store")
    assert [row["action"] for row in found] == ["replace", "reset"]
    assert found[1]["reason"] == "uncorrected ECC errors: 1"
