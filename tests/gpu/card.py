"""The card at hand. It is found at collection, since it decides which kernels there are to test.

It is NVIDIA's if there is one, and else AMD's. TEST_BACKEND=hip or cuda chooses.
"""

import os

import pytest

from fleetbench.agent import backends
from fleetbench.kernels import architectures

_NAMES = [os.environ["TEST_BACKEND"]] if "TEST_BACKEND" in os.environ else ["cuda", "hip"]
_USABLE = (
    card
    for name in _NAMES
    for card in backends.load(name).discover()
    # AMD's other GPUs, such as the one inside a CPU, lack the kernels that are tested here.
    if card.ordinal is not None and not card.fault and card.arch.startswith(("sm_", "gfx120"))
)
CARD = next(_USABLE, None)
_NAME = CARD.backend if CARD else _NAMES[0]

BACKEND = backends.load(_NAME)
IS_AMD = _NAME == "hip"
ON_CARD = pytest.mark.amd if IS_AMD else pytest.mark.gpu
ARCH = CARD.arch if CARD else "gfx1201" if IS_AMD else "sm_90"
BORROWED = [
    arch
    for arch in ("sm_75", "sm_80", "sm_86", "sm_89")
    if not IS_AMD and architectures.number_of(arch) < architectures.number_of(ARCH)
]
"""The other architectures whose kernels it can run."""
