"""Works out a measurement's SKU and case from the columns that a file gives."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from fleetbench.aggregator.importers.base import Options
from fleetbench.plumbing.errors import InputError
from fleetbench.schemas import ops
from fleetbench.schemas.case import GB_PER_S, Case
from fleetbench.schemas.dtypes import DType, Pipe
from fleetbench.schemas.ops.gemm import Shape
from fleetbench.schemas.result import Status
from fleetbench.schemas.skus import Sku

# Other columns of a case, such as its seed, would be only our defaults, so they are not derived.
_DERIVED = ("case_id", "op", "dtype", "pipe", "m", "n", "k", "batch", "elements")
COLUMNS = (*_DERIVED, "out_dtype", "layout", "alpha", "beta", "variant")


class MissingColumnError(InputError):
    def __init__(self, column: str) -> None:
        super().__init__(f"{column} is missing")
        self.column = column


def describe(options: Options, row: Mapping[str, Any]) -> dict[str, Any]:
    """From a SKU and the values of COLUMNS, derives more, and `peak`, `flops` and `rate_column`."""
    given = {name: row.get(name) for name in COLUMNS}
    sku_name = options.sku if row.get("sku") is None else row["sku"]
    if given["case_id"] and not given["dtype"] and not sku_name:
        return {"sku": None}  # a failure from before the GPU or the case was known
    sku = options.catalogue.identify(sku_name or "")
    identity = {"sku": sku.name or None, "vendor": sku.vendor, "arch": sku.arch}
    if row.get("link_round") and given["case_id"] and given["op"]:  # we run only some collectives
        return identity | {"rate_column": GB_PER_S.column}
    is_failure = row.get("status") not in (None, Status.OK)
    if is_failure and given["case_id"] and not given["dtype"] and not _parse_id(given["case_id"]):
        return identity  # of a whole benchmark
    case = _make_case(given, sku, options.shape)
    columns = case.columns()
    derived = identity | {name: columns.get(name) for name in _DERIVED}
    if "layout" in columns and not given["layout"]:
        derived["case_id"] = case.id.replace(f"-{columns['layout']}", "", 1)
    if given["variant"]:
        derived["case_id"] = f"{derived['case_id']}+{given['variant']}"
    flops = float(case.flops) if "m" in columns else None
    rate_column = case.unit and case.unit.column
    return derived | {"peak": sku.peak(case), "flops": flops, "rate_column": rate_column}


def _make_case(given: dict[str, Any], sku: Sku, default_shape: Shape | None) -> Case:
    implied = _parse_id(given["case_id"] or "")
    row = given | {name: value for name, value in implied.items() if given[name] is None}
    operation = ops.named(row["op"] or ops.DEFAULT.op)
    values = operation.parameters_of(row | {"out_dtype": row["dtype"] and row["out_dtype"]})
    lacking = [name for name in Shape._fields if row[name] is None]
    if "shape" in values and (lacking or not values["shape"]):
        values["shape"] = default_shape if lacking else Shape(row["m"], row["n"], row["k"])
    parameters = ops.parameters()
    parsed = {key: parameters[key].parse(v, key) for key, v in values.items() if v is not None}
    case = ops.make_case(parsed | {"op": operation})
    if case.pipe is None:  # libraries use the matrix pipe wherever the card has one for the type
        is_vector = case.dtype is DType.FP32 or (case.dtype is DType.FP64 and not sku.peak(case))
        case = dataclasses.replace(case, pipe=Pipe.VECTOR if is_vector else Pipe.MATRIX)
    # Planning chooses a size that the user left open. An imported result must state its size.
    for key, field in operation.parameter_fields().items():
        is_open = key not in Case.parameter_fields() and getattr(case, field.name) is None
        if is_open and not given["case_id"]:
            raise MissingColumnError(lacking[0] if key == "shape" else key)
    return case


def _parse_id(case_id: str) -> dict[str, Any]:
    """The columns that one of our case ids implies, for an export that left them out."""
    operations, dtypes = "|".join(map(re.escape, ops.operations())), "|".join(DType)
    pattern = rf"({operations})\b(?:-({dtypes})(?::\w+)?)?(-vector)?(?:-(\d+x\d+x\d+))?"
    if not (match := re.match(pattern, case_id)):
        return {}
    op, dtype, vector, shape = match.groups()
    batch = re.search(r"-batch([0-9]{1,9})", case_id)
    columns = {"op": op, "dtype": dtype, "batch": batch and int(batch[1])}
    if shape:
        columns |= Shape.parse(shape)._asdict() | {"pipe": Pipe.VECTOR if vector else Pipe.MATRIX}
    return columns
