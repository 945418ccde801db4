import dataclasses

import pytest

import fleetbench
from fleetbench.agent import machine
from fleetbench.agent.backends import kernel_log
from fleetbench.cli import main
from fleetbench.schemas.device import Device, Fault
from fleetbench.schemas.result import Status
from tests import standin

LOG = r"""6,900,1000000,-;nvidia 0000:01:00.0: enabling device
4,901,2000000,-;NVRM: Xid (PCI:0000:01:00): 48, pid=7, An uncorrectable double bit error
 SUBSYSTEM=pci
4,902,2500000,-;NVRM: Xid (PCI:0000:02:00): 31, pid=8, Ch 00000010
3,903,3000000,-;NVRM: The NVIDIA GPU 0000:03:00.0\x0aNVRM: has fallen off the bus.
"""
XID = "[    2.000000] NVRM: Xid (PCI:0000:01:00): 48, pid=7, An uncorrectable double bit error"


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    for module, name, text in ((kernel_log, "LOG", LOG), (machine, "SERIAL", "J7X2K93\n")):
        monkeypatch.setattr(module, name, tmp_path / name)
        (tmp_path / name).write_text(text)


def test_a_card_with_no_address_gets_the_lines_that_fit_no_other():
    lost = Device("cuda", 2, vendor="nvidia", fault=Fault("unreachable", "look", Status.LOST))
    *_, found = machine.identified([standin.card("L4", 0), standin.card("L4", 1), lost])
    line = "[    3.000000] NVRM: The NVIDIA GPU 0000:03:00.0 NVRM: has fallen off the bus."
    assert (found.fault.outcome.evidence.kernel_log, found.machine_serial) == (line, "J7X2K93")


def test_a_makers_filler_is_no_serial():
    machine.SERIAL.write_text("To Be Filled By O.E.M.\n")
    assert machine.identified([standin.card("L4")])[0].machine_serial is None


def test_a_cards_report_holds_what_its_vendor_asks_for(stand_in, monkeypatch, capfd):
    stand_in("L4", faults="0:bf16=wrong")
    card = dataclasses.replace(standin.card("L4"), part_number="900-2G193-0000-001")
    monkeypatch.setattr(
        "fleetbench.agent.inventory.find_devices", lambda _: machine.identified([card])
    )
    fleetbench.run(dtype=["bf16", "fp16", "int8"], shape="64x64x64")
    logs = fleetbench.query("SELECT kernel_log FROM results ORDER BY dtype")
    assert [row["kernel_log"] for row in logs] == [XID, None, XID]
    assert main(["report", "device", "GPU-here-0"]) == 1
    page = capfd.readouterr().out
    for part in ("900-2G193-0000-001", "J7X2K93", XID, "\nIncidents\n", "nvidia-bug-report.sh"):
        assert page.count(part) == 1
