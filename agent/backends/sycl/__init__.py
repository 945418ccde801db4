"""Devices that SYCL drives, through dpctl. They are measured only under `--backend sycl`."""

import os
import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from fleetbench.agent.backends.base import Backend, Session
from fleetbench.agent.backends.cpu import CpuBackend
from fleetbench.plumbing.errors import RunError
from fleetbench.schemas.device import Device, Fault
from fleetbench.schemas.dtypes import DType, Pipe

_INSTALL = "install fleetbench[sycl]"
# These have back ends of their own, and would otherwise be listed twice.
_OTHER_VENDORS = re.compile(r"nvidia|advanced micro|\bamd\b", re.IGNORECASE)


class SyclBackend(Backend):
    def discover(self) -> list[Device]:
        try:
            found = _devices()
        except ImportError:
            return [Device("sycl", 0, fault=Fault("dpctl is not installed", _INSTALL))]
        if not found:
            cure = f"{_INSTALL} for the CPU, or the OpenCL driver of the GPU"
            return [Device("sycl", 0, fault=Fault("SYCL finds no OpenCL device", cure))]
        return [_describe(found[index], index, ordinal) for ordinal, index in enumerate(found)]

    def open(self, device: Device) -> Session:
        opened = _devices().get(device.index)
        if opened is None or _describe(opened, 0, 0).name != device.name:
            raise RunError(f"SYCL does not show {device.name} to this process")
        from fleetbench.agent.backends.sycl.session import SyclSession

        return SyclSession(opened, device)


def _devices() -> dict[int, Any]:
    """The GPUs, or else the CPU, by their index on the machine.

    Only OpenCL's are taken: Level Zero lists each GPU again, and dpctl cannot compile for it.
    """
    # The CPU's runtime comes as a wheel, and nothing tells the OpenCL loader of it.
    if (runtime := Path(sys.prefix, "lib", "libintelocl.so")).exists():
        os.environ.setdefault("OCL_ICD_FILENAMES", str(runtime))
    import dpctl

    found = dpctl.get_devices(backend="opencl")
    gpus = [d for d in found if d.is_gpu and not _OTHER_VENDORS.search(d.vendor)]
    if not gpus:
        return dict(enumerate([d for d in found if d.is_cpu][:1]))
    # dpctl gives no UUID or PCI address, so a GPU is followed through the mask that Ray narrows.
    mask = os.environ.get("ZE_AFFINITY_MASK", "").split(",")
    if len(mask) == len(gpus) and all(map(str.isdecimal, mask)):
        return dict(zip(map(int, mask), gpus, strict=True))
    return dict(enumerate(gpus))


def _describe(device: Any, index: int, ordinal: int) -> Device:
    types = [DType.FP32, DType.FP64] if device.has_aspect_fp64 else [DType.FP32]
    if device.is_cpu:  # the same device, and SKU, that NumPy measures
        (known,) = CpuBackend().discover()
    else:
        vendor = re.split(r"\W", device.vendor.lower())[0]
        known = Device(
            "sycl", index, device.name, vendor=vendor, memory_bytes=device.global_mem_size
        )
    return replace(
        known,
        backend="sycl",
        index=index,
        ordinal=ordinal,
        driver_version=None if device.is_cpu else device.driver_version,
        abilities=frozenset((dtype, Pipe.VECTOR) for dtype in types),
        own_impl="fleetbench",
        vendor_impl="vendor",
    )
