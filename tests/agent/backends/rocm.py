"""Stands in for ROCm's C libraries, beneath hip-python's real bindings.

Each C function is a few lines of compiled code that passes its arguments to the method of the same
name here. So the bindings check and encode every argument as they would on a node, and a method
sees what the library would: integers and addresses. The methods follow AMD's C headers.
"""

# ruff: noqa: N802, N815 (the names are AMD's)

import ctypes
import inspect
import struct
import subprocess
import time
from ctypes import c_int, c_int64, c_size_t, c_uint64, c_void_p, string_at
from types import SimpleNamespace

import ml_dtypes
import numpy as np
from rocm.bindings import amdsmi, hip, hipblaslt

SUCCESS, OUT_OF_MEMORY, NO_DEVICE = 0, 2, 100
SMI_NOT_SUPPORTED, SMI_NOT_FOUND = 2, 31
_TRANSPOSED = 112
_TYPES = {0: np.float32, 2: np.float16, 3: np.int8, 10: np.int32, 14: ml_dtypes.bfloat16}
_TYPES |= {28: ml_dtypes.float8_e4m3fn, 29: ml_dtypes.float8_e5m2}
_MOST_ARGUMENTS = 16


class Rocm:
    def __init__(self):
        self.cards, self.sensors = [], {}
        """What HIP shows, in its order; and what AMD SMI reads, by PCI bus."""
        self.free_bytes, self.algorithms = 2**30, 2
        self.lacking = []
        """The types for which hipBLASLt has no algorithm."""
        self.on_product = lambda algorithm, a: None
        """Called as each of hipBLASLt's products runs."""
        self.selected, self.launches, self.objects, self.errors = None, [], {}, []

    def show(self, bus, name="AMD Radeon RX 9070 XT", arch="gfx1201"):
        self.cards.append(SimpleNamespace(bus=bus, name=name, arch=arch))

    def _make(self, out, **fields):
        handle = max(self.objects, default=4096) + 8
        self.objects[handle] = SimpleNamespace(attributes={}, **fields)
        c_void_p.from_address(out).value = handle

    def _destroy(self, handle):
        self.objects.pop(handle, None)

    def _set(self, handle, attribute, value, nbytes):
        self.objects[handle].attributes[_int(attribute)] = int.from_bytes(
            string_at(value, nbytes), "little"
        )

    # libamdhip64

    def hipGetDeviceCount(self, count):
        c_int.from_address(count).value = len(self.cards)
        return SUCCESS if self.cards else NO_DEVICE

    def hipGetDevicePropertiesR0600(self, out, ordinal):
        card, properties = self.cards[_int(ordinal)], hip.hipDeviceProp_t.fromObj(out)
        properties.pciBusID, properties.multiProcessorCount = card.bus, 32
        properties.l2CacheSize = 2**10
        for text, offset in ((card.name, 0), (card.arch, 1160)):  # the bindings cannot set these
            ctypes.memmove(out + offset, text.encode() + b"\0", len(text) + 1)

    def hipSetDevice(self, ordinal):
        self.selected = self.cards[_int(ordinal)]

    def hipMalloc(self, out, nbytes):
        if nbytes > self.free_bytes:
            return OUT_OF_MEMORY
        memory = np.zeros(nbytes + 256, np.uint8)
        c_void_p.from_address(out).value = address = -(-memory.ctypes.data // 256) * 256
        self.objects[-address] = memory
        return SUCCESS

    def hipFree(self, address):
        del self.objects[-address]

    def hipGetLastError(self):
        return SUCCESS

    def hipMemGetInfo(self, free, total):
        c_size_t.from_address(free).value = self.free_bytes
        c_size_t.from_address(total).value = 2**34

    def hipMemcpyDtoD(self, target, source, nbytes):
        ctypes.memmove(target, source, nbytes)

    hipMemcpyHtoD = hipMemcpyDtoH = hipMemcpyDtoD

    def hipMemsetD8Async(self, address, byte, nbytes, stream):
        ctypes.memset(address, byte & 0xFF, nbytes)

    def hipMemsetD32Async(self, address, word, count, stream):
        c_int.from_address(address).value = _int(word)

    def hipStreamCreate(self, out):
        self._make(out)

    def hipStreamSynchronize(self, stream):
        assert not stream

    def hipStreamBeginCapture(self, stream, mode):
        self.objects[stream].work = []

    def hipStreamEndCapture(self, stream, out):
        self._make(out, work=self.objects[stream].work)

    def hipGraphInstantiateWithFlags(self, out, graph, flags):
        self._make(out, work=self.objects[graph].work)

    def hipGraphLaunch(self, graph, stream):
        for work in self.objects[graph].work:
            work()

    hipStreamDestroy = hipGraphDestroy = hipGraphExecDestroy = _destroy

    def _queue(self, stream, work):
        self.objects[stream].work.append(work) if stream else work()

    def hipEventCreateWithFlags(self, out, flags):
        self._make(out)

    def hipEventRecord(self, event, stream):
        self.objects[event].at = time.perf_counter()

    def hipEventSynchronize(self, event):
        assert self.objects[event].at

    def hipEventElapsedTime(self, out, start, end):
        ctypes.c_float.from_address(out).value = 1e3 * (
            self.objects[end].at - self.objects[start].at
        )

    hipEventDestroy = _destroy

    def hipModuleLoadData(self, out, image):
        self._make(out, magic=string_at(image, 4))

    def hipModuleGetFunction(self, out, module, name):
        self._make(out, magic=self.objects[module].magic, name=string_at(name))

    def hipModuleLaunchKernel(self, kernel, gx, gy, gz, bx, by, bz, shared, stream, params, extra):
        keys_and_values = (c_size_t * 5).from_address(extra)
        assert (params, keys_and_values[0::2]) == (0, [1, 2, 3])
        packed = string_at(keys_and_values[1], c_size_t.from_address(keys_and_values[3]).value)
        sizes = tuple(map(_int, (gx, gy, gz, bx, by, bz, shared)))
        self._queue(stream, lambda: self.launches.append((self.objects[kernel], sizes, packed)))

    # libhipblaslt

    hipblasLtCreate = hipblasLtMatmulPreferenceCreate = lambda self, out: self._make(out)
    hipblasLtMatmulDescDestroy = hipblasLtMatrixLayoutDestroy = _destroy
    hipblasLtMatmulPreferenceDestroy = _destroy
    hipblasLtMatmulDescSetAttribute = hipblasLtMatrixLayoutSetAttribute = _set
    hipblasLtMatmulPreferenceSetAttribute = _set

    def hipblasLtGetVersion(self, handle, out):
        c_int.from_address(out).value = 1 * 100000 + 2 * 100 + 3

    def hipblasLtMatmulDescCreate(self, out, compute, scale):
        assert (_int(compute), _int(scale)) in ((2, 0), (9, 10))  # 32F and 32I
        self._make(out, scale=_TYPES[_int(scale)])

    def hipblasLtMatrixLayoutCreate(self, out, kind, rows, columns, leading):
        self._make(out, dtype=np.dtype(_TYPES[_int(kind)]), shape=(rows, columns), leading=leading)

    def hipblasLtMatmulAlgoGetHeuristic(self, handle, desc, a, b, c, d, wishes, most, out, count):
        c_int.from_address(count).value = found = min(_int(most), self.algorithms)
        if self.objects[a].dtype in self.lacking:
            c_int.from_address(count).value = found = 0
        stride = hipblaslt.hipblasLtMatmulHeuristicResult_t().c_sizeof()
        for index in range(found):
            c_int.from_address(out + index * stride).value = 70 + index

    def hipblasLtMatmul(
        self, _, desc, alpha, a, a_is, b, b_is, beta, c, c_is, d, d_is, algo, room, size, stream
    ):
        algorithm = c_int.from_address(algo).value - 70
        assert algorithm in range(self.algorithms)
        assert self.objects[-room].size >= size
        desc = self.objects[desc]
        alpha, beta = (np.frombuffer(string_at(at, 4), desc.scale)[0] for at in (alpha, beta))
        left, right = (
            matrix.swapaxes(1, 2) if desc.attributes[side] == _TRANSPOSED else matrix
            for side, matrix in enumerate((self._matrix(a, a_is), self._matrix(b, b_is)))
        )

        def multiply():
            self.on_product(algorithm, left)
            sums = float(alpha) * (left.astype(float) @ right.astype(float))
            if beta:
                sums += float(beta) * self._matrix(c, c_is).astype(float)
            self._matrix(d, d_is)[...] = sums

        self._queue(stream, multiply)

    def _matrix(self, address, layout):
        """Column-major, as (batch, rows, columns)."""
        layout = self.objects[layout]
        batch, apart = layout.attributes.get(0, 1), layout.attributes.get(1, 0)
        strides = np.array([apart, 1, layout.leading]) * layout.dtype.itemsize
        memory = (ctypes.c_char * 2**30).from_address(address)
        return np.ndarray((batch, *layout.shape), layout.dtype, memory, strides=tuple(strides))

    # libamd_smi. A card's handle is its PCI bus.

    def amdsmi_init(self, flags):
        assert flags == 2  # AMD's GPUs

    def amdsmi_get_processor_handle_from_bdf(self, address, out):
        c_void_p.from_address(out).value = bus = address >> 8 & 0xFF  # after function and device
        return SUCCESS if bus in self.sensors else SMI_NOT_FOUND

    def amdsmi_get_gpu_metrics_info(self, bus, out):
        ctypes.memset(out, 0xFF, 8192)  # a later release's structure, all of it unsupported
        table = amdsmi.amdsmi_gpu_metrics_t.fromObj(out)
        for name, value in self.sensors[bus].get("metrics", {}).items():
            setattr(table, name, value)

    def amdsmi_get_power_cap_info(self, bus, sensor, out):
        if "default_microwatts" in self.sensors[bus]:
            self._report(bus, "default_microwatts", out + 8)
        return self._report(bus, "cap_microwatts", out)

    def amdsmi_get_gpu_bad_page_threshold(self, bus, out):
        ctypes.c_uint32.from_address(out).value = self.sensors[bus].get("most_bad_pages", 0)

    def amdsmi_get_gpu_ecc_enabled(self, bus, out):
        return self._report(bus, "ecc_blocks", out)

    def amdsmi_get_gpu_total_ecc_count(self, bus, out):
        return self._report(bus, "ecc_corrected", out) or self._report(bus, "ecc_failed", out + 8)

    def _report(self, bus, name, out):
        if name not in self.sensors[bus]:
            return SMI_NOT_SUPPORTED
        c_uint64.from_address(out).value = self.sensors[bus][name]
        return SUCCESS


FUNCTIONS = [name for name in vars(Rocm) if name.startswith(("hip", "amdsmi_"))]


class Library:
    """The compiled functions. A process loads them once, so each test swaps `rocm`."""

    def __init__(self, folder, compiler):
        names = ", ".join(f"a{index}" for index in range(_MOST_ARGUMENTS))
        parameters, values = names.replace("a", "long a"), f"(long[]){{{names}}}"
        lines = ["int (*answer)(const char *, long *);"]
        lines += [f'int {f}({parameters}) {{ return answer("{f}", {values}); }}' for f in FUNCTIONS]
        self.path, self.rocm = folder / "librocm.so", Rocm()
        # An earlier test may have sought AMD SMI, and the bindings keep the bare name they tried.
        command = [
            compiler,
            "-shared",
            "-fPIC",
            "-Wl,-soname,libamd_smi.so",
            "-xc",
            "-",
            "-o",
            self.path,
        ]
        subprocess.run(command, input="\n".join(lines), text=True, check=True)
        self._hook = ctypes.CFUNCTYPE(c_int, ctypes.c_char_p, ctypes.POINTER(c_int64))(self._answer)
        slot = c_void_p.in_dll(ctypes.CDLL(str(self.path)), "answer")
        slot.value = ctypes.cast(self._hook, c_void_p).value

    def _answer(self, name, arguments):
        method = getattr(self.rocm, name.decode())
        try:
            return method(*arguments[: len(inspect.signature(method).parameters)]) or SUCCESS
        except Exception as error:  # it cannot pass through C
            self.rocm.errors.append((name, error))
            return 1


def _int(register):
    """A 32-bit argument. The rest of its register holds anything."""
    return struct.unpack("<i4x", struct.pack("<q", register))[0]
