"""A case: one piece of work to verify and time on a device.

Each operation is a subclass of Case, in `ops`. It says what the operation takes, and how it is
named, sized and rated.
"""

import dataclasses
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, ClassVar, NamedTuple, NewType, Self

from fleetbench.plumbing.errors import InputError, unknown
from fleetbench.plumbing.text import parse_duration
from fleetbench.schemas.device import Device
from fleetbench.schemas.dtypes import DType, Pipe
from fleetbench.schemas.parameters import parameter, whole, word

DEFAULT_SEED = 1
DRAWN_SEEDS = range(2**48, 2**49)
"""A run draws its seed from these. They stay out of a case's id, so that its history goes on."""

Op = NewType("Op", str)
"""An operation's name, as `--op` takes it."""


class Impl(StrEnum):
    """Whose code to run. A row names the vendor's library instead of saying `vendor`."""

    FLEETBENCH = "fleetbench"
    VENDOR = "vendor"


class Scope(StrEnum):
    """What a case needs to itself while it runs."""

    DEVICE = "device"
    NODE = "node"
    """All of a node's chosen GPUs."""
    PAIR = "pair"
    """Those of two nodes."""


class Unit(NamedTuple):
    name: str
    column: str = "other_rate"
    """The column of the results that holds rates in this unit."""


TFLOP_PER_S = Unit("TFLOP/s", "tflops")
TOP_PER_S = Unit("TOP/s", "tflops")
GB_PER_S = Unit("GB/s", "gb_per_s")


def _parse_impl(value: object, key: str) -> Impl:
    if word(value, key) not in list(Impl):
        raise unknown(key, value, [*map(str, Impl), "both"])
    return Impl(word(value, key))


def _parse_name(value: object, key: str) -> str:
    if not (isinstance(value, str) and value.strip() and value.isprintable()):
        raise InputError(f"{key} must be one line of text, not {value!r}")
    return value.strip()


@dataclass(frozen=True, kw_only=True)
class Case:
    op: ClassVar[Op]
    procedure: ClassVar[str]
    """The `module:Class` of the `agent.ops.base.Procedure` that runs and verifies it."""
    scope: ClassVar[Scope] = Scope.DEVICE
    rate_unit: ClassVar[Unit | None] = None
    """None for a test that only passes or fails."""
    has_library: ClassVar[bool] = False
    """Whether the vendors' libraries have it too, so that `--impl both` gives a second opinion."""
    is_passive: ClassVar[bool] = False
    """Whether it only reads sensors. It then needs no context, lease or hold, and verifies nothing.
    `agent/passive.py` answers it, and no runner."""
    suite_keeps: ClassVar[tuple[str, ...]] = ("impl",)
    """Parameters that keep a suite's value, where a flag would override it in other cases."""
    unless_given: ClassVar[Mapping[str, list[Any]]] = {}
    """Parameters that give a case for each of these values, unless the user chooses."""
    window_s: ClassVar[float | None] = None
    """A shorter timed window with no warm-up, for work that stays under the power limit."""

    # These three choose its kernel. An operation that takes no type works on 32-bit words.
    dtype: DType = DType.INT32
    out_dtype: DType = DType.INT32
    pipe: Pipe | None = Pipe.VECTOR
    iterations: int | None = parameter(
        None, "N", "Timed launches. Default: enough for the window.", whole
    )
    burn_s: float | None = parameter(
        None,
        "TIME",
        "Burn for this long, such as 90s or 10m: on each case, or in all for the suite burn.",
        parse_duration,
        key="duration",
    )
    seed: int = parameter(
        DEFAULT_SEED, "N", "Of the random data. Default: new for each run.", whole
    )
    impl: Impl = parameter(
        Impl.FLEETBENCH,
        "IMPL",
        "fleetbench (the default), vendor or both.",
        _parse_impl,
        repeatable=True,
    )
    kernel_arch: str | None = parameter(
        None, "ARCH", "Run another architecture's kernels, such as sm_80's.", word, repeatable=True
    )
    name: str | None = parameter(None, "TEXT", "A label for the case, in reports.", _parse_name)

    def __post_init__(self) -> None:
        if self.kernel_arch and self.impl is Impl.VENDOR:
            raise InputError("kernel_arch chooses among fleetbench's kernels, not the vendor's")
        check_count("iterations", self.iterations)
        if not 0 <= self.seed < 2**63:
            raise InputError(f"seed must be 0 to 2^63 - 1, not {self.seed}")
        if self.burn_s is not None and self.iterations is not None:
            raise InputError("give iterations or a duration, not both")
        if self.burn_s is not None and not 0 < self.burn_s < math.inf:
            raise InputError(f"duration must be above 0, not {self.burn_s}")

    # What it takes

    @property
    def tuning_shape(self) -> tuple[int, ...] | None:
        """None for an operation whose kernels are tuned for all sizes at once."""
        return None

    @classmethod
    def parameter_fields(cls) -> dict[str, "dataclasses.Field[Any]"]:
        """The fields that users may set, by the names that users call them."""
        declared = [field for field in dataclasses.fields(cls) if "parameter" in field.metadata]
        return {field.metadata["key"] or field.name: field for field in declared}

    @classmethod
    def from_parameters(cls, values: Mapping[str, Any]) -> Self:
        """The case with these parsed parameters."""
        fields = cls.parameter_fields()
        return cls(**{fields[key].name: value for key, value in values.items()})

    @classmethod
    def parameters_of(cls, row: Mapping[str, Any]) -> dict[str, Any]:
        """The parameters that repeat a stored result. Those at their defaults are left out."""
        stored = {
            key: row[field.name]
            for key, field in cls.parameter_fields().items()
            if row.get(field.name) not in (None, field.default)
            and key not in ("iterations", "impl", "kernel_arch")  # those columns say what ran
        }
        # Only the id says whether these were asked for.
        if iterations := re.search(r"-iterations([0-9]+)", row["case_id"] or ""):
            stored["iterations"] = int(iterations[1])
        if burn := re.search(r"-burn([0-9.]+)", row["case_id"] or ""):
            stored["duration"] = f"{burn[1]}s"
        return stored

    # How it is named and stored

    @property
    def id(self) -> str:
        """Names all that bears on the rate, so equal ids may be compared."""
        seed = [] if self.seed in DRAWN_SEEDS else self._changed("seed")
        parts = [self.op, *self.id_parts(), *self._changed("iterations", "burn_s"), *seed]
        return "-".join(parts) + (f"@{self.kernel_arch}" if self.kernel_arch else "")

    def id_parts(self) -> list[str]:
        """The words of the id that stand for the operation's own parameters."""
        shared = {field.name for field in dataclasses.fields(Case)}
        return self._changed(*(f.name for f in dataclasses.fields(self) if f.name not in shared))

    def _changed(self, *names: str) -> list[str]:
        """Such as `batch4`, `burn90` or `audit`, for each of these fields not at its default."""
        return [
            name.removesuffix("_s") + ("" if value is True else str(value).removesuffix(".0"))
            for name in names
            if (value := getattr(self, name)) != getattr(type(self), name)
        ]

    @property
    def types(self) -> str:
        """The types as `--dtype` takes them."""
        is_usual = self.out_dtype is next(iter(self.dtype.outputs), self.dtype)
        return str(self.dtype) if is_usual else f"{self.dtype}:{self.out_dtype}"

    def columns(self) -> dict[str, Any]:
        """The columns of a result that describe the case. Those left out are NULL."""
        return {
            "case_id": self.id,
            "case_name": self.name,
            "op": self.op,
            "seed": self.seed,
            "burn_s": self.burn_s,
            "borrowed": self.kernel_arch is not None,
        }

    # How it is sized

    def sizes(self, device: Device) -> Iterator[Self]:
        """This case with what the user left open filled in, from the best size to the smallest.

        Planning takes the first that fits the device's memory.
        """
        yield self

    @property
    def footprint(self) -> int:
        """Bytes of device memory for one set of operands."""
        return 0

    def is_lacked_by(self, device: Device) -> bool:
        """Whether the device is known, without opening it, not to have this case."""
        return False

    # How it is rated

    @classmethod
    def unit_for(cls, dtype: DType | None) -> Unit | None:
        return cls.rate_unit

    @property
    def unit(self) -> Unit | None:
        return self.unit_for(self.dtype)

    @property
    def work(self) -> float:
        """Of one launch, in the unit's numerator: GB for GB/s. An operation with a unit has it."""
        raise NotImplementedError(f"{self.op} has a unit, and does not say its work")

    @property
    def flops(self) -> int:
        """Of one launch, if arithmetic and not memory decides how long it takes."""
        return 0

    @property
    def peak_column(self) -> str | None:
        """The column of the SKU table that holds its peak rate."""
        return None


def check_count(name: str, count: int | None) -> None:
    if count is not None and count < 1:
        raise InputError(f"{name} must be at least 1, not {count}")
