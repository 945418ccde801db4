"""Which way NVML says that two cards are joined."""

from types import SimpleNamespace

import pynvml
import pytest

from fleetbench.agent.backends.cuda import nvml

# Where each card's links lead: to a card's bus, to a switch, or nowhere.
LINKS = {1: [2, 2, 3, None], 2: [1, 1], 3: [1], 4: ["switch", None], 5: ["switch"] * 18}


@pytest.fixture(autouse=True)
def _cards(monkeypatch):
    def end(card, link):
        if link >= len(LINKS[card]):
            raise pynvml.NVMLError(pynvml.NVML_ERROR_INVALID_ARGUMENT)
        return LINKS[card][link]

    def pci(bus):
        return SimpleNamespace(domain=0, bus=bus, device=0)

    calls = {
        "HandleByUUID": int,
        "PciInfo": pci,
        "NvLinkState": lambda *link: end(*link) is not None,
        "NvLinkRemoteDeviceType": lambda *link: 2 if end(*link) == "switch" else 0,
        "NvLinkRemotePciInfo": lambda *link: pci(end(*link)),
        "TopologyCommonAncestor": lambda *_: pynvml.NVML_TOPOLOGY_SYSTEM,
    }
    for name, call in calls.items():
        monkeypatch.setattr(pynvml, f"nvmlDeviceGet{name}", call)
    yield
    nvml._nvlink_ends.cache_clear()


def test_direct_links_are_counted_and_a_switchs_are_not():
    found = [nvml.nvlinks_between(*pair) for pair in ("12", "13", "23", "45", "14")]
    assert found == ["NV2", "NV1", None, "NVSwitch", None]


def test_pcie_paths_are_named_as_nvidia_smi_names_them():
    assert nvml.pcie_between("2", "3") == "SYS"
