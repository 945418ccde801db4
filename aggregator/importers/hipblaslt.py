"""The importer for hipblaslt-bench's table, alone or within all that the program prints."""

import re
from dataclasses import replace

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

_RATE = re.compile(r"hipblaslt[-_ ]gflops", re.I)
_COLUMNS = {
    **dict.fromkeys(("transa", "transb", "a_type", "b_type", "d_type", "compute_type"), TEXT),
    **dict.fromkeys(("atol", "rtol"), TEXT),
    **dict.fromkeys((*"mnk", "batch_count", "grouped_gemm"), WHOLE),
    **dict.fromkeys(("hipblaslt_gflops", "beta", "norm_error", "norm_error_1"), REAL),
}
_TYPES = {
    **{"f64_r": DType.FP64, "f32_r": DType.FP32, "f16_r": DType.FP16, "bf16_r": DType.BF16},
    **{"f8_r": DType.FP8_E4M3, "bf8_r": DType.FP8_E5M2, "i8_r": DType.INT8, "i32_r": DType.INT32},
    **{"f8_fnuz_r": DType.FP8_E4M3, "bf8_fnuz_r": DType.FP8_E5M2},
}
# For each product of a batch, as the program adds their errors up. bf16's rounding is under 0.004.
_MAX_NORM_ERROR = 0.1
_NO_INPUT_TYPE = "where the file has no a_type, took the input's type to be the output's"


def matches(text: str) -> bool:
    return bool(_RATE.search(text, 0, 2**20))


def read(text: str, path: str, options: Options) -> Contents:
    required = (*"mnk", "hipblaslt_gflops")
    tool = Tool("hipblaslt-bench", _RATE, _COLUMNS, required, "hipblaslt_gflops", "failed", _trial)
    contents = read_trials(tool, text, path, options)
    headers = filter(_RATE.search, text.split("\n"))
    if not all(re.search(r"(?i)\ba[-_ ]?type", header) for header in headers):
        return replace(contents, notes=[*contents.notes, _NO_INPUT_TYPE])
    return contents


def _trial(row: Row) -> Trial | str:
    words = {name: (row[name] or "").lower() for name in _COLUMNS if _COLUMNS[name] == TEXT}
    out = words["d_type"]
    a = words["a_type"] or {"i32_r": "i8_r"}.get(out, out)  # early releases print only the output's
    b = words["b_type"] or a
    dtype, out_dtype = _TYPES.get(a), _TYPES.get(out)
    if row["grouped_gemm"]:
        return "grouped GEMM"
    if not a:
        return "no a_type or d_type"
    if dtype is DType.FP32 and "xf32" in words["compute_type"]:
        dtype = DType.TF32
    elif dtype is DType.FP32 and "16" in words["compute_type"]:
        return f"{a} computed as {words['compute_type']}"
    if a != b or not dtype or not dtype.outputs or (out and out_dtype not in dtype.outputs):
        return f"{a} x {b} to {out or 'any'}"
    layout = (words["transa"] + words["transb"]).replace("c", "t")  # the same, for real numbers
    case = {
        **{"impl": "hipblaslt", "dtype": dtype, "out_dtype": out_dtype},
        **{name: row[name] for name in (*"mnk", "beta")},
        **{"batch": row["batch_count"], "layout": layout if len(layout) == 2 else None},
    }
    if "failed" in (words["atol"], words["rtol"]):
        return Trial(case, Status.WRONG, "hipblaslt-bench says: failed")
    norm_error = row["norm_error"] or row["norm_error_1"] or 0
    if norm_error > _MAX_NORM_ERROR * (row["batch_count"] or 1):
        return Trial(case, Status.WRONG, f"hipblaslt-bench gives a norm_error of {norm_error:g}")
    return Trial(case)
