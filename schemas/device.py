"""What a node reports about itself before anything is measured."""

from dataclasses import dataclass, field
from enum import Enum, auto

from fleetbench.schemas.dtypes import DType, Pipe
from fleetbench.schemas.result import Evidence, Outcome, ReasonCode, Status, Telemetry

CPU = "cpu"
UNSEEN = "unseen"
"""The back end of a GPU that a scheduler counts, and that no run has listed yet."""


@dataclass(frozen=True)
class Fault:
    """Why a device or node cannot be measured, and how to fix that."""

    cause: str
    cure: str
    status: Status = Status.ERROR
    code: ReasonCode | None = None
    """If left out, an error is one of set-up, and what is lost is the device."""
    health: Telemetry = field(default_factory=Telemetry, compare=False)
    """What the card's driver says of it all the same."""
    log: str | None = None
    """The kernel's lines on the card."""

    def __str__(self) -> str:
        return f"{self.cause}; {self.cure}"

    @property
    def outcome(self) -> Outcome:
        """Of each case that the fault keeps from running."""
        usual = {Status.ERROR: ReasonCode.SETUP, Status.LOST: ReasonCode.DEVICE_GONE}
        code, evidence = self.code or usual.get(self.status), Evidence(kernel_log=self.log)
        return Outcome(
            self.status, str(self), evidence=evidence, telemetry=self.health, reason_code=code
        )


@dataclass(frozen=True)
class Device:
    backend: str
    index: int
    """In the back end's own list."""
    name: str | None = None
    """As the driver spells it. The catalogue maps it to a SKU."""
    uuid: str | None = None
    vendor: str | None = None
    arch: str | None = None
    memory_bytes: int | None = None
    pci_bus_id: str | None = None
    serial: str | None = None
    vbios: str | None = None
    driver_version: str | None = None
    ordinal: int | None = None
    """Its index among the devices that the runtime shows, or None if a mask hides it."""
    abilities: frozenset[tuple[DType, Pipe]] = frozenset()
    """The types that each of its pipes has. A case that names no pipe gets one from these."""
    own_impl: str = "fleetbench"
    vendor_impl: str = "vendor"
    fault: Fault | None = None
    note: str | None = None
    """What the user should know about its node, and is no fault."""
    left_out: int = 0
    """How many GPUs of its node its back end leaves out on purpose. Ray may count them."""
    part_number: str | None = None
    machine_serial: str | None = None

    @property
    def is_cpu(self) -> bool:
        """True for a CPU under any back end."""
        return CPU in (self.backend, self.vendor)

    def id_on(self, node: str) -> str:
        """The `device_id` column: the UUID if there is one, so that history follows the card."""
        if self.uuid:
            return self.uuid
        if self.is_cpu:
            return f"{node}/cpu"
        return f"{node}/pci:{self.pci_bus_id}" if self.pci_bus_id else f"{node}/index:{self.index}"


class Access(Enum):
    """How a run comes by a node's GPUs."""

    LEASE = auto()
    """It leases them from Ray, among other jobs."""
    HOLD = auto()
    """The site's scheduler has given them to the run."""
    NONE = auto()
    """They are other people's, and the worker there only reads their health."""


@dataclass(frozen=True)
class Node:
    name: str
    devices: tuple[Device, ...]
    labels: dict[str, str] = field(default_factory=dict, hash=False)
    key: str = ""
    """How the executor that found this node reaches it again."""
    is_whole: bool = False
    """Whether it is known to have every GPU that the --expect file asks for."""
    access: Access = Access.LEASE
    file_labels: tuple[str, ...] = ()
    """The keys of those of its labels that an --expect file gave."""
