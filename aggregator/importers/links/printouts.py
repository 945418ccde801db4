"""What the logs of link tests have in common: several printouts in a file, and lists of cards."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fleetbench.aggregator.importers.base import Measurement
from fleetbench.schemas.result import LinkKind
from fleetbench.schemas.skus import Sku

# A parallel shell puts the node in front of each line, and srun the task.
_LABEL = re.compile(r" *([\w.-]+): ?")
_ADDRESS = re.compile(r"([0-9a-f]{4,8}):([0-9a-f]{2}):([0-9a-f]{2})(?:\.[0-7])?", re.I)
_ON_NVLINK_BOARD = re.compile(r"SXM|\bG?B[23]00\b|\bH(20|800)$")


@dataclass(frozen=True)
class Printout:
    """What one start of a program gave."""

    measurements: Sequence[Measurement] = ()
    notes: Sequence[str] = field(default=())


class Card(NamedTuple):
    node: str
    number: int
    """Its index on the node."""
    address: str | None
    sku: Sku

    @property
    def id(self) -> str:
        place = f"pci:{self.address}" if self.address else f"index:{self.number}"
        return f"{self.node}/{place}"

    @property
    def board_links(self) -> LinkKind | None:
        """The links that join all GPUs on such a card's board, if it has any."""
        if _ON_NVLINK_BOARD.search(self.sku.name):
            return LinkKind.NVLINK
        return LinkKind.XGMI if re.search(r"\bMI3[0-9]{2}", self.sku.name) else None

    def measurement(self, line: int, rate: float | None, **columns: Any) -> Measurement:
        own = {"node": self.node, "pci_bus_id": self.address, "sku": self.sku.name or None}
        return Measurement(line, {self.id: rate}, own | columns)


class Part(NamedTuple):
    line: int
    label: str | None
    text: str


def parts(text: str, *headings: re.Pattern[str]) -> Iterator[Part]:
    """Each printout of a file. It begins with any of `headings`, which come in this order."""
    lines = list(enumerate(text.split("\n"), 1))
    starts = (line for _, line in lines if any(each.search(line) for each in headings))
    labels = dict.fromkeys(_label(line, headings) for line in starts)
    for label in labels:
        own: list[str] = []
        first, reached = 0, len(headings)
        for number, line in lines:
            prefix = _LABEL.match(line)
            if prefix and prefix[1] == label:
                line = line[prefix.end() :]
            elif len(labels) > 1 and (label or (prefix and prefix[1] in labels)):
                continue  # several nodes wrote at once
            heading = next((at for at, each in enumerate(headings) if each.search(line)), None)
            if heading is not None:
                if heading <= reached:
                    if first:
                        yield Part(first, label, "\n".join(own))
                    own, first = [], number
                reached = heading
            own.append(line)
        yield Part(first, label, "\n".join(own))


def _label(line: str, headings: Sequence[re.Pattern[str]]) -> str | None:
    prefix = _LABEL.match(line)
    rest = line[prefix.end() :].lstrip("# ") if prefix else ""
    return prefix[1] if prefix and any(each.match(rest) for each in headings) else None


def address_in(text: str) -> str | None:
    """As the driver writes it."""
    found = _ADDRESS.search(text)
    return found and f"{int(found[1], 16):04x}:{found[2]}:{found[3]}.0".lower()
