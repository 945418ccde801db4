"""What a back end provides for link tests, in which one process drives all of a node's GPUs."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import Any, Self

from fleetbench.agent.backends.base import Session
from fleetbench.agent.backends.gpu import GpuSession
from fleetbench.agent.backends.nccl import Nccl
from fleetbench.agent.backends.occupancy import GpuMonitor
from fleetbench.kernels.link_data import LinkData, link_data_launch, link_data_program
from fleetbench.schemas.device import Device
from fleetbench.schemas.result import Route


class Endpoint(ABC):
    """One open GPU among others. Use it, and its session, only while it is `current`."""

    def __init__(self, device: Device, session: Session) -> None:
        self.device, self.session = device, session

    @abstractmethod
    def current(self) -> AbstractContextManager[object]:
        """Makes it the GPU that the runtime's calls go to."""

    @abstractmethod
    def route_to(self, other: Self) -> Route:
        """The way that a copy takes. Its kind is `host` if there is no peer access."""

    @abstractmethod
    def set_peer_access(self, other: Self, is_on: bool) -> None: ...

    @abstractmethod
    def copy_to(self, other: Self, target: int, source: int, nbytes: int) -> None:
        """Queues a copy from this GPU's memory to the other's."""

    @abstractmethod
    def queue_data(self, address: int, data: LinkData, log: int | None = None) -> None:
        """Queues the writing of the data or, with a log, its check."""

    @abstractmethod
    def has_reached(self, event: Any) -> bool:
        """Whether the queue has come to this mark. It does not wait."""

    @abstractmethod
    def library(self) -> Nccl:
        """Raises NoLibraryError if it is not installed."""

    def intruder(self) -> str | None:
        return self.session.monitor.intruder()


class GpuEndpoint(Endpoint):
    session: GpuSession

    def queue_data(self, address: int, data: LinkData, log: int | None = None) -> None:
        program = link_data_program(self.session.arch)
        self.session.bind(program, link_data_launch(address, data, log))()

    def intruder(self) -> str | None:
        # NCCL takes memory that the session does not count, so only other processes tell.
        if isinstance(monitor := self.session.monitor, GpuMonitor):
            monitor.context_created()
        return super().intruder()
