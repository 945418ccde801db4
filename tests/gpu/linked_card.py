"""The real back end, with a fault to plant in link cases, and one card that can pass for several.

It takes the real one's name as a plug-in. The node's environment says what it does:

    LINKED_BACKEND  cuda or hip
    LINKED_SHARES   how many GPUs the first card passes for, each a context of its own
    LINKED_FAULT    a file that holds "DEVICE_ID WHAT". Before that GPU's third check of what it has
                    received, `wrong` changes one word of it. Any other WHAT is a signal to raise.
"""

import dataclasses
import itertools
import os
import signal
from pathlib import Path
from pkgutil import resolve_name
from unittest import mock

from fleetbench.agent import backends
from fleetbench.agent.backends.base import Backend
from fleetbench.agent.backends.occupancy import GpuMonitor
from fleetbench.schemas.case import Op, Scope
from fleetbench.schemas.ops.links import AllReduce

PLANTED_AT = 0x1234 * 4


@dataclasses.dataclass(frozen=True, kw_only=True)
class AllReduceAcross(AllReduce):
    """NCCL refuses two ranks of one process on one card, so there they must be two nodes'."""

    op = Op("all-reduce-across")
    scope = Scope.PAIR


def environment(backend, fault_file, shares=""):
    return {
        "FLEETBENCH_BACKENDS": f"{backend}={__name__}:LinkedBackend",
        "LINKED_BACKEND": backend,
        "LINKED_SHARES": str(shares),
        "LINKED_FAULT": str(fault_file),
    }


class LinkedBackend(Backend):
    def __init__(self):
        self._real = resolve_name(backends._BUILT_IN[os.environ["LINKED_BACKEND"]])()
        self._shares = int(os.environ["LINKED_SHARES"] or 0)

    def discover(self):
        cards = self._real.discover()
        return [self._share(cards[0], index) for index in range(self._shares)] or cards

    def open(self, device):
        return self._real.open(device)

    def open_endpoint(self, device):
        endpoint = self._open_share(device) if self._shares else self._real.open_endpoint(device)
        device_id, _, what = Path(os.environ["LINKED_FAULT"]).read_text().partition(" ")
        if device_id == device.uuid:
            _plant(endpoint, what)
        return endpoint

    def _share(self, card, index):
        uuid, address = f"GPU-{os.environ['STANDIN_NODE']}-{index}", card.pci_bus_id
        own = {"uuid": uuid, "serial": None, "pci_bus_id": None if index else address}
        return dataclasses.replace(card, index=index, ordinal=index, **own)

    def _open_share(self, device):
        import pycuda.driver as cuda

        def new_context(card):
            context = card.make_context()
            context.pop()
            return context

        GpuMonitor.intruder = GpuMonitor.occupant = lambda _: None  # the others are no intruders
        card = next(each for each in self._real.discover() if each.ordinal is not None)
        maker = new_context if device.index else cuda.Device.retain_primary_context
        with mock.patch.object(cuda.Device, "retain_primary_context", maker):
            return self._real.open_endpoint(card)


def _plant(endpoint, what):
    queue_data, checks = endpoint.queue_data, itertools.count(1)

    def with_fault(address, data, log=None):
        if log and next(checks) == 3:
            if what == "wrong":
                endpoint.session.write_word(address + PLANTED_AT, 0x7FC0DEAD)
            else:
                os.kill(os.getpid(), signal.Signals[what])
        queue_data(address, data, log)

    endpoint.queue_data = with_fault
