"""From a stand-in driver's answers, through the store, to each health rule's action."""

import ctypes
import struct
from types import SimpleNamespace

import pynvml

import fleetbench
from fleetbench.agent.backends import kernel_log
from fleetbench.agent.backends.cuda.nvml import NvmlMonitor
from fleetbench.agent.measure.telemetry import summarise
from fleetbench.schemas.result import Outcome, Rates, Status
from tests.agent.backends.test_nvml import field
from tests.aggregator.made_up import gpu, record


def advice(store, readings):
    """`readings` has each card's before a case and during it. The cards share a node."""
    answers = []
    for index, (before, during) in enumerate(readings.values()):
        telemetry = summarise(before, [during], during)
        answers.append(
            (gpu(index=index), Outcome(Status.OK, None, rates=Rates(260.0), telemetry=telemetry))
        )
    record(store, *answers)
    names = {target.device_id: name for (target, _), name in zip(answers, readings, strict=True)}
    return {
        names[row["device_id"]]: (row["severity"], row["action"], row["cause_code"])
        for row in fleetbench.findings(store).rows
    }


def sram(is_exceeded):
    def answer(status):
        status.contents.bThresholdExceeded = is_exceeded
        return pynvml.NVML_SUCCESS

    return answer


def fabric(state, status=pynvml.NVML_SUCCESS):
    """As nvml.h lays the answer out, with rubbish in the padding after `state`."""

    def answer(info):
        ctypes.memmove(info, struct.pack("<16xiIB3s", status, 0, state, b"???"), 28)

    return answer


def recovery(action):
    return lambda ids: [field(action if one == 230 else 0) for one in ids]


SOUND = {
    "Temperature": 60,
    "CurrentClocksEventReasons": pynvml.nvmlClocksEventReasonSwPowerCap,
    "RemappedRows": (2, 0, 0, 0),
    "RowRemapperHistogram": SimpleNamespace(none=0),
    "SramEccErrorStatus": sram(False),
    "FieldValues": recovery(0),
    "TotalEccErrors": lambda kind, span: 0,
    "EccMode": [1, 1],
    "PcieReplayCounter": 3,
    "GpuFabricInfo": fabric(pynvml.NVML_GPU_FABRIC_STATE_COMPLETED),
    "MaxPcieLinkGeneration": 4,
    "CurrPcieLinkWidth": 16,
    "CurrPcieLinkGeneration": 4,
    "NvLinkState": lambda link: link < 12,
    "EnforcedPowerLimit": 400_000,
    "PowerManagementDefaultLimit": 400_000,
}
UNSUPPORTED = pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
CARDS = {
    "sound": ({}, None),
    "silent": (dict.fromkeys(SOUND, UNSUPPORTED), None),
    "remap failed": ({"RemappedRows": (0, 1, 0, 1)}, ("fail", "replace", "remap_failed")),
    "sram": ({"SramEccErrorStatus": sram(True)}, ("fail", "replace", "sram")),
    "remap pending": ({"RemappedRows": (0, 1, 1, 0)}, ("fail", "reset", "remap_pending")),
    "page pending": (
        {"RemappedRows": UNSUPPORTED, "RetiredPagesPendingStatus": 1},
        ("fail", "reset", "remap_pending"),
    ),
    "recovery": ({"FieldValues": recovery(2)}, ("fail", "reset", "recovery")),
    "reset required": (
        {"Temperature": pynvml.NVMLError(pynvml.NVML_ERROR_RESET_REQUIRED)},
        ("fail", "reset", "recovery"),
    ),
    "uncorrected": ({"TotalEccErrors": lambda kind, span: kind}, ("fail", "reset", "ecc")),
    "corrected": ({"TotalEccErrors": lambda kind, span: 9 * (1 - kind)}, None),
    "many rows": ({"RemappedRows": (11, 0, 0, 0)}, ("warn", "none", "remapped_rows")),
    "full bank": (
        {"RowRemapperHistogram": SimpleNamespace(none=1)},
        ("warn", "none", "no_spare_rows"),
    ),
    "replays": ({"PcieReplayCounter": 300}, ("fail", "inspect", "pcie_replays")),
    "narrow": ({"CurrPcieLinkWidth": 8}, ("fail", "inspect", "pcie_width")),
    "older": ({"CurrPcieLinkGeneration": 3}, ("fail", "inspect", "pcie_gen")),
    "nvlink": ({"NvLinkState": lambda link: link < 11}, ("fail", "inspect", "nvlinks")),
    "brake": ({"CurrentClocksEventReasons": 0x88}, ("fail", "inspect", "power_brake")),
    "hot": ({"CurrentClocksEventReasons": 0x48}, ("fail", "inspect", "heat")),
    "capped": ({"EnforcedPowerLimit": 250_000}, ("fail", "configure", "power_limit")),
    "no ecc": ({"EccMode": [0, 0]}, ("warn", "configure", "ecc_mode")),
    "no fabric": ({"GpuFabricInfo": fabric(3, pynvml.NVML_ERROR_NOT_SUPPORTED)}, None),
    "fabric stuck": ({"GpuFabricInfo": fabric(2)}, ("fail", "reset", "fabric")),
    "fabric failed": ({"GpuFabricInfo": fabric(3, 23)}, ("fail", "reset", "fabric")),
    "inforom": (
        {"RemappedRows": pynvml.NVMLError(pynvml.NVML_ERROR_CORRUPTED_INFOROM)},
        ("warn", "inspect", "sensor_error"),
    ),
    "xid between cases": ({}, ("fail", "replace", "xid_64")),
    "xid in the log": ({}, ("fail", "inspect", "xid_74")),
}


def test_each_rule_fires_with_its_action_and_none_on_a_sound_card(machine, tmp_path):
    readings = {}
    for name, (answers, _) in CARDS.items():
        card = machine.add(**SOUND)
        if name == "xid in the log":
            kernel_log.LOG.write_text(
                f"NVRM: Xid (PCI:0000:{card['PciInfo'].bus:02x}:00): 74, link"
            )
        machine.xids += [64] * (name == "xid between cases")
        monitor = NvmlMonitor(card["UUID"], lambda: 0)
        before = monitor.health()
        card.update(answers)
        readings[name] = before, monitor.health()
    assert advice(tmp_path / "store", readings) == {n: a for n, (_, a) in CARDS.items() if a}
