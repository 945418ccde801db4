"""The card at hand. It is found at collection, since it decides which kernels there are to test."""

from fleetbench.agent import backends
from fleetbench.kernels import architectures

BACKEND = backends.load("cuda")
CARD = next((c for c in BACKEND.discover() if c.ordinal is not None and not c.fault), None)
ARCH = CARD.arch if CARD else "sm_90"
BORROWED = [
    arch
    for arch in ("sm_75", "sm_80", "sm_86", "sm_89")
    if architectures.number_of(arch) < architectures.number_of(ARCH)
]
"""The other architectures whose kernels it can run."""
