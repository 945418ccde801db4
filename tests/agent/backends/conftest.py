"""A stand-in for NVIDIA's driver, behind the real pynvml's names, constants and errors."""

import functools
from types import SimpleNamespace

import pynvml
import pytest

from fleetbench.agent.backends import occupancy
from fleetbench.agent.backends.cuda import nvml


class StandInNvml:
    """A card is a dict of answers, by the function's name after `nvmlDeviceGet`.

    An answer may be an error to raise, or a function of the arguments. What a card has no answer
    for is not supported.
    """

    def __init__(self):
        self.cards, self.xids = [], []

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

    def __getattr__(self, name):
        real = getattr(pynvml, name)  # so that a misspelt name fails here too
        machine = {
            "nvmlInit": lambda: None,
            "nvmlSystemGetDriverVersion": lambda: "580.95.05",
            "nvmlDeviceGetCount": lambda: len(self.cards),
            "nvmlDeviceGetHandleByIndex": lambda index: self.cards[index],
            "nvmlDeviceGetHandleByUUID": lambda uuid: self.cards[int(uuid.removeprefix("GPU-"))],
            "nvmlEventSetCreate": object,
            "nvmlDeviceRegisterEvents": lambda *_: None,
            "nvmlEventSetWait_v2": self._next_event,
        }
        if name in machine:
            return machine[name]
        if name.startswith("nvmlDeviceGet"):
            return functools.partial(self._answer, name.removeprefix("nvmlDeviceGet"))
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
def machine(monkeypatch):
    stand_in = StandInNvml()
    monkeypatch.setattr(nvml, "pynvml", stand_in)
    monkeypatch.setattr(occupancy, "_SETTLE_S", 0)
    return stand_in
