"""Traffic between GPUs: copies and an all-reduce within a node, and an all-to-all between two.

A user names only the operation. Planning then gives each GPU a case for each step that it takes
part in, with a `Place` that says who its partners are.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any, ClassVar, NamedTuple, Self

from fleetbench.plumbing.errors import InputError
from fleetbench.schemas.case import GB_PER_S, Case, Impl, Op, Scope
from fleetbench.schemas.device import Device
from fleetbench.schemas.parameters import parameter

GRAIN_BYTES = 2**12
"""What one GPU sends to another is a whole number of these."""
_LEAST_BYTES, _MOST_BYTES = 2**16, 2**34  # the data numbers its words in 32 bits
_UNITS = {"GiB": 2**30, "MiB": 2**20, "KiB": 2**10}


class Place(NamedTuple):
    """One GPU's part in a step."""

    gpu_index: int | None
    partner_ids: tuple[str, ...] = ()
    """A copy's destination, or a collective's other members. Empty if there is none to be had."""
    partner_node: str | None = None
    shift: int | None = None
    """How many places further along its node a copy's destination is, going round at the end."""
    round: int = 1
    refusal: str | None = None
    """Why it has no partner."""


class Gpu(NamedTuple):
    id: str
    node: str
    slot: int
    """Its index on its node."""
    slots: int
    """How many GPUs its node has, chosen or not."""


Places = Iterator[tuple[str, Place]]
"""Each with its GPU's id."""


def _collective(members: Sequence[Gpu], round: int) -> Places:
    for gpu in members if len(members) > 1 else ():
        partners = [other for other in members if other is not gpu]
        node = next((other.node for other in partners if other.node != gpu.node), None)
        yield gpu.id, Place(gpu.slot, tuple(other.id for other in partners), node, round=round)


def _parse_size(value: object, key: str) -> int:
    match = re.fullmatch(r"([0-9]{1,12})\s*(?:([KMG])(?:IB)?)?", str(value).strip().upper())
    nbytes = int(match[1]) * _UNITS.get(f"{match[2]}iB", 1) if match else 0
    if not _LEAST_BYTES <= nbytes <= _MOST_BYTES or nbytes % GRAIN_BYTES:
        raise InputError(f"{key} must be 64KiB to 16GiB, in steps of 4KiB, not {value!r}")
    return nbytes


@dataclass(frozen=True, kw_only=True)
class LinkCase(Case):
    rate_unit = GB_PER_S
    suite_keeps = ("impl", "kernel_arch")
    is_collective: ClassVar[bool] = True
    """Whether NCCL runs it, with a row for every member."""
    usual_bytes: ClassVar[int] = 2**30
    usual_launches: ClassVar[int] = 5
    """Every member must launch as often as the others, so a count takes the place of a window."""

    link_bytes: int | None = parameter(
        None,
        "SIZE",
        "Each GPU's buffer in a link test. Default: 256MiB for peer-copy, else 1GiB.",
        _parse_size,
        repeatable=True,
        key="message_size",
    )
    place: Place | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.impl is Impl.VENDOR or self.kernel_arch:
            raise InputError(f"{self.op} has one implementation, and takes no impl or kernel_arch")
        if self.burn_s is not None:
            raise InputError(f"{self.op} runs a count of launches; give iterations, not a duration")

    @property
    def launches(self) -> int:
        """How many are timed."""
        return self.iterations or self.usual_launches

    @property
    def partner_ids(self) -> tuple[str, ...]:
        return self.place.partner_ids if self.place else ()

    @property
    def ranks(self) -> int:
        return len(self.partner_ids) + 1

    @property
    def round(self) -> int:
        return self.place.round if self.place else 1

    def places(self, nodes: Sequence[Sequence[Gpu]], round: int) -> Places:
        """In all the steps that these GPUs run together: one node's or two's, as its scope says."""
        return _collective([gpu for node in nodes for gpu in node], round)

    def at(self, place: Place | None) -> Self:
        return replace(self, place=place)

    def id_parts(self) -> list[str]:
        parts = []
        if self.link_bytes:
            unit = next(name for name, size in _UNITS.items() if self.link_bytes % size == 0)
            parts.append(f"{self.link_bytes // _UNITS[unit]}{unit}")
        if self.place and self.partner_ids:
            parts.append(f"shift{self.place.shift}" if self.place.shift else f"gpus{self.ranks}")
        if self.round > 1:
            parts.append(f"round{self.round}")
        return parts

    def columns(self) -> dict[str, Any]:
        columns = super().columns() | {"link_bytes": self.link_bytes}
        if not self.place:
            return columns
        return columns | {
            "gpu_index": self.place.gpu_index,
            "partner_ids": list(self.partner_ids) or None,
            "partner_node": self.place.partner_node,
            "link_round": self.place.round,
        }

    @staticmethod
    def place_of(row: Mapping[str, Any]) -> Place:
        """That of a stored result."""
        shift = re.search(r"-shift([0-9]+)", row["case_id"])
        return Place(
            row["gpu_index"],
            tuple(row["partner_ids"] or ()),
            row["partner_node"],
            int(shift[1]) if shift else None,
            row["link_round"],
        )

    def sizes(self, device: Device) -> Iterator[Self]:
        nbytes = self.link_bytes or self.usual_bytes
        yield replace(self, link_bytes=nbytes)
        while not self.link_bytes and (nbytes := nbytes // 2) >= _LEAST_BYTES:
            yield replace(self, link_bytes=nbytes)

    @property
    def footprint(self) -> int:
        return 2 * (self.link_bytes or 0)

    def is_lacked_by(self, device: Device) -> bool:
        return device.is_cpu or (self.place is not None and not self.partner_ids)


@dataclass(frozen=True, kw_only=True)
class PeerCopy(LinkCase):
    """A row is one path: its device writes to its partner's memory."""

    op = Op("peer-copy")
    procedure = "fleetbench.agent.ops.links:PeerCopyProcedure"
    scope = Scope.NODE
    is_collective = False
    usual_bytes = 2**28

    def places(self, nodes: Sequence[Sequence[Gpu]], round: int) -> Places:
        (node,) = nodes
        paths = (((b.slot - a.slot) % a.slots, a, b) for a, b in permutations(node, 2))
        for shift, source, target in sorted(paths):
            yield source.id, Place(source.slot, (target.id,), None, shift, round)

    @property
    def work(self) -> float:
        return (self.link_bytes or 0) / 1e9


@dataclass(frozen=True, kw_only=True)
class AllReduce(LinkCase):
    op = Op("all-reduce")
    procedure = "fleetbench.agent.ops.links:AllReduceProcedure"
    scope = Scope.NODE

    @property
    def work(self) -> float:
        """For the bus bandwidth, as nccl-tests defines it."""
        return (self.link_bytes or 0) * 2 * (self.ranks - 1) / self.ranks / 1e9


@dataclass(frozen=True, kw_only=True)
class AllToAll(LinkCase):
    op = Op("all-to-all")
    procedure = "fleetbench.agent.ops.links:AllToAllProcedure"
    scope = Scope.PAIR

    def places(self, nodes: Sequence[Sequence[Gpu]], round: int) -> Places:
        """Each GPU with its like on the other node, which tests their two NICs, and then all."""
        one, other = nodes
        if len(one) == len(other):
            couples = list(zip(one, other, strict=True))
        else:
            couples = [(a, b) for a in one for b in other if a.slot == b.slot]
        for couple in couples:
            yield from _collective(couple, round)
        if len(couples) > 1:
            yield from _collective(
                [gpu for side in zip(*couples, strict=True) for gpu in side], round
            )

    @property
    def share_bytes(self) -> int:
        """What each rank sends to each, itself too."""
        return max(1, (self.link_bytes or 0) // self.ranks // GRAIN_BYTES) * GRAIN_BYTES

    @property
    def work(self) -> float:
        """For the bus bandwidth, as nccl-tests defines it."""
        return self.share_bytes * (self.ranks - 1) / 1e9
