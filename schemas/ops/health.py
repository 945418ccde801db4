"""A reading of a card's health, busy or not. It puts no load on the card, and verifies nothing."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from fleetbench.schemas.case import Op
from fleetbench.schemas.ops.card_test import CardTest


@dataclass(frozen=True, kw_only=True)
class Health(CardTest):
    op = Op("health")
    is_passive = True
    procedure = "fleetbench.agent.ops.base:Procedure"  # which has nothing to check or prepare

    @classmethod
    def parameter_fields(cls) -> dict[str, "dataclasses.Field[Any]"]:
        """A run gives every case its seed and its impl, so these are taken, and change nothing."""
        fields = super().parameter_fields()
        return {key: fields[key] for key in ("name", "seed", "impl")}

    @classmethod
    def from_parameters(cls, values: Mapping[str, Any]) -> Self:
        return cls(name=values.get("name"))

    def columns(self) -> dict[str, Any]:
        return super().columns() | {"seed": None}
