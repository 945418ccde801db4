"""The coverage report: of one run, or of the fleet as last seen."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fleetbench.aggregator.database import Database
from fleetbench.aggregator.reports.findings import Judgement, has_failure, regression_report
from fleetbench.aggregator.reports.skus import memory_limits
from fleetbench.aggregator.rows import Rows
from fleetbench.aggregator.scope import Shown
from fleetbench.aggregator.store.snapshot import Damage
from fleetbench.plumbing.text import abridge
from fleetbench.schemas.skus import Catalogue, load_catalogue

_COVERAGE_ORDER = (
    "sku NULLS LAST, unsupported = expected, dtype IS NULL, op DESC, pipe, case_id, "
    "impl <> 'fleetbench', impl"
)
_TRIED = """device_id, node, pci_bus_id, vendor, sku, case_id, impl, op, dtype, out_dtype, pipe,
    status, reason, reason_code, rate, pct_of_peak"""
# A failure is listed while its finding is open. A busy device that is not stale is excused.
_TROUBLES = """
    WITH open_cases AS (
        SELECT DISTINCT device_id, case_id, impl, true AS is_open FROM shown_findings
        WHERE kind IN ('corruption', 'failure')
    )
    SELECT tried.status, tried.reason, tried.node, device_id,
        any_value(tried.pci_bus_id) AS pci_bus_id,
        list([case_id, impl] ORDER BY case_id, impl <> 'fleetbench', impl) AS cases,
        is_occupied(tried.status, tried.reason_code) AND NOT stale AS excused
    FROM tried JOIN shown_devices USING (device_id)
    LEFT JOIN open_cases USING (device_id, case_id, impl)
    WHERE verdict IS NOT NULL AND (is_missing(tried.status) OR is_failed(tried.status) AND is_open)
    GROUP BY tried.status, tried.reason, tried.node, device_id, excused
    ORDER BY tried.status <> 'wrong', is_missing(tried.status), tried.status <> 'lost',
        tried.status, tried.reason, tried.node, pci_bus_id, device_id"""


class Affected(NamedTuple):
    node: str | None
    device_id: str
    pci_bus_id: str | None
    cases: tuple[tuple[str, str], ...]
    """Each `case_id` with its `impl`."""


@dataclass(frozen=True)
class Finding:
    """The devices that share one status and reason."""

    status: str
    reason: str | None
    devices: tuple[Affected, ...]


class Population(NamedTuple):
    devices: int
    nodes: int
    is_cpu: bool


@dataclass(frozen=True)
class Report:
    run_id: str | None
    """None for the fleet as last seen."""
    coverage: Rows
    findings: tuple[Finding, ...]
    excused: tuple[Finding, ...]
    """Busy devices that have a recent verified result."""
    nothing_measured: str | None
    """If so, why."""
    skus: Mapping[str | None, Population] = field(hash=False)
    burns: Rows = field(default_factory=Rows, hash=False)
    """The verified burns of one run, each with its `rate_trace`."""
    regressions: Rows = field(default_factory=Rows, hash=False)
    """Those of the devices that it covers."""
    notes: tuple[str, ...] = ()
    """What is no finding and should be known, such as too little data."""
    device_findings: Rows = field(default_factory=Rows, hash=False)
    """The rows of the view `findings` for the devices that it covers."""
    memory_limits: Mapping[Any, float] = field(default_factory=dict, hash=False)
    """By SKU and case id, the rate that memory allows, wherever that is under the peak."""
    drain_error: str | None = None
    """Why the scheduler did not do what `drain` asked."""

    @property
    def damaged(self) -> tuple[Damage, ...]:
        return self.coverage.damaged

    @property
    def ok(self) -> bool:
        is_failing = self.findings or has_failure(self.device_findings)
        return not (is_failing or self.damaged or self.nothing_measured or self.drain_error)


def coverage_report(shown: Shown, catalogue: Catalogue | None = None) -> Report:
    """Of the latest results of the shown devices: within the scope's runs, if it has any."""
    database, judged = shown.database, regression_report(shown)
    source, runs = (
        ("results_in($runs)", {"runs": shown.runs}) if shown.runs else ("shown_latest", {})
    )
    sql = f"SELECT $run_id::TEXT AS scope, {_TRIED} FROM {source}"
    database.keep("tried", sql, run_id=shown.run_id, **runs)
    columns = "scope AS run_id, * EXCLUDE (scope)" if shown.runs else "* EXCLUDE (scope)"
    covered = database.fetch(f"SELECT {columns} FROM tally('tried') ORDER BY {_COVERAGE_ORDER}")
    populations = database.fetch(
        """SELECT sku, count(DISTINCT device_id) AS devices, count(DISTINCT node) AS nodes,
               count(*) FILTER (vendor = 'cpu') > 0 AS is_cpu
           FROM tried GROUP BY sku"""
    )
    troubles = database.fetch(_TROUBLES)
    # Tonight's `busy` does not undo what was measured before.
    has_measured = judged.devices > 0
    if shown.runs:
        has_measured = any(row["verified"] or row["read"] for row in covered)
    return Report(
        shown.run_id,
        covered,
        findings=_group(troubles, excused=False),
        excused=_group(troubles, excused=True),
        nothing_measured=None if has_measured else _why_nothing(database),
        skus={row.pop("sku"): Population(**row) for row in populations},
        burns=_burns(shown) if shown.runs else Rows(),
        regressions=judged.rows,
        notes=_notes(shown, judged, covered),
        device_findings=judged.findings,
        memory_limits=memory_limits(database, catalogue or load_catalogue(None), covered),
    )


def of_nothing(why: str) -> Report:
    """For a run that found no device, and so stored nothing."""
    return Report(None, Rows(), findings=(), excused=(), nothing_measured=why, skus={})


def _notes(shown: Shown, judged: Judgement, covered: Rows) -> tuple[str, ...]:
    if not shown.runs:
        fresh = judged.freshness
        return (*([fresh.sentence()] if fresh.verified < fresh.devices else []), *judged.notes)
    unlogged = tuple(_unread_logs(shown)) if any(row["read"] for row in covered) else ()
    if shown.database.fetch("FROM tried WHERE NOT is_passive(op) LIMIT 1"):
        return (*unlogged, *judged.notes)
    return (*shown.notes, *unlogged)  # a reading of health has nothing to say on speed


def _unread_logs(shown: Shown) -> Iterator[str]:
    rows = shown.database.fetch(
        """SELECT DISTINCT node FROM results_in($runs)
           WHERE status = 'read' AND logged_events IS NULL AND node NOT NULL
           ORDER BY naturally(node)""",
        runs=shown.runs,
    )
    if rows:
        yield (
            f"The kernel's log cannot be read on {abridge([row['node'] for row in rows], 6)}, so "
            "Xids and like faults go unseen there. Run as root, or give access to /dev/kmsg."
        )


def _burns(shown: Shown) -> Rows:
    return shown.database.fetch(
        """SELECT node, device_id, case_id, impl, rate_trace, window_s, temperature_c,
               throttle_reasons
           FROM results ANTI JOIN hidden_devices USING (device_id)
           WHERE run_id IN $runs AND burn_s IS NOT NULL AND len(rate_trace) > 0
           ORDER BY node, device_id, case_id, impl, run_id""",
        runs=shown.runs,
    )


def _why_nothing(database: Database) -> str:
    found = database.fetch("SELECT DISTINCT status, reason FROM tried ORDER BY ALL")
    if not found and database.fetch("FROM shown_devices WHERE last_read_at NOT NULL LIMIT 1"):
        return "the store holds only readings of health"
    if not found:
        return "the store holds no results"
    if any(row["status"] != "unsupported" for row in found):
        return "no case was verified"
    reasons = "; ".join(row["reason"] for row in found[:3] if row["reason"])
    return "every case is unsupported" + (f" ({reasons})" if reasons else "")


def _group(troubles: Rows, excused: bool) -> tuple[Finding, ...]:
    chosen = (row for row in troubles if row["excused"] == excused)
    findings = []
    for (status, reason), rows in itertools.groupby(chosen, lambda r: (r["status"], r["reason"])):
        devices = tuple(
            Affected(r["node"], r["device_id"], r["pci_bus_id"], tuple(map(tuple, r["cases"])))
            for r in rows
        )
        findings.append(Finding(status, reason, devices))
    return tuple(findings)
