"""`report acceptance`."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from pathlib import Path

from fleetbench.aggregator.reports.acceptance import GPU_COLUMNS, Acceptance, Row, acceptance_report
from fleetbench.aggregator.scope import Scope
from fleetbench.aggregator.store.files import open_store
from fleetbench.aggregator.store.writer import read_settings
from fleetbench.api.reports import choices_of, open_database
from fleetbench.jobs.expected_inventory import Expectation, line_of, read_expectation
from fleetbench.plumbing.errors import RunError
from fleetbench.plumbing.names import Location, Names
from fleetbench.schemas.skus import Catalogue, load_catalogue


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
    had_expect_file = functools.cache(functools.partial(_had_expect_file, store))

    def wanted_of(row: Row) -> Mapping[str, str]:
        line = expectation.get((row["node"] or "").casefold())
        has_labels = expect is None and had_expect_file(row["run_id"])
        labels = line.labels if line else (has_labels and row["labels"]) or {}
        return line_of(labels, row["sku"], catalogue)

    with open_database(store, peer_by=peer_by) as database:
        sheet = acceptance_report(database, Scope(choices, run), wanted_of)
    if not choices.flags:
        sheet.gpus.extend(list(_lacking(sheet, expectation, catalogue)))
    return sheet


def _had_expect_file(store: Location | None, run_id: str) -> bool:
    """Its columns are then among the labels. Otherwise a label `driver` is Ray's, and no demand."""
    with contextlib.suppress(RunError):  # an import has no settings
        return bool(read_settings(open_store(store), run_id).get("arguments", {}).get("expect"))
    return False


def _lacking(sheet: Acceptance, expectation: Expectation, catalogue: Catalogue) -> Iterator[Row]:
    for name, expected in expectation.items():
        unclaimed = [row["sku"] for row in sheet.gpus if (row["node"] or "").casefold() == name]
        for cards in sorted(expected.cards, key=lambda cards: -len(cards.sku or "")):
            fitting = [sku for sku in unclaimed if cards.is_named([sku], catalogue)][: cards.count]
            for sku in fitting:
                unclaimed.remove(sku)
            reason = f"expected {cards}, and the run has {len(fitting)}"
            own = {"verdict": "fail", "node": expected.node, "sku": cards.sku, "reason": reason}
            yield from (dict.fromkeys(GPU_COLUMNS) | own for _ in range(cards.count - len(fitting)))
