"""Flattens results into rows of the Arrow schema."""

import itertools
from collections.abc import Iterable

import pyarrow as pa

from fleetbench.schemas.arrow import SCHEMA
from fleetbench.schemas.case import Case, Op
from fleetbench.schemas.plan import Result, Target
from fleetbench.schemas.result import METHOD_VERSION, SCHEMA_VERSION, Rates

# A row is far larger as a dict than in Arrow, and a fleet's plan has a million of them.
_BATCH_ROWS = 10_000


def to_table(results: Iterable[Result], run_id: str, tag: str | None) -> pa.Table:
    run = {
        "schema_version": SCHEMA_VERSION,
        "method_version": METHOD_VERSION,
        "run_id": run_id,
        "tag": tag,
        "source": "fleetbench",
    }
    rows = (run | _row(result) for result in results)
    batches = []
    while batch := list(itertools.islice(rows, _BATCH_ROWS)):
        batches.append(pa.RecordBatch.from_pylist(batch, SCHEMA))
    return pa.Table.from_batches(batches, SCHEMA)


def _row(result: Result) -> dict[str, object]:
    target, case, outcome = result
    return {
        **_device(target),
        **_case(case),
        **vars(outcome.code),
        **vars(outcome.rates),
        **vars(outcome.evidence),
        **vars(outcome.telemetry),
        "impl": target.impl_of(case),
        "measured_at": outcome.measured_at,
        "status": outcome.status,
        # It may quote a path or a program's last words, and Arrow takes only valid UTF-8.
        "reason": outcome.reason and outcome.reason.encode(errors="backslashreplace").decode(),
        "pct_of_peak": _pct_of_peak(target, case, outcome.rates),
    }


def _device(target: Target) -> dict[str, object]:
    device = target.device
    return {
        "node": target.node.name,
        "labels": sorted(target.node.labels.items()),
        "device_id": target.device_id,
        "sku": target.sku.name if target.sku else None,
        "vendor": device.vendor,
        "arch": device.arch,
        "pci_bus_id": device.pci_bus_id,
        "serial": device.serial,
        "vbios": device.vbios,
        "driver_version": device.driver_version,
    }


def _case(case: Case) -> dict[str, object]:
    columns: dict[str, object] = {
        "case_id": case.id,
        "op": case.op,
        "dtype": case.dtype,
        "acc_dtype": case.acc_dtype,
        "out_dtype": case.out_dtype,
        "pipe": case.pipe,
        "elements": case.elements,
        "seed": case.seed,
        "borrowed": case.kernel_arch is not None,
    }
    if case.op is Op.GEMM:
        columns |= case.shape._asdict() if case.shape else {}
        columns |= {name: getattr(case, name) for name in ("batch", "layout", "alpha", "beta")}
    return columns


def _pct_of_peak(target: Target, case: Case, rates: Rates) -> float | None:
    rate = rates.sustained
    peak = target.sku.peak(case) if target.sku else None
    return 100 * rate / peak if rate is not None and peak else None
