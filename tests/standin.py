"""A back end that stands in for GPUs, and computes on the host.

It is plugged in as a third party's would be, and the node's environment says what it has:

    FLEETBENCH_BACKENDS  standin=tests.standin:StandInBackend
    STANDIN_GPUS         the cards, such as "A100,A100,L4"; a name not in MODELS is an unknown card
    STANDIN_NODE         goes into each UUID, and into `library_version` of each row computed here
    STANDIN_SWAPS        a file of the indices whose cards were swapped, and so have other UUIDs
    STANDIN_MEMORY       bytes on each card; small, so that default sizes are small too
    STANDIN_FAULTS       such as "0:bf16=hang,*:fp32=crash,1:open=busy", or @FILE to read them
                         from a file at each moment
    STANDIN_LOG          a file that gains a line, "TIME CARD:WHEN", at each such moment
    STANDIN_FABRIC       a folder for link cases, which standin_links.py describes
    STANDIN_LOCKS        with a card's index appended, a file that is locked while the card is open.
                         If someone else has that lock, the log gains the moment `clash`

A fault is CARD:WHEN=WHAT. CARD is an index or `*`. WHEN is a case's types as `--dtype` takes them,
`adam`, `open`, `close`, `discover` or `health`. WHAT is `hang`, `crash`, `error`, `busy`, `wrong`,
`killed` as by the kernel for want of memory, `slow` for a second's delay, `hold` to wait while it
is listed, or at `health`, `sick`.

On the plug-in's cards every launch takes LAUNCH_S, so that load on this machine is no regression.
The arithmetic shares no code with the references in fleetbench.agent.measure.
"""

import dataclasses
import fcntl
import functools
import os
import resource
import signal
import sys
import time
from pathlib import Path

import ml_dtypes
import numpy as np

import fleetbench
from fleetbench.agent.backends.base import Backend, BusyError, Implementation, Monitor, Windows
from fleetbench.agent.backends.host import HostSession
from fleetbench.plumbing.errors import RunError, UnsupportedError
from fleetbench.schemas.case import Impl
from fleetbench.schemas.device import Device
from fleetbench.schemas.dtypes import DType, Pipe
from fleetbench.schemas.ops.adam import Adam
from fleetbench.schemas.result import Code, Telemetry

PLUG_IN = "standin=tests.standin:StandInBackend"
MEMORY_BYTES = 2**22
_PLUG_IN_BYTES = 2**20  # less, since these cards do compute
LAUNCH_S = 2**-9
HANGS = "the stand-in hangs"

_ADA = "tf32 fp16 bf16 fp8_e4m3 fp8_e5m2 int8 int4"
# The driver's name, the vendor, the architecture, and the types on the matrix pipe.
MODELS = {
    "A100": ("NVIDIA A100-SXM4-80GB", "nvidia", "sm_80", "fp64 tf32 fp16 bf16 int8 int4"),
    "L4": ("NVIDIA L4", "nvidia", "sm_89", _ADA),
    "L40S": ("NVIDIA L40S", "nvidia", "sm_89", _ADA),
    "H100": ("NVIDIA H100 80GB HBM3", "nvidia", "sm_90", "fp64 " + _ADA.removesuffix(" int4")),
    "Navi4": ("AMD Radeon RX 9070 XT", "amd", "gfx1201", _ADA.removeprefix("tf32 ")),
}
_STORAGE = {
    DType.FP64: np.float64,
    DType.FP32: np.float32,
    DType.TF32: np.float32,
    DType.FP16: np.float16,
    DType.BF16: ml_dtypes.bfloat16,
    DType.FP8_E4M3: ml_dtypes.float8_e4m3fn,
    DType.FP8_E5M2: ml_dtypes.float8_e5m2,
    DType.INT8: np.int8,
    DType.INT32: np.int32,
}


def environment(gpus, node="here", faults=""):
    """The variables that give a machine these cards."""
    return {
        "FLEETBENCH_BACKENDS": PLUG_IN,
        "PYTHONPATH": str(Path(__file__).parents[1]),
        "STANDIN_GPUS": gpus,
        "STANDIN_NODE": node,
        "STANDIN_FAULTS": faults,
    }


def card(model, index=0, node="here", memory_bytes=MEMORY_BYTES):
    name, vendor, arch, matrix = MODELS.get(model, (model, "nvidia", "sm_89", _ADA))
    abilities = {(DType(dtype), Pipe.MATRIX) for dtype in matrix.split()}
    abilities |= {(dtype, Pipe.VECTOR) for dtype in (DType.FP64, DType.FP32, DType.FP16)}
    return Device(
        backend="standin",
        index=index,
        name=name,
        uuid=f"GPU-{node}-{index}",
        vendor=vendor,
        arch=arch,
        memory_bytes=memory_bytes,
        pci_bus_id=f"0000:{index + 1:02x}:00.0",
        driver_version="1.0",
        ordinal=index,
        abilities=frozenset(abilities),
        vendor_impl="cublaslt" if vendor == "nvidia" else "hipblaslt",
    )


class StandInBackend(Backend):
    def discover(self):
        _misbehave("*", "discover")
        models = filter(None, os.environ.get("STANDIN_GPUS", "").split(","))
        memory = int(os.environ.get("STANDIN_MEMORY", _PLUG_IN_BYTES))
        cards = [card(model, index, _node(), memory) for index, model in enumerate(models)]
        cards = [dataclasses.replace(found, uuid=_uuid(found.index)) for found in cards]
        return [dataclasses.replace(found, ordinal=_ordinal(found)) for found in cards]

    def open(self, device):
        if device.uuid != _uuid(device.index):
            raise RunError(f"{device.uuid} is not in {_node()}")
        if _ordinal(device) is None:
            raise RunError(f"{device.uuid} is outside this process's mask")
        _lock(device.index)
        _misbehave(device.index, "open")
        return _SteadySession(device)

    def open_endpoint(self, device):
        from tests.standin_links import StandInEndpoint

        return StandInEndpoint(device, self.open(device))

    def monitor(self, device):
        if device.uuid != _uuid(device.index):
            raise RunError(f"{device.uuid} is not in {_node()}")
        return _IdleMonitor(device)


class _IdleMonitor(Monitor):
    def __init__(self, device):
        self._device = device

    def health(self):
        is_sick = _misbehave(self._device.index, "health") == "sick"
        return Telemetry(temperature_c=35, pcie_gen=1, remap_failed=is_sick)


class StandInSession(HostSession):
    """With no device it has every case, and no fault."""

    windows = Windows(warm_s=0.002, timed_s=0.01)

    def __init__(self, device=None):
        super().__init__()
        self.device = device
        self._fault = None

    def implement(self, case, tuning):
        if self.device:
            if (case.dtype, case.pipe) not in self.device.abilities:
                arch = self.device.arch
                raise UnsupportedError(f"no {case.dtype} on the {case.pipe} pipe for {arch}")
            when = case.op if case.op == Adam.op else case.types
            self._fault = _misbehave(self.device.index, when)
        if case.op == Adam.op:
            return StandInAdam(self, case)
        return (_OffByOne if self._fault == "wrong" else StandInGemm)(self, case)

    def close(self):
        if self.device:
            _misbehave(self.device.index, "close")


class _SteadySession(StandInSession):
    """Its clock counts launches."""

    _launches = 0

    def implement(self, case, tuning):
        implementation = super().implement(case, tuning)
        bind = implementation.bind
        implementation.bind = lambda *operands: functools.partial(self._launch, bind(*operands))
        return implementation

    def mark(self):
        return self._launches * LAUNCH_S

    def _launch(self, launch):
        self._launches += 1
        launch()


class _StandIn(Implementation):
    def __init__(self, session, case):
        self.session, self.case = session, case
        self.operands = case.operands
        arch = session.device.arch if session.device else None
        self.code = Code(
            kernel_id="standin" if case.impl is Impl.FLEETBENCH else "standin-library",
            kernel_arch=case.kernel_arch or arch,
            native=not case.kernel_arch,
            algorithm=f"pid {os.getpid()}",
            compiler_version="the job's" if "py_modules" in fleetbench.__file__ else "installed",
            library_version=_node(),
        )

    def stored(self, name, address):
        """An operand's rows in memory, as (batch, rows, columns). It is a view, but for int4."""
        operand = self.operands[name]
        rows = self.session.view(address, operand.nbytes).reshape(operand.batch, operand.rows, -1)
        if operand.dtype is DType.INT4:
            nibbles = np.stack([rows % 16, rows // 16], -1).reshape(*rows.shape[:2], -1)
            return ((nibbles.astype(np.int8) ^ 8) - 8)[..., : operand.columns]
        return rows.view(_STORAGE[operand.dtype])[..., : operand.columns]


class StandInGemm(_StandIn):
    """Override `compute` or `store` to plant a fault."""

    def bind(self, addresses, scalars):
        def read(name):
            return self.stored(name, addresses[name]).astype(np.float64)

        def launch():
            layout = self.case.layout
            a = read("a") if layout.a_is_k_major else read("a").swapaxes(1, 2)
            b = read("b").swapaxes(1, 2) if layout.b_is_k_major else read("b")
            c = read("c").swapaxes(1, 2) if scalars.beta else 0.0
            d = self.stored("d", addresses["d"]).swapaxes(1, 2)
            self.store(d, self.compute(a, b, c, scalars))

        return launch

    def compute(self, a, b, c, scalars):
        """D as (batch, M, N) in float64, from A as (batch, M, K) and B as (batch, K, N)."""
        return scalars.alpha * (a @ b) + scalars.beta * c

    def store(self, d, values):
        """`d` is a view of the device's memory, as (batch, M, N) in the output type."""
        d[...] = values.astype(d.dtype)


class StandInAdam(_StandIn):
    def bind(self, addresses, scalars):
        arrays = {
            name: self.stored(name, address).reshape(-1)[: self.case.elements]
            for name, address in addresses.items()
        }

        def launch():
            state = ("parameter", "gradient", "mean", "variance")
            results = self.compute(*(arrays[name].astype(np.float64) for name in state), scalars)
            for name, values in zip(("parameter", "mean", "variance"), results, strict=True):
                arrays[f"new_{name}"][:] = values

        return launch

    def compute(self, parameter, gradient, mean, variance, scalars):
        """The new parameter, mean and variance."""
        mean = gradient + scalars.beta1 * (mean - gradient)
        variance = gradient**2 + scalars.beta2 * (variance - gradient**2)
        step = mean / (variance**0.5 + scalars.epsilon)
        return parameter - scalars.rate * step, mean, variance


class _OffByOne(StandInGemm):
    def compute(self, a, b, c, scalars):
        d = super().compute(a, b, c, scalars)
        d[-1, -1, -1] += 1
        return d


def _node():
    return os.environ.get("STANDIN_NODE", "here")


def _uuid(index):
    swaps = os.environ.get("STANDIN_SWAPS")
    is_swapped = swaps and str(index) in Path(swaps).read_text().split()
    return f"GPU-{_node()}-{'spare' * bool(is_swapped)}{index}"


def _ordinal(device):
    """As the vendors' runtimes do, it reads masks of indices or UUIDs. AMD's two stack."""
    masks = [os.environ.get("CUDA_VISIBLE_DEVICES")]
    if device.vendor == "amd":
        own = os.environ.get("HIP_VISIBLE_DEVICES", masks[0])
        masks = [os.environ.get("ROCR_VISIBLE_DEVICES"), own]
    ordinal = device.index
    for mask in masks:
        if mask is not None:
            names = (str(ordinal), device.uuid)
            ordinal = next((at for at, entry in enumerate(mask.split(",")) if entry in names), None)
    return ordinal


def _lock(index):
    """Until the process is gone, as a context keeps its memory."""
    if prefix := os.environ.get("STANDIN_LOCKS"):
        try:
            descriptor = os.open(f"{prefix}{index}", os.O_RDWR | os.O_CREAT)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            _misbehave(index, "clash")


def _fault(index, when):
    listed = os.environ.get("STANDIN_FAULTS", "")
    if listed.startswith("@"):
        listed = Path(listed[1:]).read_text()
    faults = dict(entry.split("=") for entry in filter(None, listed.split(",")))
    return faults.get(f"{index}:{when}") or faults.get(f"*:{when}")


def _misbehave(index, when):
    """Acts out the fault for this moment, or returns one that the caller must act out."""
    if log := os.environ.get("STANDIN_LOG"):
        with Path(log).open("a") as file:
            file.write(f"{time.time()} {index}:{when}\n")
    while (fault := _fault(index, when)) == "hold":
        time.sleep(0.05)
    if fault == "slow":
        time.sleep(1)
    if fault == "hang":
        print(HANGS, file=sys.stderr, flush=True)
        time.sleep(3600)
    if fault == "crash":
        print("the stand-in's last words", file=sys.stderr, flush=True)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.kill(os.getpid(), signal.SIGSEGV)
    if fault == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    if fault == "error":
        raise RuntimeError("an illegal memory access was encountered")
    if fault == "busy":
        raise BusyError("the GPU is shared with 1 other program")
    return fault
