"""All the evidence on one device, as a vendor wants it for a return."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from fleetbench.aggregator.database import Database
from fleetbench.aggregator.lookup import find_device
from fleetbench.aggregator.reports.findings import has_failure
from fleetbench.aggregator.reports.vendor import ForVendor, for_vendor
from fleetbench.aggregator.rows import Rows
from fleetbench.aggregator.store.snapshot import Damage
from fleetbench.schemas import ops
from fleetbench.schemas.arrow import SCHEMA
from fleetbench.schemas.case import Case

RECENT_RUNS = 12


@dataclass(frozen=True)
class Dossier:
    identity: Mapping[str, Any] = field(hash=False)
    """With the totals of its whole history."""
    regressions: Rows = field(hash=False)
    latest: Rows = field(hash=False)
    """Each case's latest result, the library's too, beside its own level and its peers'."""
    history: Rows = field(hash=False)
    """Its rows of recent runs and of each finding's start, beside its peers' median in that run."""
    decisions: Rows = field(hash=False)
    worst: tuple[str, str]
    """The `case_id` and `impl` that show the trouble best."""
    command: str
    """Reproduces that case on the device's node."""
    findings: Rows = field(default_factory=Rows, hash=False)
    gaps: Rows = field(default_factory=Rows, hash=False)
    """The cases that it was due to run, and did not."""
    faulty_units: Rows = field(default_factory=Rows, hash=False)
    """Each SM or CU that ever erred, the most often first."""
    vendor: ForVendor = field(default_factory=ForVendor, hash=False)

    @property
    def damaged(self) -> tuple[Damage, ...]:
        return self.history.damaged

    @property
    def ok(self) -> bool:
        return not (has_failure(self.findings) or self.gaps or self.damaged)


def device_report(database: Database, name: str, since: datetime | None = None) -> Dossier:
    """`since` makes the history that of all runs from then on."""
    device = {"device_id": find_device(database, name)}
    database.keep(
        "own",
        f"""SELECT {", ".join(SCHEMA.names)}, rate, unit_of(op, dtype) AS unit, place
            FROM counted WHERE device_id = $device_id""",
        **device,
    )
    regressions = database.fetch(
        "FROM regressions WHERE device_id = $device_id ORDER BY kind <> 'corruption', change_pct",
        **device,
    )
    latest = database.fetch(
        """SELECT own.* EXCLUDE (place), own_rate, peer_rate, peers
           FROM (SELECT DISTINCT ON (case_id, impl) * FROM own ORDER BY place DESC) AS own
           LEFT JOIN (
               SELECT case_id, impl, source, level AS own_rate, peer_rate, peers
               FROM speed_checks JOIN workloads USING (comparison_key)
               WHERE device_id = $device_id
           ) USING (case_id, impl, source)
           ORDER BY case_id, impl <> 'fleetbench', impl""",
        **device,
    )
    findings = database.fetch("FROM findings WHERE device_id = $device_id", **device)
    history = _history(database, device, since)
    worst = _worst(findings, latest, history)
    return Dossier(
        identity=_identity(database, device),
        regressions=regressions,
        latest=latest,
        history=history,
        decisions=database.fetch(
            """SELECT DISTINCT decision_id, decided_at, decided_by, action, reason FROM decisions
               WHERE device_id = $device_id AND in_force ORDER BY decided_at""",
            **device,
        ),
        worst=(worst["case_id"], worst["impl"]),
        command=_command(worst),
        findings=findings,
        gaps=database.fetch("FROM gaps WHERE device_id = $device_id ORDER BY case_id", **device),
        faulty_units=_faulty_units(database),
        vendor=for_vendor(database, device["device_id"]),
    )


def _identity(database: Database, device: Mapping[str, str]) -> dict[str, Any]:
    (row,) = database.fetch(
        """FROM (
               SELECT device_id, sku, node, pci_bus_id, state, stale, last_verified_at, replaced_by,
                   verdict, action
               FROM devices WHERE device_id = $device_id
           ), (
               SELECT
                   arg_max(
                       COLUMNS('^(serial|vbios|driver_version|remapped_rows)$|_lifetime$|^tested_'),
                       (place, measured_at)
                   ),
                   arg_max(COLUMNS('_thermal_s$|^power_brake_s$|^nvlink_'), measured_at),
                   max(measured_at) FILTER (status_of(op, status) = 'read') AS last_read_at,
                   min(measured_at) AS first_seen_at,
                   count(DISTINCT run_id) FILTER (NOT is_passive(op)) AS runs,
                   count(*) FILTER (is_failed(status)) AS failures,
                   sum(ecc_corrected) AS ecc_corrected, sum(ecc_uncorrected) AS ecc_uncorrected,
                   list_sort(list_distinct(flatten(list(xids) FILTER (xids IS NOT NULL)))) AS xids
               FROM own
           )""",
        **device,
    )
    return row


def _faulty_units(database: Database) -> Rows:
    return database.fetch(
        """SELECT unit_id, count(*) AS results, count(DISTINCT run_id) AS runs,
               list_sort(list(DISTINCT case_id)) AS cases,
               min(measured_at) AS first_at, max(measured_at) AS last_at
           FROM (SELECT unnest(faulty_units) AS unit_id, run_id, case_id, measured_at FROM own)
           GROUP BY unit_id ORDER BY results DESC, unit_id"""
    )


def _history(database: Database, device: Mapping[str, str], since: datetime | None) -> Rows:
    runs = database.fetch(
        f"""(SELECT run_id FROM own WHERE NOT is_passive(op) GROUP BY run_id
                ORDER BY max(place) DESC LIMIT {RECENT_RUNS})
            UNION
            SELECT arg_max(run_id, place) FROM own WHERE is_passive(op)
            UNION
            SELECT run_id FROM findings WHERE device_id = $device_id AND kind = 'corruption'
            UNION
            SELECT unnest([run_id, before_it]) FROM (
                SELECT *, lag(run_id) OVER (PARTITION BY case_id, impl ORDER BY place)
                    AS before_it
                FROM own WHERE status IN ('ok', 'wrong')
            ) WHERE measured_at IN (SELECT since FROM findings WHERE device_id = $device_id)""",
        **device,
    )
    if since:
        later = "SELECT DISTINCT run_id FROM own WHERE trusted_time(measured_at, run_id) >= $since"
        runs = database.fetch(later, since=since)
    return database.fetch(
        """WITH others AS (
               SELECT run_id, comparison_key, median(rate) AS peer_rate, count(rate) AS peers
               FROM counted
               WHERE run_id IN $runs AND sku IN (SELECT sku FROM own) AND device_id <> $device_id
               GROUP BY ALL
           )
           SELECT own.* EXCLUDE (place), peer_rate, peers
           FROM own LEFT JOIN others ON others.run_id = own.run_id
               AND comparison_key
                   = comparison_key_of(sku, case_id, impl, kernel_id, source, method_version)
           WHERE own.run_id IN $runs ORDER BY place, measured_at, case_id, impl""",
        runs=[row["run_id"] for row in runs if row["run_id"]],
        **device,
    )


def _worst(findings: Rows, latest: Rows, history: Rows) -> dict[str, Any]:
    for found in (row for row in findings if row["case_id"]):
        key = found["case_id"], found["impl"]
        rows = [row for row in (*latest, *history) if (row["case_id"], row["impl"]) == key]
        # That very run, as a wrong result may need its data to recur.
        return dict(min(rows, key=lambda row: row["run_id"] != found["run_id"]))
    ranks = {"ok": 1, "unsupported": 2}
    # Among equals, a case in which the vendor's library can give a second opinion.
    return min(
        latest, key=lambda row: (ranks.get(row["status"], 0), not _operation(row).has_library)
    )


def _operation(row: Mapping[str, Any]) -> type[Case]:
    """The plain Case for a plug-in that this machine lacks."""
    return ops.operations().get(row["op"], Case)


def _command(row: Mapping[str, Any]) -> str:
    """A device without a UUID has an id that only fleetbench's own runs give it."""
    if row["link_round"]:  # it takes the node's other GPUs, and perhaps another node
        nodes = ",".join(filter(None, (row["node"], row["partner_node"])))
        return shlex.join(["fleetbench", "submit", "--suite", "links", "--node", nodes])
    flags: dict[str, object] = {"gpu": row["device_id"]}
    if row["source"] != "fleetbench" and not row["device_id"].startswith("GPU-"):
        flags = {}
    kind = _operation(row)
    flags |= kind.parameters_of(row)
    flags["op"] = None if kind is ops.DEFAULT else row["op"]
    flags["impl"] = "both" if kind.has_library else None
    words = (f"--{name} {shlex.quote(str(v))}" for name, v in flags.items() if v is not None)
    return " ".join(["fleetbench run", *words])
