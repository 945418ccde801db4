"""The lines follow the drivers' own formats."""

import time

import pytest

from fleetbench.agent.backends import kernel_log
from fleetbench.schemas.result import Telemetry

AMDGPU = "amdgpu 0000:3b:00.0: amdgpu:"
LINES = {
    "nvidia": {
        "NVRM: Xid (PCI:0000:3b:00): 119, pid=1, Timeout after 6s": "xid_119",
        "NVRM: Xid (PCI:0000:3b:00 GPU-I:05): 94, pid=7194, Contained: CE User Channel": "xid_94",
        "NVRM: Xid (0000:3b:00): 48, an older driver's form": "xid_48",
        "NVRM: Xid (PCI:0000:3c:00): 79, another card's": None,
        "NVRM: GPU 0000:3b:00.0: GPU has fallen off the bus.": "xid_79",
        r"NVRM: The NVIDIA GPU 0000:3b:00.0\x0aNVRM: has\x0aNVRM: fallen off the bus and": "xid_79",
        "NVRM: GPU 0000:3c:00.0: GPU has fallen off the bus.": None,
        "NVRM: GPU at PCI:0000:3b:00: GPU-1234": None,
        "nvidia-nvswitch0: SXid (PCI:0000:c1:00.0): 20034, Fatal, Link 30 LTSSM Fault": "sxid",
        "nvidia-nvswitch0: SXid (PCI:0000:3b:00.0): 12028, Non-fatal, Link 32 egress": None,
    },
    "amd": {
        f"{AMDGPU} GPU reset begin!. Source:  1": "gpu_reset",
        "amdgpu 0000:3b:00.0: GPU reset begin!": "gpu_reset",
        "amdgpu 0000:3c:00.0: GPU reset begin!": None,
        f"{AMDGPU} GPU reset succeeded, trying to resume": None,
        f"{AMDGPU} ring comp_1.0.0 timeout, signaled seq=9261, emitted seq=9264": "ring_timeout",
        f"{AMDGPU} ring gfx_0.0.0 timeout, but soft recovered": None,
        f"{AMDGPU} ring mes_kiq_3.1.0 uses VM inv eng 13 on hub 0": None,
        f"{AMDGPU} MES(1) failed to respond to msg=REMOVE_QUEUE": "mes_failure",
        f"{AMDGPU} MES might be in unrecoverable state, issue a GPU reset": "mes_failure",
        f"{AMDGPU} [gfxhub] page fault (src_id:0 ring:24 vmid:8 pasid:32770)": None,
    },
}


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setattr(kernel_log, "LOG", tmp_path / "kmsg")

    def read(vendor, lines):
        """The lines are logged a second apart, from the boot on."""
        records = (f"3,{n},{n * 10**6},-;{line}\n SUBSYSTEM=pci\n" for n, line in enumerate(lines))
        kernel_log.LOG.write_text("".join(records))
        return kernel_log.KernelLog(vendor, "0000:3b:00.0").added_to(Telemetry())

    return read


@pytest.mark.parametrize("vendor", LINES)
def test_a_cards_events_come_with_their_times(read, vendor):
    reading, booted_at = read(vendor, LINES[vendor]), time.time() - time.monotonic()
    wanted = {booted_at + n: event for n, event in enumerate(LINES[vendor].values()) if event}
    assert reading.logged_events == tuple(wanted.values())
    assert reading.logged_times == pytest.approx(tuple(wanted), abs=0.9, rel=0)
    assert reading.logged_xids == ((48, 79, 79, 94, 119) if vendor == "nvidia" else None)


def test_a_flood_of_one_event_keeps_its_latest_and_hides_no_other(read):
    lines = [f"NVRM: Xid (PCI:0000:3b:00): {xid}, pid=1" for xid in (79, *[13] * 999)]
    reading = read("nvidia", lines)
    assert reading.logged_xids == (*[13] * 50, 79)
    assert reading.logged_times[-1] - reading.logged_times[0] == 999
