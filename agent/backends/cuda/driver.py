"""What PyCUDA lacks, through cuda-bindings: UUIDs, tensor maps, graphs, early launches, peers."""

import ctypes
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple

from cuda.bindings import driver as cu

from fleetbench.agent.backends.gpu import Graph
from fleetbench.kernels.launch import TENSOR_MAP_BYTES, Launch, TensorMap
from fleetbench.plumbing.errors import RunError, checked, describe

_EARLY_LAUNCHES_IN_GRAPHS = 12030  # the driver's release that first has them
_BUFFER, _BUFFER_SIZE, _END = 1, 2, 0  # the keys of a launch's `extra`


def ordinals() -> dict[str, int]:
    """The devices that CUDA shows, by UUID. No context is created."""
    try:
        (status,) = cu.cuInit(0)
    except (RuntimeError, OSError) as error:
        raise RunError(describe(error)) from None
    if status == cu.CUresult.CUDA_ERROR_NO_DEVICE:
        return {}
    checked(cu, "cuInit", 0)
    found = {}
    for ordinal in range(checked(cu, "cuDeviceGetCount")):
        identity = checked(cu, "cuDeviceGetUuid", checked(cu, "cuDeviceGet", ordinal))
        found[f"GPU-{uuid.UUID(bytes=bytes(identity.bytes))}"] = ordinal
    return found


def newest_cuda() -> int:
    """The newest major release of CUDA that the driver runs."""
    return int(checked(cu, "cuDriverGetVersion")) // 1000


def encode_tensor_map(tensor: TensorMap) -> bytes:
    # TMA only moves bits, so unsigned integers of the right size serve for every type.
    element = f"CU_TENSOR_MAP_DATA_TYPE_UINT{8 * tensor.element_bytes}"
    row_bytes = tensor.box[0] * tensor.element_bytes
    swizzle = f"CU_TENSOR_MAP_SWIZZLE_{f'{row_bytes}B' if row_bytes in (32, 64, 128) else 'NONE'}"
    encoded = checked(
        cu,
        "cuTensorMapEncodeTiled",
        getattr(cu.CUtensorMapDataType, element),
        len(tensor.sizes),
        tensor.address,
        [cu.cuuint64_t(size) for size in tensor.sizes],
        [cu.cuuint64_t(stride) for stride in tensor.strides],
        [cu.cuuint32_t(extent) for extent in tensor.box],
        [cu.cuuint32_t(1) for _ in tensor.box],
        cu.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        getattr(cu.CUtensorMapSwizzle, swizzle),
        cu.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
        cu.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
    )
    return ctypes.string_at(encoded.getPtr(), TENSOR_MAP_BYTES)


def load(binary: bytes, name: str) -> Any:
    """A kernel for `early_launcher`. Its module lasts as long as the context."""
    return checked(
        cu, "cuModuleGetFunction", checked(cu, "cuModuleLoadData", binary), name.encode()
    )


def early_launcher(function: Any, launch: Launch, nbytes: int) -> Callable[[bytes, int], object]:
    """A function that queues a programmatic dependent launch, given its arguments and a stream."""
    most_shared = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    checked(cu, "cuFuncSetAttribute", function, most_shared, launch.shared_bytes)
    early = cu.CUlaunchAttribute()
    early.id = cu.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
    is_possible = checked(cu, "cuDriverGetVersion") >= _EARLY_LAUNCHES_IN_GRAPHS
    early.value.programmaticStreamSerializationAllowed = int(is_possible)
    config = cu.CUlaunchConfig()
    config.gridDimX, config.gridDimY, config.gridDimZ = launch.blocks, 1, 1
    config.blockDimX, config.blockDimY, config.blockDimZ = launch.threads, 1, 1
    config.sharedMemBytes, config.attrs, config.numAttrs = launch.shared_bytes, [early], 1

    def enqueue(packed: bytes, stream: int) -> None:
        buffer, size = ctypes.create_string_buffer(packed, nbytes), ctypes.c_size_t(nbytes)
        extra = (ctypes.c_void_p * 5)(
            _BUFFER, ctypes.addressof(buffer), _BUFFER_SIZE, ctypes.addressof(size), _END
        )
        config.hStream = stream
        checked(cu, "cuLaunchKernelEx", config, function, 0, ctypes.addressof(extra))

    return enqueue


def begin_capture(stream: int) -> None:
    checked(
        cu, "cuStreamBeginCapture", stream, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    )


def end_capture(stream: int) -> Graph:
    captured = checked(cu, "cuStreamEndCapture", stream)
    graph = checked(cu, "cuGraphInstantiate", captured, 0)
    checked(cu, "cuGraphDestroy", captured)
    return Graph(
        replay=lambda: checked(cu, "cuGraphLaunch", graph, 0),
        destroy=lambda: checked(cu, "cuGraphExecDestroy", graph),
    )


class Context(NamedTuple):
    handle: Any
    device: Any


def current_context() -> Context:
    return Context(checked(cu, "cuCtxGetCurrent"), checked(cu, "cuCtxGetDevice"))


def can_access(own: Context, peer: Context) -> bool:
    return bool(checked(cu, "cuDeviceCanAccessPeer", own.device, peer.device))


def set_peer_access(peer: Context, is_on: bool) -> None:
    """For the current context. Without it a copy still succeeds, through the host."""
    if is_on:
        checked(cu, "cuCtxEnablePeerAccess", peer.handle, 0)
    else:
        checked(cu, "cuCtxDisablePeerAccess", peer.handle)


def copy_between(target: int, peer: Context, source: int, own: Context, nbytes: int) -> None:
    """PyCUDA's `memcpy_peer` ignores the contexts that it is given."""
    checked(cu, "cuMemcpyPeerAsync", target, peer.handle, source, own.handle, nbytes, 0)


def load_library(name: str) -> ctypes.CDLL:
    """One of NVIDIA's, from its wheel or the system. Raises RuntimeError or OSError."""
    from cuda.pathfinder import load_nvidia_dynamic_lib

    return ctypes.CDLL(load_nvidia_dynamic_lib(name).abs_path)
