"""The sheet for a delivery: each GPU of one run, with what it is, its rates and their limits."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from fleetbench.aggregator.database import Database, Rows
from fleetbench.aggregator.reports.findings import FAIL
from fleetbench.aggregator.reports.requirements import (
    READINGS,
    Line,
    differences,
    unchecked_columns,
)
from fleetbench.aggregator.store.snapshot import Damage
from fleetbench.plumbing.errors import InputError
from fleetbench.plumbing.text import abridge

Row = dict[str, Any]

PASS, INCOMPLETE = "pass", "incomplete"
GPU_COLUMNS = (
    *("verdict", "node", "pci_bus_id", "device_id", "sku", "serial", "vbios", "driver_version"),
    *("pcie_gen", "pcie_width", "power_limit_w", "ecc_enabled", "reason"),
    *("memory_bytes", "nvlinks"),
)
RATE_COLUMNS = ("case_id", "impl", "status", "rate", "limit", "unit", "limit_from")

_GPUS = f"""
    SELECT device_id, any_value(COLUMNS('^(labels|node|pci_bus_id|sku)$')), {READINGS}
    FROM delivered GROUP BY device_id ORDER BY node, pci_bus_id, device_id"""
# The limit is the highest of those that can fail the card.
_RATES = """
    SELECT device_id, case_id, impl, status, reason, delivered.rate, unit_of(op, dtype) AS unit,
        bar.rate AS "limit", bar.name AS limit_from
    FROM delivered LEFT JOIN (
        SELECT series, list_max(list_filter([
            {rate: if(is_binding, reference_rate * (1 - reference_limit), NULL), name: 'reference'},
            {rate: if(is_slow_for_its_peers NOT NULL, peer_threshold, NULL), name: 'peers'},
            {rate: level * (1 - slow_limit - excuse), name: 'its past'},
            {rate: if(is_binding OR NOT is_judged, NULL, reference_rate * (1 - reference_limit)),
                name: 'weak reference'}
        ][:if(coalesce(is_slow, is_slow_for_its_peers) IS NULL, 4, 3)], lambda one: one.rate > 0))
            AS bar
        FROM series_status
    ) AS bars ON bars.series = delivered.series AND status = 'ok'
    ORDER BY dtype IS NULL, op DESC, pipe, case_id, impl <> 'fleetbench', impl"""


@dataclass(frozen=True)
class Acceptance:
    run_id: str
    gpus: Rows = field(hash=False)
    """A row for each GPU, with its `verdict` and `reason`. One that is lacking has no id."""
    rates: Rows = field(hash=False)
    """A row for each GPU and case."""
    unchecked: tuple[str, ...] = ()
    """The columns of the order that are only labels."""

    @property
    def damaged(self) -> tuple[Damage, ...]:
        return self.rates.damaged

    @property
    def ok(self) -> bool:
        return not self.damaged and {row["verdict"] for row in self.gpus} == {PASS}


def acceptance_report(
    database: Database, run_id: str, wanted_of: Callable[[Row], Line]
) -> Acceptance:
    """The database stands at that run. `wanted_of` gives a GPU's line of the --expect file."""
    database.keep(
        "delivered",
        f"""SELECT * EXCLUDE (rate_trace) FROM counted
            WHERE run_id = $run_id AND {database.shown} AND vendor IS DISTINCT FROM 'cpu'""",
        run_id=run_id,
    )
    gpus, rates = database.fetch(_GPUS), database.fetch(_RATES)
    if not gpus:
        raise InputError(f"run {run_id} holds no result of a GPU, or is retired")
    found = _by_device(database.fetch("FROM findings ORDER BY rowid"))
    cases = _by_device(rates)
    lines = list(map(wanted_of, gpus))
    for gpu, line in zip(gpus, lines, strict=True):
        troubles = [
            *((FAIL if certain else INCOMPLETE, text) for text, certain in differences(gpu, line)),
            *_troubles(found[gpu["device_id"]], cases[gpu["device_id"]]),
        ]
        verdicts = [verdict for verdict, _ in troubles]
        gpu["verdict"] = FAIL if FAIL in verdicts else INCOMPLETE if verdicts else PASS
        reasons = dict.fromkeys(text for verdict, text in troubles if verdict == gpu["verdict"])
        gpu["reason"] = "; ".join(reasons) or None
        del gpu["labels"]
    gpus.columns = GPU_COLUMNS
    return Acceptance(run_id, gpus, rates, unchecked_columns(lines))


def _by_device(rows: Sequence[Row]) -> defaultdict[str, list[Row]]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[row["device_id"]].append(row)
    return grouped


def _troubles(findings: Sequence[Row], cases: Sequence[Row]) -> Iterator[tuple[str, str]]:
    for row in findings:
        cause = row["cause"] if row["change_pct"] is None else f"too slow ({row['cause_code']})"
        if row["severity"] == FAIL:
            yield FAIL, cause
        elif row["action"] == "retest":
            yield INCOMPLETE, f"{cause}, so test it again"
    untested = (row for row in cases if row["status"] not in ("ok", "unsupported"))
    for row in untested:
        yield INCOMPLETE, f"not tested: {row['reason'] or row['status']}"
    rated = [row for row in cases if row["rate"] is not None]
    if not any(row["status"] == "ok" for row in cases):
        yield INCOMPLETE, "no case was verified"
    elif not any(row["limit"] for row in rated):
        yield INCOMPLETE, "no rate has a limit, which takes 3 like GPUs or a reference rate"
    if low := [row["case_id"] for row in rated if row["rate"] < (row["limit"] or 0)]:
        yield INCOMPLETE, f"under its limit in {abridge(low, 2)}"
