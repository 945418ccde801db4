"""Stands in for the calls of HIP's runtime, behind the real bindings' names and constants.

All above those calls is the product's: discovery, hipRTC, argument packing, grids and the runner.
"""

import ctypes
import dataclasses
import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from rocm.bindings import hip
from rocm.bindings._hip_helpers import HipModuleLaunchKernel_extra

from fleetbench.agent.backends.base import Windows
from fleetbench.agent.backends.hip import HipBackend, driver, kfd
from tests.agent.backends import amdgpu
from tests.emulator import code_object, scheduler
from tests.emulator.memory import GlobalMemory
from tests.emulator.waves import UNITS

ARCH = "gfx1201"
MEMORY_BYTES = 16 * 2**20  # little, since a burn fills it
LAUNCH_MS = (
    100.0  # what a launch or a copy takes, by the card's clock; it is no estimate of anything
)
_ROOT = "STANDIN_AMDGPU_ROOT"
_Status = hip.hipError_t
_DONE = (_Status.hipSuccess,)


class StandInHip:
    """One card. Work is done as it is queued, and an EmulatorError comes out of the launch."""

    hipError_t = hip.hipError_t
    hipEventBlockingSync = hip.hipEventBlockingSync
    hipStreamCaptureMode = hip.hipStreamCaptureMode

    def __init__(self, arch=ARCH):
        self.arch, self.memory, self.launches = arch, GlobalMemory(), 0
        self.pinned, self.copies = {}, 0
        self.streams, self.graphs, self.replays = {}, {}, 0

    def hipGetDeviceCount(self):
        return *_DONE, 1

    def hipGetDeviceProperties(self, ordinal):
        if ordinal != 0:
            return _Status.hipErrorInvalidDevice, None
        card = {"name": "Emulated Navi4", "gcnArchName": self.arch, "multiProcessorCount": UNITS}
        place = {"pciDomainID": 0, "pciBusID": 3, "pciDeviceID": 0}
        return *_DONE, SimpleNamespace(**card, **place, l2CacheSize=0)

    def hipSetDevice(self, ordinal):
        return self.hipGetDeviceProperties(ordinal)[:1]

    def hipGetLastError(self):
        return _DONE

    def hipMemGetInfo(self):
        return *_DONE, MEMORY_BYTES - self.memory.allocated_bytes, MEMORY_BYTES

    def hipMalloc(self, nbytes):
        if self.memory.allocated_bytes + nbytes > MEMORY_BYTES:
            return _Status.hipErrorOutOfMemory, None
        return *_DONE, self.memory.allocate(nbytes)

    def hipFree(self, address):
        self.memory.free(address)
        return _DONE

    def hipHostMalloc(self, nbytes, flags):
        memory = np.empty(nbytes, np.uint8)
        self.pinned[memory.ctypes.data] = memory
        return *_DONE, memory.ctypes.data

    def hipHostFree(self, address):
        del self.pinned[address]
        return _DONE

    def hipMemcpyHtoD(self, address, source, nbytes):
        self.memory.view(address, nbytes)[:] = np.frombuffer(source, np.uint8, nbytes)
        self.copies += 1
        return _DONE

    def hipMemcpyDtoH(self, target, address, nbytes):
        np.frombuffer(target, np.uint8, nbytes)[:] = self.memory.view(address, nbytes)
        self.copies += 1
        return _DONE

    def hipMemcpyDtoD(self, target, source, nbytes):
        return self.hipMemcpyHtoD(target, self.memory.view(source, nbytes), nbytes)

    def hipMemsetD8Async(self, address, byte, nbytes, stream):
        self.memory.view(address, nbytes)[:] = byte
        return _DONE

    def hipMemsetD32Async(self, address, word, count, stream):
        self.memory.view(address, 4 * count).view(np.int32)[:] = word
        return _DONE

    def hipStreamCreate(self):
        return *_DONE, max(self.streams, default=0) + 1

    def hipStreamSynchronize(self, stream):
        return _DONE

    def hipStreamDestroy(self, stream):
        del self.streams[stream]
        return _DONE

    def hipStreamBeginCapture(self, stream, mode):
        self.streams[stream] = []
        return _DONE

    def hipStreamEndCapture(self, stream):
        return *_DONE, self.streams[stream]

    def hipGraphInstantiateWithFlags(self, captured, flags):
        graph = object()
        self.graphs[graph] = list(captured)
        return *_DONE, graph

    def hipGraphDestroy(self, captured):
        captured.clear()
        return _DONE

    def hipGraphLaunch(self, graph, stream):
        self.replays += 1
        for work in self.graphs[graph]:
            work()
        return _DONE

    def hipGraphExecDestroy(self, graph):
        del self.graphs[graph]
        return _DONE

    def hipModuleLoadData(self, code):
        if code_object.target_of(code) != self.arch:
            return _Status.hipErrorNoBinaryForGpu, None
        return *_DONE, code

    def hipModuleGetFunction(self, code, name):
        if name.decode() not in code_object.names_in(code):
            return _Status.hipErrorNotFound, None
        return *_DONE, code_object.function_in(code, name.decode())

    def hipModuleLaunchKernel(self, function, gx, gy, gz, bx, by, bz, shared, stream, each, extra):
        """Stricter than HIP, which would take arguments of the wrong length and compute rubbish."""
        if (gy, gz, by, bz, each) != (1, 1, 1, 1, None):
            return (_Status.hipErrorNotSupported,)
        lds_bytes = function.lds_bytes + shared
        if not (0 < bx <= function.most_threads and 0 < gx * bx < 2**32 and lds_bytes <= 2**16):
            return (_Status.hipErrorInvalidConfiguration,)
        arguments = _as_the_runtime_gets(extra)
        if len(arguments) != function.argument_bytes:
            return (_Status.hipErrorInvalidValue,)

        def work():
            self.launches += 1
            sized = dataclasses.replace(function, lds_bytes=lds_bytes)
            scheduler.launch(sized, self.memory, gx, bx, arguments)

        self.streams[stream].append(work) if stream else work()
        return _DONE

    def hipEventCreateWithFlags(self, flags):
        return *_DONE, SimpleNamespace()

    def hipEventRecord(self, event, stream):
        event.steps = self.launches + self.copies
        return _DONE

    def hipEventSynchronize(self, event):
        return _DONE

    def hipEventElapsedTime(self, start, end):
        return *_DONE, (end.steps - start.steps) * LAUNCH_MS

    def hipEventDestroy(self, event):
        return _DONE


class EmulatedBackend(HipBackend):
    """The real back end with short windows. In a child process, it also puts the card in place."""

    def __init__(self):
        if not isinstance(driver.hip, StandInHip):
            driver.hip, kfd.ROOT = StandInHip(), Path(os.environ[_ROOT])

    def open(self, device):
        session = super().open(device)
        session.windows = Windows(warm_s=0.001, timed_s=0.001)
        return session


def plug(monkeypatch, root: Path) -> EmulatedBackend:
    """Gives this process and its children the card, as their back end `hip`."""
    amdgpu.plug(root, arch=ARCH, memory_bytes=MEMORY_BYTES)
    monkeypatch.setattr(driver, "hip", StandInHip())
    monkeypatch.setattr(kfd, "ROOT", root)
    monkeypatch.setenv(_ROOT, str(root))
    monkeypatch.setenv("FLEETBENCH_BACKENDS", f"hip={__name__}:{EmulatedBackend.__name__}")
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=os.pathsep)
    return EmulatedBackend()


def _as_the_runtime_gets(extra) -> bytes:
    """The bindings' own packing makes the list of keys and pointers that the runtime reads."""
    packed = HipModuleLaunchKernel_extra(extra)
    _, buffer, _, size, _ = (ctypes.c_size_t * 5).from_address(int(packed))
    return ctypes.string_at(buffer, ctypes.c_size_t.from_address(size).value)
