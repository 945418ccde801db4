"""Parses SuperBench's metric keys: `<benchmark>[:<annotation>]/[<repeat>/]<metric>[:<gpu>]`."""

import re
from typing import NamedTuple

from fleetbench.schemas.dtypes import INPUT_TYPES, DType, Pipe
from fleetbench.schemas.ops.gemm import MAX_DIMENSION, Shape

GEMM_FLOPS = "gemm-flops"
DEFAULT_SHAPE = Shape(16384, 16384, 16384)

_KEY = re.compile(
    r"(?P<benchmark>gemm-flops|cublaslt-gemm|hipblaslt-gemm)(?::(?P<annotation>[^/]+))?"
    r"/(?:(?P<repeat>[0-9]{1,4})/)?(?P<metric>\w+)(?::(?P<gpu>[0-9]{1,4}))?",
    re.IGNORECASE,
)
_GEMM_FLOPS_METRIC = re.compile(r"(?P<dtype>[a-z0-9]+)(?:_(?P<unit>tc|xdlops))?(?:_flops|_iops)?")
_LIBRARY_METRIC = re.compile(r"(?P<dtype>[a-z0-9]+)((?:_[0-9]{1,10}){3,4})_flops")
# An autotuned run has the number of its steps where its type should be.
AUTOTUNED_KEY = re.compile(r"cublaslt-gemm[^/]*/([0-9]+/)?[0-9]+(_[0-9]+){4}_flops", re.IGNORECASE)
# Some releases misspelt tf32, and hipBLASLt's benchmark calls e4m3 plain fp8.
_TYPES = {dtype.replace("_", ""): dtype for dtype in INPUT_TYPES} | {
    "tp32": DType.TF32,
    "fp8": DType.FP8_E4M3,
}


class Run(NamedTuple):
    """One execution of a benchmark."""

    benchmark: str
    annotation: str | None
    """Names one configuration of the benchmark."""
    repeat: int


class Product(NamedTuple):
    """A matrix product that a benchmark times."""

    dtype: DType
    pipe: Pipe | None
    shape: Shape
    batch: int = 1


class Metric(NamedTuple):
    run: Run
    product: Product | None
    """None for the run's return code."""


class Key(NamedTuple):
    metric: Metric
    gpu: int | None
    """None on a node with one GPU, and for a return code that applies to the whole node."""


def parse_key(text: str, shape: Shape) -> Key | None:
    """None unless `text` names a GEMM's rate or return code. gemm-flops is given `shape`."""
    if not (match := _KEY.fullmatch(text.strip())):
        return None
    annotation = match["annotation"] and match["annotation"].encode(errors="replace").decode()
    run = Run(match["benchmark"].lower(), annotation, int(match["repeat"] or 0))
    metric, gpu = match["metric"].lower(), int(match["gpu"]) if match["gpu"] else None
    if metric == "return_code":
        return Key(Metric(run, None), gpu)
    product = _gemm_flops(metric, shape) if run.benchmark == GEMM_FLOPS else _library(metric)
    return product and Key(Metric(run, product), gpu)


def _gemm_flops(metric: str, shape: Shape) -> Product | None:
    if not (match := _GEMM_FLOPS_METRIC.fullmatch(metric)) or match["dtype"] not in _TYPES:
        return None
    return Product(_TYPES[match["dtype"]], Pipe.MATRIX if match["unit"] else Pipe.VECTOR, shape)


def _library(metric: str) -> Product | None:
    if not (match := _LIBRARY_METRIC.fullmatch(metric)) or match["dtype"] not in _TYPES:
        return None
    numbers = list(map(int, match[2].split("_")[1:]))
    batch, extents = sum(numbers[:-3]), numbers[-3:]  # version 0.7 has no batch
    if not all(1 <= extent <= MAX_DIMENSION for extent in extents):
        return None
    return Product(_TYPES[match["dtype"]], None, Shape(*extents), max(batch, 1))
