"""Which nodes and devices a run is for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fleetbench.schemas.choices import Card, Choices
from fleetbench.schemas.device import UNSEEN, Node
from fleetbench.schemas.plan import Target
from fleetbench.schemas.result import Status


class Selected(NamedTuple):
    targets: list[Target]
    absent: list[str]
    """Members of a hostlist that name nothing."""


@dataclass(frozen=True)
class Selection(Choices):
    all_nodes: bool = False

    def apply(self, nodes: Sequence[Node], targets: Sequence[Target]) -> Selected:
        if not self.flags:
            return Selected(list(targets), [])
        ids, absent = self.among(list(map(_card, targets)), [node.name for node in nodes])
        return Selected([target for target in targets if target.device_id in ids], absent)

    def admitted(self, some: Sequence[Target]) -> set[str]:
        """The ids of the chosen ones, of targets that are only a part of the fleet."""
        return self.among(list(map(_card, some)), is_whole=False).device_ids


def _card(target: Target) -> Card:
    device = target.device
    has_index = not (device.is_cpu or (device.fault and device.fault.status is Status.LOST))
    return Card(
        target.node.name,
        target.device_id,
        skus=(target.sku.name if target.sku else None, device.name),
        slot=device.index if has_index else None,
        pci_bus_id=device.pci_bus_id,
        serial=device.serial,
        labels=target.node.labels,
        is_unseen=device.backend == UNSEEN,
    )
