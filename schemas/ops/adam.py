"""One step of the Adam optimiser, which measures memory bandwidth."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

from fleetbench.plumbing.errors import InputError
from fleetbench.schemas.case import GB_PER_S, Op, check_count
from fleetbench.schemas.device import Device
from fleetbench.schemas.dtypes import DType, Pipe
from fleetbench.schemas.operands import Operand, ceil_div
from fleetbench.schemas.ops.arithmetic import Arithmetic, halvings
from fleetbench.schemas.parameters import parameter, whole

_DEFAULT_ELEMENTS = 2**27
_ROW = 4092  # elements; the flat arrays are made and checked as rows of this length
_INPUTS = ("parameter", "gradient", "mean", "variance")
_OUTPUTS = ("new_parameter", "new_mean", "new_variance")


@dataclass(frozen=True, kw_only=True)
class Adam(Arithmetic):
    op = Op("adam")
    procedure = "fleetbench.agent.ops.adam:AdamProcedure"
    rate_unit = GB_PER_S
    window_s = 1.1  # memory sets its pace, and does not swing with the power limit as a GEMM does
    suite_keeps = ("impl", "pipe")

    elements: int | None = parameter(
        None, "N", "Parameters of adam. Default: sized for each SKU.", whole
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dtype is not DType.FP32 or self.pipe is Pipe.MATRIX:
            raise InputError("adam runs in fp32 on the vector pipe only")
        check_count("elements", self.elements)

    def id_parts(self) -> list[str]:
        return [self.types, str(self.elements or "auto"), *self._changed("audit")]

    def columns(self) -> dict[str, Any]:
        return super().columns() | {"elements": self.elements}

    def sizes(self, device: Device) -> Iterator[Self]:
        for elements in [self.elements] if self.elements else halvings(_DEFAULT_ELEMENTS):
            yield replace(self, pipe=Pipe.VECTOR, elements=elements)

    @property
    def operands(self) -> dict[str, Operand]:
        rows = ceil_div(self.elements or 0, _ROW)
        unused = rows * _ROW - (self.elements or 0)
        return {
            name: Operand(self.dtype, 1, rows, _ROW, name in _OUTPUTS, unused)
            for name in (*_INPUTS, *_OUTPUTS)
        }

    @property
    def work(self) -> float:
        return (self.elements or 0) * len(self.operands) * self.dtype.bits / 8 / 1e9

    @property
    def peak_column(self) -> str:
        return "memory_gb_s"
