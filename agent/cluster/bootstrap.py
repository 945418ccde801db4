"""Code that must run on a node that has only Ray installed.

Ray pickles this module by value, so its top level may import only the standard library.
"""

import contextlib
import os
from pathlib import Path
from typing import Any

NAME_VARIABLE = "FLEETBENCH_NODE"
_GPU_VENDORS = ("0x10de", "0x1002")  # PCI ids of NVIDIA and AMD
_GPU_CLASSES = ("0x03", "0x12")  # display controller, accelerator


class LockActor:
    """An actor whose name is a run's lock. Ray ends it with the job that made it."""

    def __init__(self, holder: str) -> None:
        self._holder = holder

    def holder(self) -> str:
        return self._holder


def list_devices(backend: str | None) -> tuple[str | None, Any]:
    """Returns the node's FLEETBENCH_NODE, if set, and its `NodeDevices`.

    If fleetbench cannot be imported, the second item is (the error, whether there may be a GPU).
    """
    name = os.environ.get(NAME_VARIABLE, "").strip() or None
    try:
        from fleetbench.agent.cluster.worker import find_devices
    except Exception as error:
        return name, (f"{type(error).__name__}: {error}", may_have_gpu())
    return name, find_devices(backend)


def may_have_gpu(bus: str = "/sys/bus/pci/devices") -> bool:
    with contextlib.suppress(OSError):
        return any(
            (slot / "vendor").read_text().strip() in _GPU_VENDORS
            and (slot / "class").read_text().startswith(_GPU_CLASSES)
            for slot in Path(bus).iterdir()
        )
    return True
