"""Stand-ins for NVIDIA's driver, behind the real pynvml's names, and for AMD's under /sys."""

import functools
from types import SimpleNamespace

import pynvml
import pytest

from fleetbench.agent.backends import kernel_log, occupancy, ports
from fleetbench.agent.backends.cuda import nvml
from fleetbench.agent.backends.hip import kfd


class StandInNvml:
    """A card is a dict of answers, by the function's name after `nvmlDeviceGet`.

    An answer may be an error to raise, or a function of the arguments. What a card has no answer
    for is not supported.
    """

    def __init__(self):
        self.cards, self.slices, self.xids = [], [], []
        self.programs = {}

    def add(self, name="NVIDIA L4", capability=(8, 9), **answers):
        index = len(self.cards)
        card = {
            "Name": name,
            "UUID": f"GPU-{index}",
            "CudaComputeCapability": capability,
            "MemoryInfo": SimpleNamespace(total=24 * 2**30, used=0),
            "PciInfo": SimpleNamespace(domain=0, bus=0x3B + index, device=0),
        }
        self.cards.append(card | answers)
        return self.cards[-1]

    def split(self, card, *profiles):
        """Puts a card in MIG mode, with these slices. None leaves a place empty."""

        def part(place, profile):
            return {
                "Name": f"{card['Name']} MIG {profile}",
                "UUID": f"MIG-{card['UUID'].removeprefix('GPU-')}-{place}",
                "MemoryInfo": SimpleNamespace(total=5 * 2**30, used=0),
                "DeviceHandleFromMigDeviceHandle": card,
            }

        def at(place):
            if place >= len(parts) or not parts[place]:
                raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND)
            return parts[place]

        parts = [profile and part(place, profile) for place, profile in enumerate(profiles)]
        card.update(MigMode=[1, 1], MaxMigDeviceCount=7, MigDeviceHandleByIndex=at)
        self.slices += filter(None, parts)
        return parts

    def _by_uuid(self, uuid):
        return next(one for one in self.cards + self.slices if one["UUID"] == uuid)

    def __getattr__(self, name):
        real = getattr(pynvml, name)  # so that a misspelt name fails here too
        machine = {
            "nvmlInit": lambda: None,
            "nvmlSystemGetDriverVersion": lambda: "580.95.05",
            "nvmlDeviceGetCount": lambda: len(self.cards),
            "nvmlDeviceGetHandleByIndex": lambda index: self.cards[index],
            "nvmlDeviceGetHandleByUUID": self._by_uuid,
            "nvmlSystemGetProcessName": lambda pid: self.programs.get(pid),
            "nvmlEventSetCreate": object,
            "nvmlDeviceRegisterEvents": lambda *_: None,
            "nvmlEventSetWait_v2": self._next_event,
        }
        if name in machine:
            return machine[name]
        if name.startswith("nvmlDevice"):
            question = name.removeprefix("nvmlDevice").removeprefix("Get")
            return functools.partial(self._answer, question)
        return real

    def _answer(self, question, card, *arguments):
        answer = card.get(question, pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED))
        if isinstance(answer, Exception):
            raise answer
        return answer(*arguments) if callable(answer) else answer

    def _next_event(self, events, timeout_ms):
        if not self.xids:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_TIMEOUT)
        return SimpleNamespace(eventData=self.xids.pop(0))


@pytest.fixture
def machine(monkeypatch, tmp_path):
    stand_in = StandInNvml()
    monkeypatch.setattr(nvml, "pynvml", stand_in)
    monkeypatch.setattr(ports, "ROOT", tmp_path)
    monkeypatch.setattr(kernel_log, "LOG", tmp_path / "kmsg")
    monkeypatch.setattr(occupancy, "_SETTLE_S", 0)
    return stand_in


@pytest.fixture
def root(tmp_path, monkeypatch):
    """An empty /sys and /dev for `amdgpu.plug`, on a machine with no mask."""
    monkeypatch.setattr(kfd, "ROOT", tmp_path)
    monkeypatch.setattr(ports, "ROOT", tmp_path)
    monkeypatch.setattr(kernel_log, "LOG", tmp_path / "kmsg")
    monkeypatch.setattr(occupancy, "_SETTLE_S", 0)
    for layer in ("ROCR", "HIP", "CUDA"):
        monkeypatch.delenv(f"{layer}_VISIBLE_DEVICES", raising=False)
    return tmp_path
