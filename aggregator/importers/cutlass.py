"""The importer for the CUTLASS profiler's CSV, from `--output` or from its printouts."""

import re

from fleetbench.aggregator.importers.base import Contents, Options
from fleetbench.aggregator.importers.tool_output import (
    REAL,
    TEXT,
    WHOLE,
    Row,
    Tool,
    Trial,
    read_trials,
)
from fleetbench.schemas.dtypes import DType
from fleetbench.schemas.result import Status

_HEADER = re.compile(r"^.*\bdisposition\b.*\bgflops\b|^.*\bgflops\b.*\bdisposition\b", re.I | re.M)
_COLUMNS = {
    **dict.fromkeys(("provider", "disposition", "operation_kind", "op_class", "accum"), TEXT),
    **dict.fromkeys("abcd", TEXT),
    **dict.fromkeys((*"mnk", "batch_count"), WHOLE),
    **dict.fromkeys(("gflops", "beta"), REAL),
}
_TYPES = {
    **{"f64": DType.FP64, "f32": DType.FP32, "tf32": DType.TF32, "f16": DType.FP16},
    **{"bf16": DType.BF16, "fe4m3": DType.FP8_E4M3, "fe5m2": DType.FP8_E5M2},
    **{"e4m3": DType.FP8_E4M3, "e5m2": DType.FP8_E5M2},
    **{"s32": DType.INT32, "s8": DType.INT8, "s4": DType.INT4},
}
_TRANSPOSES = {"row": "t", "column": "n"}  # BLAS is column-major
_STATUSES = {
    **dict.fromkeys(("passed", "not_verified"), Status.OK),
    **{"incorrect": Status.WRONG, "failed": Status.ERROR},
}


def matches(text: str) -> bool:
    return bool(_HEADER.search(text) if "disposition" in text.lower() else None)


def read(text: str, path: str, options: Options) -> Contents:
    required = (*"mnkab", "disposition", "gflops")
    tool = Tool("cutlass-profiler", _HEADER, _COLUMNS, required, "gflops", "incorrect", _trial)
    return read_trials(tool, text, path, options)


def _trial(row: Row) -> Trial | str:
    words = {name: (row[name] or "").lower() for name in _COLUMNS if _COLUMNS[name] == TEXT}
    (a, a_order), (b, b_order), (out, _) = (
        operand.partition(":")[::2]
        for operand in (words["a"], words["b"], words["d"] or words["c"])
    )
    if words["operation_kind"] not in ("", "gemm"):
        return words["operation_kind"]
    if not (status := _STATUSES.get(words["disposition"].replace(" ", "_"))):
        return words["disposition"] or "no disposition"
    # The profiler wants every bit to match, and a sum in 16 bits rounds differently in each order.
    if status is Status.WRONG and words["accum"] in ("f16", "bf16"):
        return f"incorrect with an {words['accum']} accumulator, whose rounding may explain it"
    dtype, out_dtype = _TYPES.get(a), _TYPES.get(out)
    pipe = {"simt": "vector", "": None}.get(words["op_class"], "matrix")
    if dtype is DType.FP32 and pipe == "matrix":
        dtype = DType.TF32
    if a != b or not dtype or not dtype.outputs or (out and out_dtype not in dtype.outputs):
        return f"{a} x {b} to {out}"
    layout = _TRANSPOSES.get(a_order, "") + _TRANSPOSES.get(b_order, "")
    case = {
        **{"impl": words["provider"] or "cutlass", "dtype": dtype, "out_dtype": out_dtype},
        **{name: row[name] for name in (*"mnk", "beta")},
        **{"batch": row["batch_count"], "pipe": pipe, "layout": layout if layout[1:] else None},
    }
    reason = None if status is Status.OK else f"the profiler says: {words['disposition']}"
    return Trial(case, status, reason)
