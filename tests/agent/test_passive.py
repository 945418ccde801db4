"""Health without load, through a real child process."""

import dataclasses
import threading
from types import SimpleNamespace

import pytest

from fleetbench.agent import machine, passive
from fleetbench.agent.backends import kernel_log
from fleetbench.agent.passive import read_health, with_health
from fleetbench.plumbing.errors import InputError
from fleetbench.schemas import ops
from fleetbench.schemas.device import Device, Fault
from fleetbench.schemas.result import Evidence, Outcome, ReasonCode, Status, Telemetry
from fleetbench.schemas.suite import cases, seeded_cases
from tests import standin


@pytest.fixture
def plug(monkeypatch, tmp_path):
    def cards(count, faults=""):
        for name, value in standin.environment(",".join(["A100"] * count), faults=faults).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("STANDIN_LOG", str(tmp_path / "log"))
        return [standin.card("A100", index) for index in range(count)]

    return cards


def test_every_card_is_read_unopened_whether_busy_masked_or_without_a_package(
    plug, monkeypatch, tmp_path
):
    cards = plug(5, "*:open=busy,1:health=sick,2:health=error")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    cards[3] = dataclasses.replace(cards[3], fault=Fault("PyCUDA is not installed", "install it"))
    cards[4] = dataclasses.replace(cards[4], fault=Fault("it is gone", "look", Status.LOST))
    nameless = Device("cuda", 5, fault=Fault("no driver", "install it"))
    outcomes = read_health([*cards, nameless, Device("cpu", 0)])
    assert [(each.status, each.telemetry.remap_failed) for each in outcomes] == [
        *(("ok", False), ("ok", True), ("error", None), ("ok", False)),
        *(("lost", None), ("error", None), ("unsupported", None)),
    ]
    assert outcomes[0].telemetry.temperature_c == 35
    assert "illegal memory access" in outcomes[2].reason
    assert outcomes[5].reason_code is ReasonCode.SETUP
    moments = {line.split()[1] for line in (tmp_path / "log").read_text().splitlines()}
    assert moments == {f"{index}:health" for index in range(4)}


def test_a_card_that_hangs_is_the_only_one_blamed(plug, monkeypatch, tmp_path):
    monkeypatch.setattr(passive, "READING_S", 2)
    monkeypatch.setattr(kernel_log, "LOG", tmp_path / "kmsg")
    kernel_log.LOG.write_text("4,1,5000000,-;NVRM: Xid (PCI:0000:01:00): 119, timeout\n")
    hung, sound = read_health(plug(2, "0:health=hang"))
    assert (hung.status, sound.status) == ("timeout", "ok")
    assert "119, timeout" in hung.evidence.kernel_log


def test_a_crash_or_a_stop_is_an_outcome_too(plug):
    (crashed,) = read_health(plug(1, "0:health=crash"))
    assert (crashed.status, "SIGSEGV" in crashed.reason) == ("error", True)
    stop = threading.Event()
    stop.set()
    assert read_health(plug(1, "0:health=hang"), stop)[0].status == "timeout"
    assert read_health([]) == []


@pytest.mark.parametrize(("uptime_s", "links"), [(60, (None, None)), (3600, ("in progress", 0))])
def test_totals_are_not_taken_for_new_errors_nor_a_boot_for_a_lost_fabric(
    monkeypatch, uptime_s, links
):
    monkeypatch.setattr(machine, "time", SimpleNamespace(monotonic=lambda: uptime_s))
    totals = {"ecc_uncorrected": 3, "pcie_replays": 900, "ecc_uncorrected_since_load": 3}
    kept = passive._summary(Telemetry(**totals, xids=(), fabric_state="in progress", nvlinks=0))
    assert (kept.fabric_state, kept.nvlinks) == links
    assert (kept.ecc_uncorrected, kept.pcie_replays, kept.xids) == (None, None, None)
    assert kept.ecc_uncorrected_since_load == 3


def test_a_busy_outcome_gains_the_reading_and_keeps_what_its_own_case_saw():
    busy = Outcome(Status.BUSY, "shared", telemetry=Telemetry(xids=(79,)))
    telemetry, evidence = Telemetry(remap_failed=True), Evidence(kernel_log="Xid 64")
    both = with_health(busy, Outcome(Status.OK, evidence=evidence, telemetry=telemetry))
    assert (both.status, both.reason, both.evidence) == ("busy", "shared", evidence)
    assert both.telemetry == Telemetry(xids=(79,), remap_failed=True)
    assert with_health(busy, Outcome(Status.TIMEOUT, "hung")) == busy


def test_health_is_one_case_whatever_the_seed_and_impl_and_takes_no_duration():
    (case,) = seeded_cases(7, None, {"op": "health", "impl": "both"})
    assert (case.id, case.is_passive, ops.from_json(ops.to_json(case))) == ("health", True, case)
    assert not any(each.is_passive for each in cases("standard"))
    with pytest.raises(InputError, match="not to health"):
        cases(op="health", duration="1h")
