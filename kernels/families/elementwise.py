"""Adam. It has a source for either vendor, and both take the same launch."""

from dataclasses import dataclass
from typing import ClassVar

from fleetbench.kernels.families.base import Addresses, Config
from fleetbench.kernels.launch import Launch, Struct
from fleetbench.schemas.dtypes import DType
from fleetbench.schemas.operands import Scalars, ceil_div
from fleetbench.schemas.ops.adam import Adam


@dataclass(frozen=True)
class AdamConfig(Config):
    family = "adam"
    choices: ClassVar = {"unroll": (1, 2, 4, 8), "threads": (128, 256, 512)}

    unroll: int
    threads: int

    def is_valid(self, dtype: DType) -> bool:
        return (
            self.unroll in self.choices["unroll"]
            and self.threads % 32 == 0
            and self.threads <= min(1024, 2048 // self.unroll)
        )

    def launch(self, case: Adam, at: Addresses, scalars: Scalars, units: int) -> Launch:
        elements = case.elements or 0
        numbers = (scalars.rate, scalars.beta1, scalars.beta2, scalars.epsilon)
        adam = Struct("7Qq4f", (*(at[name] for name in case.operands), elements, *numbers))
        return Launch(ceil_div(elements, 4 * self.threads * self.unroll), self.threads, 0, (adam,))
