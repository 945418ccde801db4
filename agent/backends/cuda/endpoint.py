"""An NVIDIA GPU as one end of a link."""

import functools
from contextlib import AbstractContextManager
from typing import Any, Self

from fleetbench.agent.backends.cuda import driver, nvml
from fleetbench.agent.backends.cuda.session import CudaSession
from fleetbench.agent.backends.endpoint import GpuEndpoint
from fleetbench.agent.backends.nccl import Nccl, NoLibraryError
from fleetbench.schemas.device import Device
from fleetbench.schemas.result import LinkKind, Route


class CudaEndpoint(GpuEndpoint):
    session: CudaSession

    def __init__(self, device: Device) -> None:
        super().__init__(device, CudaSession(device))
        self._context = driver.current_context()

    def current(self) -> AbstractContextManager[object]:
        return self.session.current()

    def route_to(self, other: Self) -> Route:
        has_access = driver.can_access(self._context, other._context)
        ends = self.device.uuid or "", other.device.uuid or ""
        if has_access and (nvlinks := nvml.nvlinks_between(*ends)):
            return Route(LinkKind.NVLINK.value, nvlinks)
        kind = LinkKind.PCIE if has_access else LinkKind.HOST
        return Route(kind.value, nvml.pcie_between(*ends))

    def set_peer_access(self, other: Self, is_on: bool) -> None:
        driver.set_peer_access(other._context, is_on)

    def copy_to(self, other: Self, target: int, source: int, nbytes: int) -> None:
        driver.copy_between(target, other._context, source, self._context, nbytes)

    def has_reached(self, event: Any) -> bool:
        return bool(event.query())

    def library(self) -> Nccl:
        return _nccl()


@functools.cache
def _nccl() -> Nccl:
    try:
        return Nccl("nccl", driver.load_library("nccl"))
    except (ImportError, RuntimeError, OSError, ValueError):
        cure = "install fleetbench[nccl13], or fleetbench[nccl12] beside cuda12"
        raise NoLibraryError(f"NCCL cannot be loaded; {cure}") from None
