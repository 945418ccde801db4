"""Reports in Prometheus's text format, for node_exporter's textfile collector or a Pushgateway."""

import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

from fleetbench.aggregator.database import Database
from fleetbench.aggregator.render.text import printable
from fleetbench.aggregator.scope import Shown
from fleetbench.plumbing.errors import unknown

COVERAGE, REGRESSIONS = REPORTS = ("coverage", "regressions")


class Gauge(NamedTuple):
    name: str
    reports: tuple[str, ...]
    help: str
    sql: str
    """Gives `value`, and a column for each label."""


def _counts(view: str, column: str, *usual: str) -> str:
    """A count of 0 is written too, so that an alert can tell none from unknown."""
    return f"""SELECT {column}, sum(one) AS value FROM (
                   SELECT {column}, 1 AS one FROM {view} UNION ALL SELECT unnest({list(usual)}), 0
               ) GROUP BY ALL"""


_DEVICE = "kind, sku, node, device_id, cause_code"
GAUGES = (
    Gauge(
        "last_run_timestamp_seconds",
        REPORTS,
        "When the newest result of a test was made, whatever its status, or 0.",
        "SELECT coalesce(epoch(max(trusted_at)), 0) AS value FROM shown_latest",
    ),
    Gauge(
        "last_verified_timestamp_seconds",
        REPORTS,
        "When the newest verified result was made, or 0.",
        "SELECT coalesce(epoch(max(last_verified_at)), 0) AS value FROM shown_devices",
    ),
    Gauge(
        "last_health_timestamp_seconds",
        REPORTS,
        "When `--op health` last read a device, or 0.",
        "SELECT coalesce(epoch(max(last_read_at)), 0) AS value FROM shown_devices",
    ),
    Gauge(
        "verified_ratio",
        REPORTS,
        "The share of devices that were verified within --max-age.",
        "SELECT share AS value FROM shown_freshness WHERE share IS NOT NULL",
    ),
    Gauge(
        "node_overdue",
        REPORTS,
        "A node's devices that were not verified within --max-age, if it has any.",
        "SELECT node, overdue AS value FROM shown_nodes WHERE overdue > 0",
    ),
    Gauge(
        "nodes",
        REPORTS,
        "Nodes by verdict.",
        _counts("shown_nodes", "verdict", "pass", "fail", "incomplete"),
    ),
    Gauge(
        "node_verdict",
        REPORTS,
        "1 for each node, with its verdict.",
        "SELECT node, verdict, 1 AS value FROM shown_nodes",
    ),
    Gauge(
        "device_verdicts",
        REPORTS,
        "Devices by verdict.",
        _counts("shown_devices WHERE verdict NOT NULL", "verdict", "pass", "fail", "incomplete"),
    ),
    Gauge(
        "findings",
        REPORTS,
        "Rows of the view `findings`, by severity.",
        _counts("shown_findings", "severity", "fail", "warn"),
    ),
    Gauge(
        "device_finding",
        REPORTS,
        "A device's findings of one kind, cause and action.",
        f"SELECT {_DEVICE}, severity, action, count(*) AS value FROM shown_findings GROUP BY ALL",
    ),
    Gauge(
        "devices",
        (COVERAGE,),
        "Devices that have ever been seen, by state.",
        "SELECT sku, state, count(*) AS value FROM shown_devices GROUP BY ALL",
    ),
    Gauge(
        "coverage_devices",
        (COVERAGE,),
        "Devices by the outcome of their latest result for a case.",
        """SELECT sku, case_id, impl, outcome, sum(devices) AS value
           FROM shown_coverage
           UNPIVOT (devices FOR outcome IN (verified, unsupported, failed, missing))
           GROUP BY ALL""",
    ),
    Gauge(
        "median_rate",
        (COVERAGE,),
        "The median of the latest verified rates, in the unit that the label names.",
        """SELECT sku, case_id, impl, unit, arg_max(median, verified) AS value
           FROM shown_coverage WHERE median IS NOT NULL GROUP BY ALL""",
    ),
    Gauge(
        "regressions",
        (REGRESSIONS,),
        "Rows of the regression report, by kind.",
        _counts("shown_regressions", "kind", "history", "peer", "fleet", "corruption"),
    ),
    Gauge(
        "device_regression",
        (REGRESSIONS,),
        "Cases in which a device has regressed.",
        f"SELECT {_DEVICE}, count(*) AS value FROM shown_regressions GROUP BY ALL",
    ),
    Gauge(
        "device_change_ratio",
        (REGRESSIONS,),
        "A device's worst change: -0.1 is 10% slower.",
        f"""SELECT {_DEVICE}, round(min(change_pct) / 100, 6) AS value
            FROM shown_regressions WHERE change_pct IS NOT NULL GROUP BY ALL""",
    ),
)


def metrics(shown: Shown, reports: Collection[str] = REPORTS) -> str:
    """Ends with a newline, as the format demands."""
    for report in reports:
        if report not in REPORTS:
            raise unknown("report", report, REPORTS)
    lines = _heading("damaged_files", "Files in the store that were skipped as damaged.")
    lines.append(f"fleetbench_damaged_files {len(shown.database.damaged)}")
    for gauge in GAUGES:
        if set(gauge.reports).intersection(reports):
            lines += [*_heading(gauge.name, gauge.help), *_samples(shown.database, gauge)]
    return "\n".join(lines) + "\n"


def _heading(name: str, help: str) -> list[str]:
    return [f"# HELP fleetbench_{name} {help}", f"# TYPE fleetbench_{name} gauge"]


def _samples(database: Database, gauge: Gauge) -> Iterator[str]:
    # One repeated series would have the whole file refused, and NULL and '' are the same label.
    samples = {}
    for row in database.fetch(f"FROM ({gauge.sql}) ORDER BY ALL"):
        value = row.pop("value")
        labels = ",".join(f'{name}="{_escape(text or "")}"' for name, text in row.items())
        samples[f"{{{labels}}}" if labels else ""] = value if math.isfinite(value) else "NaN"
    return (f"fleetbench_{gauge.name}{labels} {value}" for labels, value in samples.items())


def _escape(text: str) -> str:
    return printable(text).replace("\\", "\\\\").replace('"', '\\"')
