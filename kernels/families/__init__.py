"""The kernel families. Each is one source file; an instance is one configuration of it.

A family's fields are its compile-time constants. It knows which values the source accepts, what
they cost in shared memory, and how to launch the result.
"""

from fleetbench.kernels.families.base import Card, Config, Defines
from fleetbench.kernels.families.cuda import Mma, Vector
from fleetbench.kernels.families.elementwise import AdamConfig
from fleetbench.kernels.families.hip import Valu, Wmma
from fleetbench.kernels.families.portable import AluConfig, MemoryConfig
from fleetbench.kernels.families.wgmma import Wgmma

__all__ = ["FAMILIES", "Card", "Config", "Defines"]

FAMILIES: dict[str, type[Config]] = {
    kind.family: kind
    for kind in (Wgmma, Mma, Vector, Wmma, Valu, AdamConfig, MemoryConfig, AluConfig)
}
