"""A result, and every column of the results table.

To add a measured column, add a `column` field to one of the dataclasses here. The Arrow schema,
the summary of sensor readings and the manual's table follow from these declarations.
"""

from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from enum import StrEnum
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from fleetbench.schemas.columns import (
    Column,
    at_any_time,
    column,
    columns_of,
    highest,
    including_after,
    increase,
    last,
    lowest,
    mean,
    union,
)

SCHEMA_VERSION = 1
# Raise this when a change to data or timing moves rates: results are compared within one value.
METHOD_VERSION = 1
# Every stored file has the columns up to this number. A later one is NULL where a file lacks it.
LAST_REQUIRED_COLUMN = 66
# A verified result has its sustained rate in one of these, by its unit.
RATE_COLUMNS = ("tflops", "gb_per_s", "other_rate")


class Status(StrEnum):
    OK = "ok"
    WRONG = "wrong"
    UNSUPPORTED = "unsupported"
    BUSY = "busy"
    TIMEOUT = "timeout"
    ERROR = "error"
    LOST = "lost"
    PENDING = "pending"


class ReasonCode(StrEnum):
    """Why a status is not `ok`. The rules read this, and people read `reason`."""

    MISMATCH = "mismatch"
    UNSUPPORTED = "unsupported"
    IN_USE = "in_use"
    HANG = "hang"
    CRASH = "crash"
    SETUP = "setup"
    """A package, a permission or a setting of the node keeps the device from being used."""
    DRIVER = "driver"
    """The driver does not start, as when it no longer matches its library."""
    UNKILLABLE = "unkillable"
    DEVICE_GONE = "device_gone"
    NODE_GONE = "node_gone"
    LEFT_OUT = "left_out"
    """An import lacks the result. That does not say whether the device was gone, or its node."""
    UNFINISHED = "unfinished"
    QUEUED = "queued"
    """It is `pending` until its node's hold starts, which may take all day."""
    WITHDRAWN = "withdrawn"
    """In a part of a run, it takes a planned row back. No reader sees either."""
    LINK_ERROR = "link_error"
    """NCCL or RCCL gave up, which does not say at whose end the fault lies."""
    NO_LIBRARY = "no_library"
    """NCCL or RCCL is not installed."""
    # These four say nothing of the device or its links.
    NO_PARTNER = "no_partner"
    PARTNER_BUSY = "partner_busy"
    PARTNER_FAILED = "partner_failed"
    NOT_TRIED = "not_tried"
    """Too many of the node's, or the pair's, earlier link cases hung or crashed."""


class LinkKind(StrEnum):
    """What carried the data. Rates may be compared only within one kind."""

    NVLINK = "nvlink"
    XGMI = "xgmi"
    PCIE = "pcie"
    HOST = "host"
    """Through the host's memory, as there is no peer access or NCCL does not use it."""
    INFINIBAND = "infiniband"
    ROCE = "roce"
    EFA = "efa"
    SOCKET = "socket"
    NETWORK = "network"
    """Through a plug-in of NCCL's that does not say more."""


_USUAL_REASON = {
    Status.WRONG: ReasonCode.MISMATCH,
    Status.UNSUPPORTED: ReasonCode.UNSUPPORTED,
    Status.BUSY: ReasonCode.IN_USE,
    Status.TIMEOUT: ReasonCode.HANG,
    Status.ERROR: ReasonCode.CRASH,
    Status.LOST: ReasonCode.NODE_GONE,
    Status.PENDING: ReasonCode.UNFINISHED,
}


@dataclass(frozen=True)
class Code:
    """What ran."""

    kernel_id: str | None = column(
        33, "TEXT", "A hash of the kernel's source and configuration, not of the compiler's version"
    )
    kernel_arch: str | None = column(34, "TEXT", "The architecture whose kernel ran")
    native: bool | None = column(35, "BOOLEAN", "Whether the kernel is this card's native one")
    algorithm: str | None = column(37, "TEXT", "The algorithm that a library chose")
    compiler_version: str | None = column(38, "TEXT", "Of the compiler that built the kernel")
    library_version: str | None = column(39, "TEXT", "Of the library that ran")


@dataclass(frozen=True)
class Rates:
    tflops: float | None = column(
        42, "DOUBLE", "The sustained dense rate in TFLOP/s, or in TOP/s for integers"
    )
    burst_tflops: float | None = column(43, "DOUBLE", "The same rate before the clock settles")
    gb_per_s: float | None = column(44, "DOUBLE", "The sustained rate of memory traffic")
    spread_pct: float | None = column(46, "DOUBLE", "How much the rate varied over time")
    iterations: int | None = column(47, "BIGINT", "Launches in the timed window")
    window_s: float | None = column(48, "DOUBLE", "The length of the timed window")
    rate_trace: tuple[float, ...] | None = column(
        49, "DOUBLE[]", "The rate over time, in the row's unit and to four digits"
    )
    other_rate: float | None = column(
        67, "DOUBLE", "The sustained rate, if its unit is not TFLOP/s, TOP/s or GB/s"
    )
    first_rate: float | None = column(
        68, "DOUBLE", "The rate that looked slow, if the run then measured the case again"
    )

    @property
    def sustained(self) -> float | None:
        """The rate, in the unit of the case's operation."""
        return self.tflops or self.gb_per_s or self.other_rate


@dataclass(frozen=True)
class Evidence:
    """What verification saw of the timed launches."""

    max_rel_error: float | None = column(
        50, "DOUBLE", "The largest error in the checked sample of timed output"
    )
    input_digest: str | None = column(51, "TEXT", "A hash of the timed launches' input")
    output_digest: str | None = column(52, "TEXT", "A hash of the timed launches' output")
    checked_launches: int | None = column(82, "BIGINT", "How many timed launches were checked")
    faulty_units: tuple[int, ...] | None = column(83, "BIGINT[]", "The SMs or CUs that erred")
    tested_units: int | None = column(84, "INTEGER", "How many SMs or CUs `alu` reached")
    tested_bytes: int | None = column(85, "BIGINT", "How much memory `memory` covered")
    kernel_log: str | None = column(
        93, "TEXT", "The kernel's last warnings on the card, in a failed row and in its run's last"
    )


@dataclass(frozen=True)
class Route:
    """The way that a link case's data took. A failed case has it too, as far as it is known."""

    link_kind: str | None = column(
        119,
        "TEXT",
        "`nvlink`, `xgmi`, `pcie` or `host`; `infiniband`, `roce`, `efa`, `socket` or `network`",
    )
    transport: str | None = column(
        120, "TEXT", "Such as a copy's `NVSwitch`, `NV2` or `SYS`, or NCCL's `P2P` or `NET/IB`"
    )
    gpu_direct: bool | None = column(
        121, "BOOLEAN", "Whether the NIC reached the GPU's memory directly (GPUDirect RDMA)"
    )
    nic: str | None = column(122, "TEXT", "The NICs that the GPU used, such as `mlx5_3`")
    link_settings: str | None = column(
        123, "TEXT", "The node's variables `NCCL_*`, `RCCL_*` and `FI_*`, as `NAME=value ...`"
    )


@dataclass(frozen=True)
class Telemetry:
    """One reading of a device's sensors, or a case's summary of many. None means not reported."""

    clock_mhz: float | None = column(53, "DOUBLE", "The mean core clock under load", mean)
    memory_clock_mhz: float | None = column(54, "DOUBLE", "The mean memory clock under load", mean)
    power_w: float | None = column(55, "DOUBLE", "The mean power under load", mean)
    power_limit_w: float | None = column(
        56, "DOUBLE", "The lowest power limit during the case", including_after(lowest)
    )
    temperature_c: float | None = column(57, "DOUBLE", "The highest under load", highest)
    memory_temperature_c: float | None = column(58, "DOUBLE", "The highest under load", highest)
    throttle_reasons: tuple[str, ...] | None = column(
        59, "TEXT[]", "All that were seen under load, such as `sw_power_cap`", union
    )
    pcie_gen: int | None = column(60, "INTEGER", "The highest link generation under load", highest)
    pcie_width: int | None = column(61, "INTEGER", "The fewest link lanes under load", lowest)
    ecc_enabled: bool | None = column(62, "BOOLEAN", "Whether ECC is on", last)
    ecc_corrected: int | None = column(63, "BIGINT", "New corrected errors in the case", increase)
    ecc_uncorrected: int | None = column(
        64, "BIGINT", "New uncorrected errors in the case", increase
    )
    remapped_rows: int | None = column(65, "BIGINT", "Memory rows that the card has retired", last)
    xids: tuple[int, ...] | None = column(
        66, "BIGINT[]", "Xid events during the case, or since the one before", at_any_time(union)
    )
    logged_xids: tuple[int, ...] | None = column(
        69, "BIGINT[]", "The card's Xids in the kernel's log, with repeats", last
    )
    ecc_uncorrected_since_load: int | None = column(
        70, "BIGINT", "Uncorrected errors since the driver loaded", last
    )
    ecc_uncorrected_lifetime: int | None = column(
        71, "BIGINT", "Uncorrected errors in the card's life", last
    )
    ecc_corrected_lifetime: int | None = column(
        72, "BIGINT", "Corrected errors in the card's life", last
    )
    rows_remapped_for_corrected: int | None = column(
        73, "BIGINT", "Those of `remapped_rows` that had only corrected errors", last
    )
    full_banks: int | None = column(74, "BIGINT", "Memory banks with no spare row", last)
    remap_pending: bool | None = column(
        75, "BOOLEAN", "Whether a faulty row or page stays in use until a reset", last
    )
    remap_failed: bool | None = column(
        76, "BOOLEAN", "Whether a faulty row or page could not be taken out of use", last
    )
    sram_threshold_exceeded: bool | None = column(
        77, "BOOLEAN", "Whether its SRAM has had more errors than the vendor allows", last
    )
    recovery_action: str | None = column(
        78, "TEXT", "What the driver asks for, such as `gpu_reset`, or `none`", last
    )
    pcie_replays: int | None = column(79, "BIGINT", "PCIe packets repeated in the case", increase)
    nvlinks: int | None = column(80, "INTEGER", "The active NVLinks", last)
    default_power_limit_w: float | None = column(81, "DOUBLE", "The card's default limit", last)
    top_clock_mhz: float | None = column(
        95, "DOUBLE", "The card's highest core clock. NULL for a MIG slice or a vGPU", last
    )
    max_pcie_gen: int | None = column(
        96, "INTEGER", "The highest generation that both the card and its slot have", last
    )
    logged_events: tuple[str, ...] | None = column(
        97, "TEXT[]", "The card's faults in the kernel's log, such as `xid_79`, oldest first", last
    )
    logged_times: tuple[int, ...] | None = column(
        98, "BIGINT[]", "When each of `logged_events` was logged, in seconds since 1970", last
    )
    fabric_state: str | None = column(
        99, "TEXT", "`ready` if the card has joined its NVSwitch fabric, or else why not", last
    )
    sensor_error: str | None = column(
        100, "TEXT", "An error that the driver gave in place of a reading, or `none`", last
    )
    replay_window_s: float | None = column(
        101, "DOUBLE", "The time over which `pcie_replays` were counted", increase
    )
    # Running totals, of which only the growth from one reading to the next is judged.
    sw_thermal_s: float | None = column(
        102, "DOUBLE", "Time that the driver has slowed the card for heat, since it loaded", last
    )
    hw_thermal_s: float | None = column(
        103, "DOUBLE", "Time that the card's hardware has slowed it for heat, likewise", last
    )
    power_brake_s: float | None = column(
        104, "DOUBLE", "Time that the power brake has been on, likewise", last
    )
    pcie_replays_since_load: int | None = column(
        105, "BIGINT", "PCIe packets repeated since the driver loaded", last
    )
    nvlink_replays: int | None = column(
        106, "BIGINT", "Packets repeated on all of its NVLinks, since the driver loaded", last
    )
    nvlink_recoveries: int | None = column(
        107, "BIGINT", "Times that an NVLink had to be trained again, likewise", last
    )
    nvlink_crc_errors: int | None = column(
        108, "BIGINT", "Packets that arrived damaged on its NVLinks, likewise", last
    )
    ports: tuple[str, ...] | None = column(
        109, "TEXT[]", "The InfiniBand and RoCE ports nearest to it, such as `mlx5_0/1`", last
    )
    port_gbps: tuple[float | None, ...] | None = column(
        110, "DOUBLE[]", "The rate of each of `ports` in Gb/s, or 0 if it is not active", last
    )
    port_downs: tuple[int | None, ...] | None = column(
        111, "BIGINT[]", "How often each has gone down, as a running total", last
    )
    port_errors: tuple[int | None, ...] | None = column(
        112, "BIGINT[]", "Its errors of link integrity and buffer overruns, likewise", last
    )
    port_symbol_errors: tuple[int | None, ...] | None = column(
        113, "BIGINT[]", "Its symbol errors, likewise", last
    )


@dataclass(frozen=True)
class Outcome:
    """The result of one case on one device.

    It is pickled as one flat tuple, and its groups are rebuilt only when they are used. Unpickling
    the groups of a large fleet's million outcomes would nearly double the submitter's time.
    """

    status: Status
    reason: str | None = None
    code: Code = field(default_factory=Code)
    rates: Rates = field(default_factory=Rates)
    evidence: Evidence = field(default_factory=Evidence)
    telemetry: Telemetry = field(default_factory=Telemetry)
    measured_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    reason_code: ReasonCode | None = None
    """If left out, the usual one for the status."""
    route: Route = field(default_factory=Route)

    def __post_init__(self) -> None:
        if self.reason_code is None:
            vars(self)["reason_code"] = _USUAL_REASON.get(self.status)
        if self.status is not Status.OK and self.rates != Rates():
            raise ValueError("only a verified result has a rate")

    def flat(self) -> tuple[Any, ...]:
        """The values of the columns in FLAT."""
        unpickled: tuple[Any, ...] | None = self.__dict__.get("_flat")
        if unpickled:
            return unpickled
        values = (value for group in _GROUPS for value in vars(getattr(self, group)).values())
        code = self.reason_code and self.reason_code.value
        return (self.status.value, self.reason, code, self.measured_at.astimezone(UTC), *values)

    @property
    def sustained(self) -> float | None:
        """The same as `rates.sustained`, without rebuilding the group."""
        return next(filter(None, _get_rates(self.flat())), None)

    def __getstate__(self) -> tuple[Any, ...]:
        return self.flat()

    def __setstate__(self, flat: tuple[Any, ...]) -> None:
        status, reason, code, measured_at = flat[:4]
        vars(self).update(status=Status(status), reason=reason, measured_at=measured_at, _flat=flat)
        vars(self)["reason_code"] = code and ReasonCode(code)

    if not TYPE_CHECKING:  # or a type checker would accept any misspelt name

        def __getattr__(self, name):
            if name not in _GROUPS or "_flat" not in self.__dict__:
                raise AttributeError(f"'Outcome' object has no attribute {name!r}")
            values, kind = dict(zip(FLAT, self._flat, strict=True)), _GROUPS[name]
            self.__dict__[name] = group = kind(*(values[each.name] for each in fields(kind)))
            return group


_GROUPS: dict[str, Any] = {
    "code": Code,
    "rates": Rates,
    "evidence": Evidence,
    "telemetry": Telemetry,
    "route": Route,
}
FLAT = (
    *("status", "reason", "reason_code", "measured_at"),
    *(each.name for group in _GROUPS.values() for each in fields(group)),
)
_get_rates = itemgetter(*map(FLAT.index, RATE_COLUMNS))


# The columns that the store fills in from the run, the device and the case.
_CONTEXT = (
    Column(1, "schema_version", "INTEGER", "The format of the row: 1"),
    Column(2, "method_version", "INTEGER", "Rates are comparable only where this is equal"),
    Column(3, "run_id", "TEXT", "The run's start in UTC, with a random suffix"),
    Column(4, "tag", "TEXT", "The run's `--tag`"),
    Column(5, "measured_at", "TIMESTAMPTZ", "When the case ended or, if `pending`, was planned"),
    Column(6, "source", "TEXT", "`fleetbench`, or an [import](import.md)'s, such as `nccl-tests`"),
    Column(7, "node", "TEXT", "The node's name"),
    Column(8, "labels", "MAP(TEXT, TEXT)", "The node's Ray labels"),
    Column(
        9,
        "device_id",
        "TEXT",
        "The UUID, else `<node>/pci:<address>`, `<node>/index:<n>` or `<node>/cpu`",
    ),
    Column(10, "sku", "TEXT", "The catalogue's name, else the driver's, if the device gave one"),
    Column(11, "vendor", "TEXT", "Such as `nvidia`"),
    Column(12, "arch", "TEXT", "Such as `sm_90`"),
    Column(13, "pci_bus_id", "TEXT", "As the driver reports it"),
    Column(14, "serial", "TEXT", "As the driver reports it"),
    Column(15, "vbios", "TEXT", "As the driver reports it"),
    Column(16, "driver_version", "TEXT", "As the driver reports it"),
    Column(94, "memory_bytes", "BIGINT", "The device's memory, as the driver reports it"),
    Column(
        17,
        "case_id",
        "TEXT",
        "All that affects the rate, but for defaults: `gemm-fp16:fp32-8192x8192x8192-tn-batch4`",
    ),
    Column(18, "op", "TEXT", "The operation, such as `gemm` or `adam`"),
    Column(19, "dtype", "TEXT", "The input's type"),
    Column(20, "acc_dtype", "TEXT", "The accumulator's type"),
    Column(21, "out_dtype", "TEXT", "The output's type"),
    Column(22, "pipe", "TEXT", "`matrix` or `vector`"),
    Column(23, "m", "BIGINT", "The rows of a GEMM's output"),
    Column(24, "n", "BIGINT", "The columns of a GEMM's output"),
    Column(25, "k", "BIGINT", "A GEMM's inner dimension"),
    Column(26, "batch", "BIGINT", "GEMMs in one launch"),
    Column(27, "layout", "TEXT", "Which of a GEMM's inputs are transposed, such as `tn`"),
    Column(28, "alpha", "DOUBLE", "A GEMM's factor for the product"),
    Column(29, "beta", "DOUBLE", "A GEMM's factor for the matrix that it adds"),
    Column(30, "elements", "BIGINT", "The number of Adam's parameters"),
    Column(31, "seed", "BIGINT", "Of the random data"),
    Column(32, "impl", "TEXT", "`fleetbench`, or a library such as `cublaslt` or `numpy`"),
    Column(36, "borrowed", "BOOLEAN", "Whether `--kernel-arch` chose the kernel"),
    Column(40, "status", "TEXT", "See below"),
    Column(41, "reason", "TEXT", "Why the status is not `ok`"),
    Column(87, "reason_code", "TEXT", "The same as a code; see below"),
    Column(88, "burn_s", "DOUBLE", "How long a burn was to last. NULL if the case is no burn"),
    Column(89, "node_is_whole", "BOOLEAN", "True if the node had all that `--expect` asked for"),
    Column(90, "audit", "BOOLEAN", "Whether `--audit` had each timed output read back"),
    Column(91, "part_number", "TEXT", "The board's, as the driver reports it"),
    Column(92, "machine_serial", "TEXT", "That of the node's machine, which only root can read"),
    Column(86, "case_name", "TEXT", "The `name` that its suite gave the case"),
    Column(114, "partner_ids", "TEXT[]", "A copy's destination, or a collective's other members"),
    Column(115, "partner_node", "TEXT", "The other node of an `all-to-all`"),
    Column(116, "link_round", "INTEGER", "The round of a [link case](links.md), from 1, or NULL"),
    Column(117, "gpu_index", "INTEGER", "In a link case, the GPU's index on its node"),
    Column(118, "link_bytes", "BIGINT", "In a link case, the size of each GPU's buffer"),
    Column(45, "pct_of_peak", "DOUBLE", "The rate against the SKU's dense peak or its bandwidth"),
)
COLUMNS = sorted([*_CONTEXT, *(each for group in _GROUPS.values() for each in columns_of(group))])
