"""The coverage report: of one run, or of the fleet as last seen."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from fleetbench.aggregator.database import Database, Rows
from fleetbench.aggregator.reports.findings import has_failure, regression_report
from fleetbench.aggregator.reports.skus import memory_limits
from fleetbench.aggregator.store.snapshot import Damage
from fleetbench.plumbing.errors import InputError
from fleetbench.plumbing.text import abridge, plural
from fleetbench.schemas.skus import Catalogue, load_catalogue

LATEST = "latest"
_COVERAGE_ORDER = (
    "sku NULLS LAST, unsupported = expected, dtype IS NULL, op DESC, pipe, case_id, "
    "impl <> 'fleetbench', impl"
)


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


def coverage_report(
    database: Database, run_id: str | None, max_age_s: float, catalogue: Catalogue | None = None
) -> Report:
    now = datetime.now(UTC)
    recent = now - timedelta(seconds=min(max_age_s, now.timestamp()))
    if run_id is None:
        rows, tally, scope = "latest", "coverage", {}
    else:
        rows = f"(FROM results WHERE run_id = $run_id AND {database.shown})"
        tally = f"""(
            WITH chosen AS {rows}, rated AS (SELECT run_id AS scope, * FROM with_rate('chosen'))
            SELECT scope AS run_id, * EXCLUDE (scope) FROM tally('rated')
        )"""
        scope = {"run_id": run_id}
    judged = regression_report(database, run_id)
    # Tonight's `busy` does not undo what was measured before.
    verified = f"{rows if run_id else 'last_rows'} WHERE status = 'ok'"
    populations = database.fetch(
        f"""SELECT sku, count(DISTINCT device_id) AS devices, count(DISTINCT node) AS nodes,
               count(*) FILTER (vendor = 'cpu') > 0 AS is_cpu
            FROM {rows} GROUP BY sku""",
        **scope,
    )
    troubles = _troubles(database, rows, scope, recent)
    covered = database.fetch(f"FROM {tally} ORDER BY {_COVERAGE_ORDER}", **scope)
    return Report(
        run_id,
        covered,
        findings=_group(troubles, excused=False),
        excused=_group(troubles, excused=True),
        nothing_measured=None
        if database.fetch(f"SELECT 1 FROM {verified} LIMIT 1", **scope)
        else _why_nothing(database, rows, scope),
        skus={row.pop("sku"): Population(**row) for row in populations},
        burns=_burns(database, run_id) if run_id else Rows(),
        regressions=judged.rows,
        notes=(*(() if run_id else _stale(database, recent)), *judged.notes),
        device_findings=judged.findings,
        memory_limits=memory_limits(database, catalogue or load_catalogue(None), covered),
    )


def of_nothing(why: str) -> Report:
    """For a run that found no device, and so stored nothing."""
    return Report(None, Rows(), findings=(), excused=(), nothing_measured=why, skus={})


def find_run(database: Database, name: str) -> str:
    """The id of the run with this id, of the latest with this tag, or of the latest of all."""
    found = database.fetch(
        """SELECT run_id FROM results WHERE $name IN (run_id, tag) OR $is_latest
           GROUP BY run_id
           ORDER BY run_id = $name DESC, start_of(run_id, min(measured_at)) DESC,
               max(measured_at) DESC, run_id DESC
           LIMIT 1""",
        name=name.encode(errors="replace").decode(),
        is_latest=name.lower() == LATEST,
    )
    if found:
        return str(found[0]["run_id"])
    skipped = f" ({database.damaged[0]})" if database.damaged else ""
    if name.lower() == LATEST:
        raise InputError(f"the store holds no run{skipped}")
    raise InputError(f"no run has the id or tag {name!r}{skipped}; `fleetbench runs` lists them")


def _stale(database: Database, recent: datetime) -> tuple[str, ...]:
    (stale,) = database.fetch(
        """SELECT count(*) AS devices, min(last_verified_at) AS oldest,
               list(DISTINCT node ORDER BY node) FILTER (node IS NOT NULL) AS nodes
           FROM device_status WHERE state = 'present' AND last_verified_at < $recent""",
        recent=recent,
    )
    if not stale["devices"]:
        return ()
    where = f" on {abridge(stale['nodes'], 6)}" if stale["nodes"] else ""
    return (
        f"Stale: {plural(stale['devices'], 'device')}{where}, not verified since "
        f"{recent:%Y-%m-%d %H:%M}Z. The oldest result is of {stale['oldest']:%Y-%m-%d}.",
    )


def _burns(database: Database, run_id: str) -> Rows:
    return database.fetch(
        f"""SELECT node, device_id, case_id, impl, rate_trace, window_s, temperature_c,
               throttle_reasons
           FROM results
           WHERE run_id = $run_id AND case_id LIKE '%-burn%' AND len(rate_trace) > 0
               AND {database.shown}
           ORDER BY node, device_id, case_id, impl""",
        run_id=run_id,
    )


def _why_nothing(database: Database, rows: str, scope: Mapping[str, str]) -> str:
    found = database.fetch(f"SELECT DISTINCT status, reason FROM {rows} ORDER BY ALL", **scope)
    if not found:
        return "the store holds no results"
    if any(row["status"] != "unsupported" for row in found):
        return "no case was verified"
    reasons = "; ".join(row["reason"] for row in found[:3] if row["reason"])
    return "every case is unsupported" + (f" ({reasons})" if reasons else "")


def _troubles(database: Database, rows: str, scope: Mapping[str, str], recent: datetime) -> Rows:
    return database.fetch(
        f"""WITH recently_verified AS (
                SELECT device_id FROM device_status WHERE last_verified_at >= $since
            )
            SELECT status, reason, node, device_id, any_value(pci_bus_id) AS pci_bus_id,
                list([case_id, impl] ORDER BY case_id, impl <> 'fleetbench', impl) AS cases,
                status = 'busy' AND device_id IN (FROM recently_verified) AS excused
            FROM {rows} AS tried JOIN run_order USING (run_id)
            WHERE (is_failed(status) OR is_missing(status)) AND NOT EXISTS (
                FROM accepted
                WHERE kind IN ('corruption', 'failure') AND is_failed(status)
                    AND place <= until_place AND accepted.device_id = tried.device_id
                    AND accepted.case_id = tried.case_id AND accepted.impl = tried.impl
            )
            GROUP BY status, reason, node, device_id
            ORDER BY status <> 'wrong', is_missing(status), status <> 'lost', status, reason,
                node, pci_bus_id, device_id""",
        since=recent,
        **scope,
    )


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
