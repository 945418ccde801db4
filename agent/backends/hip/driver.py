"""HIP's runtime, through hip-python."""

import ctypes
from collections.abc import Callable
from typing import Any, NamedTuple

from rocm.bindings import hip

from fleetbench.agent.backends.gpu import Graph
from fleetbench.kernels.launch import Launch
from fleetbench.plumbing.errors import RunError, check_status, checked, describe


class NoRuntimeError(RunError):
    """ROCm's library cannot be loaded, or lacks a call."""


class Shown(NamedTuple):
    """A card as HIP shows it."""

    ordinal: int
    name: str
    arch: str
    units: int
    l2_bytes: int


def shown() -> dict[str, Shown]:
    """The cards that the masks leave, by PCI address. No queue or memory is made on any."""
    try:
        status, count = hip.hipGetDeviceCount()
        if status == hip.hipError_t.hipErrorNoDevice:
            return {}
        check_status("hipGetDeviceCount", status)
        cards = [call("hipGetDeviceProperties", ordinal) for ordinal in range(count)]
    except RuntimeError as error:  # the bindings load the library, and each call, at its first use
        raise NoRuntimeError(describe(error)) from None
    return {
        f"{card.pciDomainID:04x}:{card.pciBusID:02x}:{card.pciDeviceID:02x}.0": Shown(
            ordinal, card.name, card.gcnArchName, card.multiProcessorCount, card.l2CacheSize
        )
        for ordinal, card in enumerate(cards)
    }


def allocate(nbytes: int) -> int | None:
    """An address, or None if there is no room."""
    status, memory = hip.hipMalloc(nbytes)
    if status == hip.hipError_t.hipErrorOutOfMemory:
        hip.hipGetLastError()  # or a library's next check of it would fail
        return None
    check_status("hipMalloc", status)
    return int(memory)


def launcher(function: Any, launch: Launch, nbytes: int) -> Callable[[bytes, int], object]:
    """A function that queues the launch, given its packed arguments and a stream."""

    # The bindings guess at the alignment of separate arguments, so they get all as one structure.
    class Arguments(ctypes.Structure):
        _fields_ = (("bytes", ctypes.c_ubyte * nbytes),)

    grid, block = (launch.blocks, 1, 1), (launch.threads, 1, 1)
    fixed = (function, *grid, *block, launch.shared_bytes)
    return lambda packed, stream: call(
        "hipModuleLaunchKernel", *fixed, stream, None, (Arguments.from_buffer_copy(packed),)
    )


def begin_capture() -> int:
    stream = int(call("hipStreamCreate"))
    call("hipStreamBeginCapture", stream, hip.hipStreamCaptureMode.hipStreamCaptureModeRelaxed)
    return stream


def end_capture(stream: int) -> Graph:
    captured = call("hipStreamEndCapture", stream)
    call("hipStreamDestroy", stream)
    graph = call("hipGraphInstantiateWithFlags", captured, 0)
    call("hipGraphDestroy", captured)

    def destroy() -> None:
        call("hipStreamSynchronize", None)  # HIP need not keep a graph for replays under way
        call("hipGraphExecDestroy", graph)

    return Graph(lambda: call("hipGraphLaunch", graph, None), destroy)


class Event:
    """A mark in the default stream, recorded as it is made."""

    _handle: Any = None

    def __init__(self) -> None:
        # With this flag, a wait leaves the core free.
        self._handle = call("hipEventCreateWithFlags", hip.hipEventBlockingSync)
        self._destroy = hip.hipEventDestroy  # the module may be gone by the time it is needed
        call("hipEventRecord", self._handle, None)

    def __del__(self) -> None:
        if self._handle is not None:
            self._destroy(self._handle)

    def wait(self) -> None:
        call("hipEventSynchronize", self._handle)

    def is_reached(self) -> bool:
        (status,) = hip.hipEventQuery(self._handle)
        if status == hip.hipError_t.hipErrorNotReady:
            return False
        check_status("hipEventQuery", status)
        return True

    def seconds_since(self, start: "Event") -> float:
        self.wait()
        return float(call("hipEventElapsedTime", start._handle, self._handle)) / 1000


def link_between(ordinal: int, peer: int) -> tuple[int, int]:
    """The type of the link, and its hops."""
    status, link_type, hops = hip.hipExtGetLinkTypeAndHopCount(ordinal, peer)
    check_status("hipExtGetLinkTypeAndHopCount", status)
    return link_type, hops


def set_peer_access(peer: int, is_on: bool) -> None:
    """For the current device."""
    if is_on:
        call("hipDeviceEnablePeerAccess", peer, 0)
    else:
        call("hipDeviceDisablePeerAccess", peer)


def call(function: str, *arguments: Any) -> Any:
    return checked(hip, function, *arguments)
