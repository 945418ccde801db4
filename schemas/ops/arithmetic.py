"""What operations share that compute output arrays from input arrays, in a chosen type."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

from fleetbench.plumbing.errors import InputError, parse_choice, unknown
from fleetbench.schemas.case import Case
from fleetbench.schemas.dtypes import INPUT_TYPES, DType, Pipe
from fleetbench.schemas.operands import Operand
from fleetbench.schemas.parameters import one_of, parameter, switch, word


def _parse_types(value: object, key: str) -> tuple[DType, DType]:
    given_in, colon, given_out = str(value).partition(":")
    if word(given_in, key) not in INPUT_TYPES:
        raise unknown("type", given_in, map(str, INPUT_TYPES))
    dtype = DType(word(given_in, key))
    return dtype, parse_choice(DType, given_out, "output type") if colon else dtype.outputs[0]


@dataclass(frozen=True, kw_only=True)
class Arithmetic(Case, ABC):
    dtype: DType = parameter(
        DType.FP32,
        "IN[:OUT]",
        f"{', '.join(INPUT_TYPES[:-1])} or {INPUT_TYPES[-1]}, in place of a suite.",
        _parse_types,
        repeatable=True,
    )
    out_dtype: DType = DType.FP32
    pipe: Pipe | None = parameter(
        None,
        "PIPE",
        "matrix or vector. Default: matrix, if the type has one.",
        one_of(Pipe),
        repeatable=True,
    )
    audit: bool = parameter(
        False, None, "Read back every timed launch's output too, which lowers the rate.", switch
    )

    def __post_init__(self) -> None:
        if self.dtype not in INPUT_TYPES:
            raise unknown("input type", str(self.dtype), map(str, INPUT_TYPES))
        if self.out_dtype not in self.dtype.outputs:
            allowed = " or ".join(self.dtype.outputs)
            raise InputError(f"{self.dtype} input gives {allowed} output, not {self.out_dtype}")
        super().__post_init__()

    @classmethod
    def from_parameters(cls, values: Mapping[str, Any]) -> Self:
        """The parameter `dtype` holds both types."""
        fields = {cls.parameter_fields()[key].name: value for key, value in values.items()}
        if "dtype" in fields:
            fields["dtype"], fields["out_dtype"] = fields["dtype"]
        return cls(**fields)

    @classmethod
    def parameters_of(cls, row: Mapping[str, Any]) -> dict[str, Any]:
        types = dict.fromkeys(filter(None, (row["dtype"], row["out_dtype"])))
        return {"dtype": None} | super().parameters_of(row) | {"dtype": ":".join(types) or None}

    @property
    def audits_window(self) -> bool:
        """Whether timed launches are audited as untimed ones are."""
        return self.audit or self.burn_s is not None

    @property
    def acc_dtype(self) -> DType:
        """The type in which sums are kept."""
        if self.dtype.is_integer:
            return DType.INT32
        if self.dtype is DType.FP64 or self.pipe is Pipe.VECTOR:
            return self.dtype
        return DType.FP32

    def columns(self) -> dict[str, Any]:
        names = ("dtype", "out_dtype", "acc_dtype", "pipe", "audit")
        return super().columns() | {name: getattr(self, name) for name in names}

    @property
    @abstractmethod
    def operands(self) -> dict[str, Operand]:
        """The arrays of a planned case, by name. Outputs never overwrite inputs."""

    @property
    def footprint(self) -> int:
        return sum(operand.nbytes for operand in self.operands.values())


def halvings(size: int) -> Iterator[int]:
    """`size`, half of it, and so on down to 1."""
    return (size >> shift for shift in range(size.bit_length()))
