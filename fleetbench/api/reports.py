"""Questions to the store. `node`, `label`, `sku`, `gpu`, `run` and `since` narrow a report."""

import contextlib
import warnings
from collections.abc import Collection, Iterator
from datetime import datetime

from fleetbench.aggregator import user_query, views_script
from fleetbench.aggregator.database import Database
from fleetbench.aggregator.render.html.page import Page, page
from fleetbench.aggregator.render.prometheus import COVERAGE, REPORTS, metrics
from fleetbench.aggregator.reports.compare import Comparison, compare_runs
from fleetbench.aggregator.reports.coverage import Report, coverage_report
from fleetbench.aggregator.reports.device import Dossier, device_report
from fleetbench.aggregator.reports.findings import (
    VERDICTS,
    Judgement,
    findings_report,
    node_report,
    regression_report,
)
from fleetbench.aggregator.reports.skus import sku_report
from fleetbench.aggregator.rows import Rows
from fleetbench.aggregator.scope import Scope, narrow, parse_since, show_all
from fleetbench.aggregator.store.files import open_store
from fleetbench.jobs.options import DEFAULT_MAX_AGE
from fleetbench.plumbing import hostlist
from fleetbench.plumbing.errors import InputError, unknown
from fleetbench.plumbing.names import Location, Names, as_names
from fleetbench.plumbing.text import parse_duration
from fleetbench.schemas.choices import Choices
from fleetbench.schemas.skus import load_catalogue

Moment = str | float | datetime | None


class DamageWarning(UserWarning):
    """A file in the store is damaged, and the answer leaves it out."""


def query(sql: str, store: Location | None = None) -> Rows:
    """The rows of one SELECT over the views, as a list of dicts."""
    with open_database(store) as database:
        return user_query.select(database, sql)


def runs(store: Location | None = None) -> Rows:
    """The view `runs`, oldest first."""
    with open_database(store) as database:
        return database.fetch("FROM runs ORDER BY started_at, ended_at, run_id")


def coverage(
    store: Location | None = None,
    *,
    run: str | None = None,
    max_age: str | float = DEFAULT_MAX_AGE,
    node: Names = None,
    sku: Names = None,
    gpu: Names = None,
    label: Names = None,
    since: Moment = None,
) -> Report:
    """Each device's latest results, or those of `run`: an id, a tag or "latest"."""
    scope = Scope(choices_of(node, sku, gpu, label), run, parse_since(since))
    with open_database(store, max_age) as database:
        return coverage_report(narrow(database, scope))


def findings(
    store: Location | None = None,
    *,
    max_age: str | float = DEFAULT_MAX_AGE,
    peer_by: Names = None,
    node: Names = None,
    sku: Names = None,
    gpu: Names = None,
    label: Names = None,
    run: str | None = None,
    since: Moment = None,
) -> Judgement:
    """The view `findings`, worst first: what is wrong with each device, and what to do."""
    scope = Scope(choices_of(node, sku, gpu, label), run, began_since=parse_since(since))
    with open_database(store, max_age, peer_by) as database:
        return findings_report(narrow(database, scope))


def regressions(
    store: Location | None = None,
    *,
    peer_by: Names = None,
    node: Names = None,
    sku: Names = None,
    gpu: Names = None,
    label: Names = None,
    run: str | None = None,
    since: Moment = None,
) -> Judgement:
    """What is wrong or slow, and why. `peer_by` names labels, or "power_limit"."""
    scope = Scope(choices_of(node, sku, gpu, label), run, began_since=parse_since(since))
    with open_database(store, peer_by=peer_by) as database:
        return regression_report(narrow(database, scope))


def nodes(
    store: Location | None = None,
    *,
    max_age: str | float = DEFAULT_MAX_AGE,
    peer_by: Names = None,
    verdict: Names = None,
    node: Names = None,
    sku: Names = None,
    gpu: Names = None,
    label: Names = None,
    run: str | None = None,
    since: Moment = None,
) -> Judgement:
    """The view `nodes`, worst first: all, or those with one of these verdicts."""
    verdicts = [each.lower() for text in as_names(verdict) for each in hostlist.split(text)]
    if wrong := set(verdicts) - set(VERDICTS):
        raise unknown("verdict", min(wrong), VERDICTS)
    scope = of_nodes(node, sku, gpu, label, run, since)
    with open_database(store, max_age, peer_by) as database:
        return node_report(narrow(database, scope), verdicts or VERDICTS)


def skus(
    store: Location | None = None,
    *,
    node: Names = None,
    sku: Names = None,
    gpu: Names = None,
    label: Names = None,
    run: str | None = None,
    since: Moment = None,
    skus: Location | None = None,
) -> Rows:
    """A row for each case and SKU: its rate, time, bandwidth, rate per watt and roofline."""
    scope, catalogue = (
        Scope(choices_of(node, sku, gpu, label), run, parse_since(since)),
        load_catalogue(skus),
    )
    with open_database(store) as database:
        return sku_report(narrow(database, scope), catalogue)


def device(
    name: str,
    store: Location | None = None,
    *,
    peer_by: Names = None,
    run: str | None = None,
    since: Moment = None,
) -> Dossier:
    """All the evidence on one device, named by its id, the start of that, or its serial."""
    moment = parse_since(since)
    with open_database(store, peer_by=peer_by) as database:
        if run is not None:
            narrow(database, Scope(run=run))
        return device_report(database, name, moment)


def compare(
    before: str, after: str, store: Location | None = None, *, all_pairs: bool = False
) -> Comparison:
    """Two runs, each an id, a tag or "latest". Without `all_pairs`, unchanged rows are left out."""
    with open_database(store) as database:
        return compare_runs(database, before, after, all_pairs=all_pairs)


def views(store: Location | None = None) -> str:
    """SQL that makes the views in another DuckDB, over the store's files as they are now."""
    return views_script.script(open_store(store))


def html_report(
    store: Location | None = None,
    *,
    max_age: str | float = DEFAULT_MAX_AGE,
    peer_by: Names = None,
    node: Names = None,
    sku: Names = None,
    gpu: Names = None,
    label: Names = None,
    run: str | None = None,
    since: Moment = None,
) -> str:
    """The state of the fleet as one web page, which needs no network."""
    return html_page(store, max_age, peer_by, of_nodes(node, sku, gpu, label, run, since)).text


def html_page(store: Location | None, max_age: str | float, peer_by: Names, scope: Scope) -> Page:
    with open_database(store, max_age, peer_by) as database:
        return page(narrow(database, scope))


def prometheus(
    store: Location | None = None,
    what: str | Collection[str] = REPORTS,
    *,
    max_age: str | float = DEFAULT_MAX_AGE,
    peer_by: Names = None,
) -> str:
    """The reports "coverage", "regressions" or both, in Prometheus's text format."""
    with open_database(store, max_age, peer_by) as database:
        return metrics(show_all(database), [what] if isinstance(what, str) else what)


def metrics_of(
    reports: Collection[str], store: Location | None, max_age: str, peer_by: Names, scope: Scope
) -> tuple[str, Report | Judgement]:
    """The reports as Prometheus's text, and as what tells whether they hold a finding."""
    if scope.run or scope.since:
        raise InputError("metrics show the fleet as it is now; leave out --run and --since")
    with open_database(store, max_age, peer_by) as database:
        shown = narrow(database, scope)
        judged = coverage_report(shown) if COVERAGE in reports else regression_report(shown)
        return metrics(shown, reports), judged


def of_nodes(
    node: Names, sku: Names, gpu: Names, label: Names, run: str | None, since: Moment
) -> Scope:
    return Scope(choices_of(node, sku, gpu, label), run, parse_since(since), whole_nodes=True)


def choices_of(node: Names, sku: Names, gpu: Names, label: Names) -> Choices:
    return Choices(as_names(node), skus=as_names(sku), gpus=as_names(gpu), labels=as_names(label))


@contextlib.contextmanager
def open_database(
    location: Location | None, max_age: str | float = DEFAULT_MAX_AGE, peer_by: Names = None
) -> Iterator[Database]:
    names = as_names(peer_by)
    with Database(open_store(location), parse_duration(max_age, "max-age"), names) as database:
        for damage in database.damaged:
            warnings.warn(str(damage), DamageWarning, stacklevel=4)
        yield database
