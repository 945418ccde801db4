"""An AMD GPU as one end of a link."""

import contextlib
import ctypes
import functools
import os
from collections.abc import Iterator
from typing import Self

from fleetbench.agent.backends.endpoint import GpuEndpoint
from fleetbench.agent.backends.hip import driver
from fleetbench.agent.backends.hip.session import HipSession
from fleetbench.agent.backends.nccl import Nccl, NoLibraryError
from fleetbench.plumbing.text import plural
from fleetbench.schemas.device import Device
from fleetbench.schemas.result import LinkKind, Route

_XGMI = 4  # of hsa_amd_link_info_type_t
_LIBRARY = "librccl.so.1"


class HipEndpoint(GpuEndpoint):
    def __init__(self, device: Device) -> None:
        super().__init__(device, HipSession(device))
        self._ordinal = driver.shown()[device.pci_bus_id or ""].ordinal

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        driver.call("hipSetDevice", self._ordinal)
        yield

    def route_to(self, other: Self) -> Route:
        if not driver.call("hipDeviceCanAccessPeer", self._ordinal, other._ordinal):
            return Route(LinkKind.HOST.value)
        link_type, hops = driver.link_between(self._ordinal, other._ordinal)
        kind = LinkKind.XGMI if link_type == _XGMI else LinkKind.PCIE
        return Route(kind.value, plural(hops, "hop"))

    def set_peer_access(self, other: Self, is_on: bool) -> None:
        driver.set_peer_access(other._ordinal, is_on)

    def copy_to(self, other: Self, target: int, source: int, nbytes: int) -> None:
        ends = target, other._ordinal, source, self._ordinal
        driver.call("hipMemcpyPeerAsync", *ends, nbytes, None)

    def has_reached(self, event: driver.Event) -> bool:
        return event.is_reached()

    def library(self) -> Nccl:
        return _rccl()


@functools.cache
def _rccl() -> Nccl:
    for path in (f"{os.environ.get('ROCM_PATH', '/opt/rocm')}/lib/{_LIBRARY}", _LIBRARY):
        with contextlib.suppress(OSError):
            return Nccl("rccl", ctypes.CDLL(path))
    raise NoLibraryError("RCCL cannot be loaded; install ROCm's rccl package, or set ROCM_PATH")
