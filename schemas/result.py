"""The result row, in the groups of columns that different parts of a run fill in."""

from array import array
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import TYPE_CHECKING, Any

SCHEMA_VERSION = 1
# Raise this when a change to data or timing moves rates: results are compared within one value.
METHOD_VERSION = 1


class Status(StrEnum):
    OK = "ok"
    WRONG = "wrong"
    UNSUPPORTED = "unsupported"
    BUSY = "busy"
    TIMEOUT = "timeout"
    ERROR = "error"
    LOST = "lost"
    PENDING = "pending"


@dataclass(frozen=True)
class Code:
    """What ran."""

    kernel_id: str | None = None
    kernel_arch: str | None = None
    native: bool | None = None
    algorithm: str | None = None
    compiler_version: str | None = None
    library_version: str | None = None


@dataclass(frozen=True)
class Rates:
    tflops: float | None = None
    burst_tflops: float | None = None
    gb_per_s: float | None = None
    spread_pct: float | None = None
    iterations: int | None = None
    window_s: float | None = None
    rate_trace: tuple[float, ...] | None = None

    @property
    def sustained(self) -> float | None:
        """In the case's own unit: TFLOP/s for a GEMM, and GB/s for Adam."""
        return self.gb_per_s if self.tflops is None else self.tflops


@dataclass(frozen=True)
class Evidence:
    """What verification saw of the timed launches."""

    max_rel_error: float | None = None
    input_digest: str | None = None
    output_digest: str | None = None


@dataclass(frozen=True)
class Telemetry:
    """The device under load. What it does not report is None."""

    clock_mhz: float | None = None
    memory_clock_mhz: float | None = None
    power_w: float | None = None
    power_limit_w: float | None = None
    temperature_c: float | None = None
    memory_temperature_c: float | None = None
    throttle_reasons: tuple[str, ...] | None = None
    pcie_gen: int | None = None
    pcie_width: int | None = None
    ecc_enabled: bool | None = None
    ecc_corrected: int | None = None
    ecc_uncorrected: int | None = None
    remapped_rows: int | None = None
    xids: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Outcome:
    """What became of one case on one device.

    It travels as one flat tuple, and its groups are rebuilt only when they are asked for. A fleet
    sends a million, and the submitter, which only stores them, would spend its time unpickling.
    """

    status: Status
    reason: str | None = None
    code: Code = field(default_factory=Code)
    rates: Rates = field(default_factory=Rates)
    evidence: Evidence = field(default_factory=Evidence)
    telemetry: Telemetry = field(default_factory=Telemetry)
    measured_at: datetime = field(default_factory=lambda: datetime.now(UTC))

    def __post_init__(self) -> None:
        if self.status is not Status.OK and self.rates != Rates():
            raise ValueError("only a verified result has a rate")

    def flat(self) -> tuple[Any, ...]:
        """The values of FLAT. The time is in microseconds, and the trace is packed doubles."""
        arrived: tuple[Any, ...] | None = self.__dict__.get("_flat")
        if arrived:
            return arrived
        values: dict[str, object] = {
            "status": self.status.value,
            "reason": self.reason,
            "measured_at": (self.measured_at.astimezone(UTC) - _EPOCH) // _MICROSECOND,
        }
        for group in _GROUPS:
            values |= vars(getattr(self, group))
        if (trace := self.rates.rate_trace) is not None:
            values["rate_trace"] = array("d", trace).tobytes()
        return tuple(values[name] for name in FLAT)

    @property
    def sustained(self) -> float | None:
        """As `rates.sustained`, without rebuilding the group."""
        flat = self.flat()
        rate: float | None = flat[_GB_PER_S] if flat[_TFLOPS] is None else flat[_TFLOPS]
        return rate

    def __getstate__(self) -> tuple[Any, ...]:
        return self.flat()

    def __setstate__(self, flat: tuple[Any, ...]) -> None:
        self.__dict__.update(status=_STATUSES[flat[0]], reason=flat[1], _flat=flat)

    if not TYPE_CHECKING:  # or a type checker would accept any misspelt name

        def __getattr__(self, name):
            if name not in (*_GROUPS, "measured_at") or "_flat" not in self.__dict__:
                raise AttributeError(f"'Outcome' object has no attribute {name!r}")
            self.__dict__[name] = value = _rebuild(name, dict(zip(FLAT, self._flat, strict=True)))
            return value


_GROUPS: dict[str, Any] = {
    "code": Code,
    "rates": Rates,
    "evidence": Evidence,
    "telemetry": Telemetry,
}
FLAT = (
    *("status", "reason", "measured_at"),
    *(each.name for group in _GROUPS.values() for each in fields(group)),
)
_TFLOPS, _GB_PER_S = FLAT.index("tflops"), FLAT.index("gb_per_s")
_STATUSES = {status.value: status for status in Status}
_EPOCH, _MICROSECOND = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)


def _rebuild(name: str, values: dict[str, Any]) -> object:
    if name == "measured_at":
        return _EPOCH + values[name] * _MICROSECOND
    if name == "rates" and values["rate_trace"] is not None:
        values["rate_trace"] = tuple(array("d", values["rate_trace"]))
    group = _GROUPS[name]
    return group(*(values[each.name] for each in fields(group)))
