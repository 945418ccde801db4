"""`report acceptance`."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from fleetbench.aggregator.reports.acceptance import Acceptance, Row, acceptance_report
from fleetbench.aggregator.scope import Scope
from fleetbench.aggregator.store.files import open_store
from fleetbench.api.reports import choices_of, open_database
from fleetbench.jobs import settings
from fleetbench.jobs.expected_inventory import line_of, read_expectation
from fleetbench.jobs.order import hold_against, summary_of
from fleetbench.plumbing.names import Location, Names
from fleetbench.schemas.skus import load_catalogue


def acceptance(
    run: str,
    store: Location | None = None,
    *,
    expect: Location | None = None,
    node: Names = None,
    sku: Names = None,
    gpu: Names = None,
    label: Names = None,
    peer_by: Names = None,
) -> Acceptance:
    """The sheet for a delivery. Without `expect`, the file that the run was given counts."""
    catalogue = load_catalogue(None)
    expectation = {} if expect is None else read_expectation(Path(expect).expanduser(), catalogue)
    choices = choices_of(node, sku, gpu, label)
    settings_of = settings.reader(open_store(store))
    order_of = functools.cache(lambda run_id: settings.order(settings_of(run_id)))

    def stored_line(row: Row) -> Mapping[str, str]:
        """The file's columns are among the labels, beside Ray's and those of earlier files."""
        stored, labels = settings_of(row["run_id"]), row["labels"] or {}
        if (keys := settings.file_labels(stored, row["node"])) is None:
            return labels if _expect_file(stored) else {}
        is_listed = row["node"].casefold() in order_of(row["run_id"])
        return {key: labels[key] for key in keys if is_listed and key in labels}

    def wanted_of(row: Row) -> Mapping[str, str]:
        if expect is None:
            return line_of(stored_line(row), row["sku"], catalogue)
        line = expectation.get((row["node"] or "").casefold())
        return line_of(line.labels if line else {}, row["sku"], catalogue)

    with open_database(store, peer_by=peer_by) as database:
        sheet = acceptance_report(database, Scope(choices, run), wanted_of)
    files, order = [str(expect)], expectation
    if expect is None:
        stored = list(map(settings_of, sheet.run_ids))
        files = list(filter(None, map(_expect_file, stored)))
        order = {name: own for each in stored for name, own in settings.order(each).items()}
    # A run that had the file has rows of its own for the GPUs that were not there.
    hold_against(sheet, order, catalogue, adds_lacking=expect is not None and not choices.flags)
    return replace(sheet, order=summary_of(files, order) if files else None)


def _expect_file(stored: settings.Settings) -> str | None:
    name: str | None = stored.get("arguments", {}).get("expect")
    return name
