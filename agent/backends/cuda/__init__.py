"""NVIDIA GPUs. NVIDIA's libraries are imported only when they are needed, as most are optional."""

import dataclasses
import os
from importlib.util import find_spec

from fleetbench.agent.backends.base import Backend, Monitor, Session
from fleetbench.agent.backends.endpoint import Endpoint
from fleetbench.kernels import architectures
from fleetbench.kernels.compile import nvrtc
from fleetbench.plumbing.errors import FleetbenchError, RunError, UnsupportedError, describe
from fleetbench.schemas.device import Device, Fault
from fleetbench.schemas.result import ReasonCode

INSTALL = "install fleetbench[cuda13], or fleetbench[cuda12] for a V100 or a driver before 580"


class CudaBackend(Backend):
    def discover(self) -> list[Device]:
        """NVML lists the cards, and CUDA says which it can use. Their orders differ, so the two are
        joined by UUID. Where NVML lists nothing, the inventory looks at the PCI bus instead."""
        if not find_spec("pynvml"):
            return []
        from fleetbench.agent.backends.cuda import mig, nvml

        devices = nvml.list_devices()
        if not devices:
            return []
        ordinals, fault = _runtime()
        if nvml.has_split_card():
            ordinals = mig.ordinals(devices)
        return [_assess(device, ordinals, fault) for device in devices]

    def open(self, device: Device) -> Session:
        from fleetbench.agent.backends.cuda.session import CudaSession

        return CudaSession(device)

    def open_endpoint(self, device: Device) -> Endpoint:
        from fleetbench.agent.backends.cuda.endpoint import CudaEndpoint

        return CudaEndpoint(device)

    def monitor(self, device: Device) -> Monitor:
        from fleetbench.agent.backends.cuda.nvml import NvmlMonitor

        return NvmlMonitor(device.uuid or "", lambda: 0)


def _runtime() -> tuple[dict[str, int], Fault | None]:
    """CUDA's ordinals by UUID, and what keeps every card from being used, if anything does."""
    try:
        from fleetbench.agent.backends.cuda import driver

        compiler = nvrtc.release()
    except (ImportError, RunError):
        return {}, Fault("cuda-bindings or NVRTC is not installed", INSTALL)
    try:
        ordinals, newest = driver.ordinals(), driver.newest_cuda()
    except RunError as error:
        cure = "check the permissions of /dev/nvidia*, nvidia-uvm and the fabric manager"
        cause = f"the driver lists the card, but CUDA does not start ({error})"
        return {}, Fault(cause, cure, code=ReasonCode.DRIVER)
    if compiler[0] > newest:
        cause = f"the driver runs CUDA {newest}, and {nvrtc.version()} is newer"
        return ordinals, Fault(
            cause, f"install fleetbench[cuda{max(newest, 12)}] or a newer driver"
        )
    if not find_spec("pycuda"):
        return ordinals, Fault("PyCUDA is not installed", INSTALL)
    return ordinals, None


def _assess(device: Device, ordinals: dict[str, int], fault: Fault | None) -> Device:
    ordinal = ordinals.get(device.uuid or "")
    device = dataclasses.replace(device, ordinal=ordinal, fault=device.fault or fault)
    if device.fault or not device.arch:
        return device
    if ordinal is None and "CUDA_VISIBLE_DEVICES" not in os.environ:
        fault = Fault(
            "the driver lists the card, but CUDA does not",
            "look for an Xid in dmesg",
            code=ReasonCode.DRIVER,
        )
        return dataclasses.replace(device, fault=fault)
    try:
        configs = architectures.for_card(device.arch).configs
        nvrtc.check_target(device.arch)
    except UnsupportedError:
        return device  # each case will say why
    except FleetbenchError as error:
        cause, _, cure = describe(error).partition("; ")
        return dataclasses.replace(device, fault=Fault(cause, cure))
    abilities = frozenset((dtype, pipe) for _, dtype, pipe in configs)
    return dataclasses.replace(device, abilities=abilities)
