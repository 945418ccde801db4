"""Where and when a host copy runs. tests/planted.py has what it catches."""

import contextlib
import os
import threading
import time

import numpy as np
import pytest

from fleetbench.agent import pci
from fleetbench.agent.machine_lock import MachineLock
from fleetbench.agent.measure.runner import run_case
from fleetbench.agent.ops import host_copy
from fleetbench.schemas.ops.host_copy import HostCopy
from fleetbench.schemas.result import Status
from tests.standin import StandInSession, card

CARD = card("L4")


class Linked(StandInSession):
    """Its uploads take these times in turn, by its own clock."""

    def __init__(self, seconds=(0.01,), on_upload=lambda: None):
        super().__init__()
        self._seconds, self._on_upload, self._now, self._uploads = seconds, on_upload, 0.0, 0

    def pinned(self, nbytes):
        self.pinned_from = os.sched_getaffinity(0)
        return contextlib.nullcontext(np.empty(nbytes, np.uint8))

    def upload(self, address, source):
        self._on_upload()
        self._now += self._seconds[self._uploads % len(self._seconds)]
        self._uploads += 1
        super().upload(address, source)

    def mark(self):
        return self._now

    def run(self):
        outcome = run_case(self, CARD, HostCopy(iterations=6), {})
        assert outcome.status is Status.OK, outcome.reason
        return outcome


@pytest.fixture(autouse=True)
def _small_copies(monkeypatch):
    monkeypatch.setattr(HostCopy, "copy_bytes", 10**5)


def test_the_rate_is_that_of_the_best_copy():
    assert Linked([0.04, 0.01, 0.02]).run().rates.gb_per_s == pytest.approx(0.01)


def test_memory_is_pinned_from_the_gpus_own_cpus(tmp_path, monkeypatch):
    allowed = os.sched_getaffinity(0)
    mask = f"{1 << max(allowed):0128x}"
    (tmp_path / CARD.pci_bus_id).mkdir()
    groups = [mask[first : first + 8] for first in range(0, len(mask), 8)]
    (tmp_path / CARD.pci_bus_id / "local_cpus").write_text(",".join(groups) + "\n")
    monkeypatch.setattr(pci, "BUS", tmp_path)
    session = Linked()
    session.run()
    assert (session.pinned_from, os.sched_getaffinity(0)) == ({max(allowed)}, allowed)


def test_a_copy_waits_while_another_gpu_has_its_turn(monkeypatch):
    monkeypatch.setattr(host_copy, "_PATIENCE_S", 60)
    events, other = [], MachineLock("host-copy")
    other.join("another GPU")
    copier = threading.Thread(target=Linked(on_upload=lambda: events.append("copy")).run)
    copier.start()
    time.sleep(0.3)
    events.append("free")
    other.close()
    copier.join()
    assert events[:2] == ["free", "copy"]


def test_a_gpu_that_hangs_in_its_turn_does_not_fail_the_others(monkeypatch):
    monkeypatch.setattr(host_copy, "_PATIENCE_S", 0.01)
    with contextlib.closing(MachineLock("host-copy")) as other:
        other.join("a GPU that hangs")
        assert Linked().run().evidence.checked_launches == 6
