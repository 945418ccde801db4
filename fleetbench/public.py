"""Gathers the names of the Python API. `fleetbench` loads this when one is first used."""

# ruff: noqa: F401

from fleetbench.aggregator.decisions import Decision
from fleetbench.aggregator.importers.loading import Imported
from fleetbench.aggregator.prune import Pruned
from fleetbench.aggregator.reports.acceptance import Acceptance
from fleetbench.aggregator.reports.compare import Comparison
from fleetbench.aggregator.reports.coverage import Report
from fleetbench.aggregator.reports.device import Dossier
from fleetbench.aggregator.reports.findings import Judgement
from fleetbench.aggregator.reports.incidents import Incidents
from fleetbench.aggregator.reports.links import Links
from fleetbench.api.acceptance import acceptance
from fleetbench.api.decisions import accept, retire, undo
from fleetbench.api.doctor import Diagnosis, doctor
from fleetbench.api.drain import drain
from fleetbench.api.gate import gate
from fleetbench.api.import_results import import_results
from fleetbench.api.incidents import incidents
from fleetbench.api.kernels import build_kernels, list_kernels, tune_kernels
from fleetbench.api.links import links
from fleetbench.api.prune import prune
from fleetbench.api.reports import (
    DamageWarning,
    compare,
    coverage,
    device,
    findings,
    html_report,
    nodes,
    prometheus,
    query,
    regressions,
    runs,
    skus,
    views,
)
from fleetbench.api.schedule import schedule
from fleetbench.api.submit import run, submit
from fleetbench.api.wheels import build_wheels
from fleetbench.jobs.gate import Fitness
from fleetbench.jobs.job import Interrupted
from fleetbench.jobs.preview import Preview
from fleetbench.notify.progress import Progress
from fleetbench.plumbing.errors import FleetbenchError, InputError, RunError
from fleetbench.schedulers.steps import Drained
from fleetbench.schemas.suite import cases
