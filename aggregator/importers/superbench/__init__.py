"""The importer for SuperBench's results-summary.jsonl, and for its diagnosis of all nodes.

Every GPU is expected to have every case in the file. A missing result is imported as `lost`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from fleetbench.aggregator.importers.base import (
    MAX_RATE,
    Contents,
    Measurement,
    Options,
    check_count,
    require,
)
from fleetbench.aggregator.importers.superbench.keys import (
    AUTOTUNED_KEY,
    DEFAULT_SHAPE,
    GEMM_FLOPS,
    Metric,
    Product,
    Run,
)
from fleetbench.aggregator.importers.superbench.parse import (
    Node,
    Summary,
    parse_summary,
    starts_with_object,
)
from fleetbench.plumbing.errors import InputError
from fleetbench.plumbing.text import abridge, plural
from fleetbench.schemas.dtypes import DType, Pipe
from fleetbench.schemas.ops.gemm import Shape
from fleetbench.schemas.result import Status

_Outcome = tuple[Status, str | None]
_OK: _Outcome = Status.OK, None
_BAD_RATE = Status.ERROR, "SuperBench's figure is not a possible rate"
_BAD_CODE = Status.ERROR, "SuperBench's return code is not one that it defines"
_NO_CASE = Status.LOST, "SuperBench has no figure for this case, as it has for other GPUs"
_NO_GPU = Status.LOST, "SuperBench has no result for this GPU, as it has on most nodes"
_NO_NODE = Status.LOST, "SuperBench lists this node with no GEMM result"
_UNSURE = (
    Status.LOST,
    "SuperBench has too few figures on this node, and does not say whose they are",
)
_AUTOTUNED = (
    "cublaslt-gemm's autotuned keys have a number where their type should be, and are left out; "
    "put the type there, as in cublaslt-gemm/bf16_0_4096_4096_4096_flops"
)
_RETURN_CODES = {
    32: (Status.ERROR, "execution failed"),
    33: (Status.ERROR, "output not understood"),
    34: (Status.UNSUPPORTED, "unsupported architecture"),
    124: (Status.TIMEOUT, "timed out"),
}


def matches(text: str) -> bool:
    return starts_with_object(text)


def read(text: str, path: str, options: Options) -> Contents:
    shape = options.shape or DEFAULT_SHAPE
    summary = parse_summary(text, path, shape, options.node)
    keys = {name: key for name, key in summary.keys.items() if key}
    has_rates = any(key.metric.product for key in keys.values())
    if not has_rates and any(map(AUTOTUNED_KEY.match, summary.keys)):
        raise InputError(f"{path}: {_AUTOTUNED}")
    if not keys:
        wanted = "gemm-flops, cublaslt-gemm or hipblaslt-gemm"
        raise InputError(f"{path} holds no result of SuperBench's {wanted}")
    require(options, path, "SuperBench records no SKU and no time", "sku", "measured_at")
    assert options.sku
    assert options.measured_at
    sku = options.catalogue.identify(options.sku)
    is_amd = sku.vendor == "amd" or any("xdlops" in name.lower() for name in keys)
    if is_amd and any(key.metric.run.benchmark == GEMM_FLOPS for key in keys.values()):
        why = "on AMD, gemm-flops runs 7680x8192x8192 or another shape, and does not record it"
        require(options, path, why, "shape")
    expected = {
        metric: _columns(metric, options.measured_at, is_amd)
        for metric in _expected_metrics([key.metric for key in keys.values()], shape)
    }
    gpu_counts = _count_gpus(list(summary.nodes.values()))
    check_count(sum(gpu_counts) * len(expected), path)
    measurements = (
        measurement
        for (name, node), count in zip(summary.nodes.items(), gpu_counts, strict=True)
        for measurement in _measurements(name, node, count, expected)
    )
    return Contents(measurements, list(_notes(summary, options)), has_unique_keys=True)


def _expected_metrics(metrics: list[Metric], shape: Shape) -> Iterator[Metric]:
    """Each repeat of a benchmark should have every product that any of its repeats has."""
    products: dict[Run, dict[Product | None, None]] = {}
    for run, product in metrics:
        products.setdefault(run._replace(repeat=0), {}).update({product: None} if product else {})
    # If gemm-flops failed everywhere, the failure is stored under a product that every GPU runs,
    # so that a later success replaces it. The other benchmarks have no such product.
    fallbacks = {GEMM_FLOPS: Product(DType.FP32, Pipe.VECTOR, shape)}
    for run in dict.fromkeys(metric.run for metric in metrics):
        for product in products[run._replace(repeat=0)] or [fallbacks.get(run.benchmark)]:
            yield Metric(run, product)


def _count_gpus(nodes: list[Node]) -> list[int]:
    """A file comes from one configuration, so a node with fewer GPUs than most has lost some."""
    counts = [max((gpu or 0 for gpu in node.gpus), default=-1) + 1 for node in nodes]
    tally = Counter(filter(None, counts))
    usual = max(tally, key=lambda count: (tally[count], count))
    # SuperBench leaves out the index on a node that has only one GPU.
    return [
        1 if node.gpus == {None} else max(n, usual) for node, n in zip(nodes, counts, strict=True)
    ]


def _measurements(
    name: str, node: Node, gpu_count: int, expected: dict[Metric, dict[str, Any]]
) -> Iterator[Measurement]:
    present, started = {gpu or 0 for gpu in node.gpus}, {metric.run for metric in node.values}
    devices = [f"{name}/index:{gpu}" for gpu in range(gpu_count)]
    for metric, columns in expected.items():
        run, product = metric
        if run.repeat and run not in started:  # only the first repeat is expected of every node
            continue
        values = node.values.get(metric, {}) if product else {}
        codes = node.values.get(Metric(run, None), {})
        per_tflops = 1000 if run.benchmark == GEMM_FLOPS else 1
        values, unsure = _by_true_gpu(values, codes)
        by_outcome: dict[_Outcome, dict[str | None, float | None]] = defaultdict(dict)
        for gpu, device in enumerate(devices):
            value = values.get(gpu) if gpu else values.get(0, values.get(None))
            if code := codes.get(gpu) or codes.get(None):
                outcome = _failure(code)
            elif gpu in unsure:
                outcome = _UNSURE
            elif not product and gpu in present:
                continue  # it passed, in cases that are not imported
            elif value is None:
                outcome = _NO_CASE if gpu in present else _NO_GPU if present else _NO_NODE
            else:
                outcome = _OK if 0 < (value := value / per_tflops) <= MAX_RATE else _BAD_RATE
            by_outcome[outcome][device] = value
        for (status, reason), rates in by_outcome.items():
            own = {"node": name, "status": status, "reason": reason}
            yield Measurement(node.line, rates, columns | own)


def _by_true_gpu(
    values: dict[int | None, float], codes: dict[int | None, float]
) -> tuple[dict[int | None, float], list[int]]:
    """The figures by GPU, and the GPUs whose figure cannot be told from another's.

    Every GPU has a return code, but a figure's number counts only the GPUs that gave one.
    """
    gpus = sorted(gpu for gpu in codes if gpu is not None)
    if len(values) >= len(gpus) or not values or values.keys() != set(range(len(values))):
        return values, []
    figures, passed = [values[at] for at in range(len(values))], [g for g in gpus if not codes[g]]
    if len(figures) == len(passed):
        return dict(zip(passed, figures, strict=True)), []
    if len(figures) < len(passed):
        return {}, passed
    # Some that failed gave a figure first, so only the GPUs outside the failures are sure.
    failed = [gpu for gpu in gpus if codes[gpu]]
    sure: dict[int | None, float] = {g: figures[at] for at, g in enumerate(gpus) if g < failed[0]}
    sure |= {g: figures[at - len(gpus)] for at, g in enumerate(gpus) if g > failed[-1]}
    return sure, [gpu for gpu in passed if gpu not in sure]


def _failure(code: float) -> _Outcome:
    if not (0 < code < 2**31 and code.is_integer()):
        return _BAD_CODE
    status, meaning = _RETURN_CODES.get(int(code), (Status.ERROR, "failed"))
    return status, f"SuperBench: {meaning} (return code {code:.0f})"


def _columns(metric: Metric, time: datetime, is_amd: bool) -> dict[str, Any]:
    run, product = metric
    library = "rocblas" if is_amd else "cutlass"
    columns: dict[str, Any] = {
        "source": "superbench",
        "run_id": f"{time:%Y%m%d-%H%M%S}-superbench" + (f"-{run.repeat + 1}" if run.repeat else ""),
        "measured_at": time + timedelta(microseconds=run.repeat),  # keeps repeats in order
        "impl": library if run.benchmark == GEMM_FLOPS else run.benchmark.removesuffix("-gemm"),
        "op": "gemm",
    }
    if not product:
        case_id = run.benchmark + (f"+{run.annotation}" if run.annotation else "")
        return columns | {"case_id": case_id}
    columns |= {"dtype": product.dtype, "batch": product.batch, "variant": run.annotation}
    return columns | product.shape._asdict() | ({"pipe": product.pipe} if product.pipe else {})


def _notes(summary: Summary, options: Options) -> Iterator[str]:
    if others := [name for name, key in summary.keys.items() if not key]:
        counts = Counter(name.partition("/")[0] for name in others)
        names = abridge(sorted(counts, key=lambda name: (-counts[name], name)), 3)
        count = plural(len(others), "metric")
        yield f"left out {count} besides GEMM rates of the types that fleetbench knows ({names})"
    if any(map(AUTOTUNED_KEY.match, summary.keys)):
        yield _AUTOTUNED
    benchmarks = {key.metric.run.benchmark for key in summary.keys.values() if key}
    if GEMM_FLOPS in benchmarks and not options.shape:
        yield f"took gemm-flops to have its default shape, {DEFAULT_SHAPE}; --shape gives another"
