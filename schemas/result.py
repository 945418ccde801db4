"""The result row, in the groups of columns that different parts of a run fill in."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum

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
    """What became of one case on one device."""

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
