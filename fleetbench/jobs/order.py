"""Holds the GPUs of an acceptance sheet against the SKUs and counts that were ordered."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePath

from fleetbench.aggregator.reports.acceptance import (
    GPU_COLUMNS,
    PASS,
    Acceptance,
    Order,
    Row,
    object_to,
)
from fleetbench.aggregator.reports.findings import FAIL
from fleetbench.jobs.expected_inventory import Cards, Expectation, Expected
from fleetbench.schemas.skus import Catalogue


def summary_of(files: Iterable[str], order: Expectation) -> Order:
    gpus: Counter[str | None] = Counter()
    for cards in (cards for expected in order.values() for cards in expected.cards):
        gpus[cards.sku] += cards.count
    names = dict.fromkeys(PurePath(file).name for file in files)
    return Order(", ".join(names), +gpus, len(order))


def hold_against(
    sheet: Acceptance, order: Expectation, catalogue: Catalogue, adds_lacking: bool
) -> None:
    """A card of another SKU fails, and takes the place of the card that was ordered.

    So the placeholder that a run stored for that one leaves the sheet.
    """
    answered = {row["device_id"] for row in sheet.rates if row["status"] != "lost"}
    by_node: defaultdict[str, list[Row]] = defaultdict(list)
    for gpu in sheet.gpus:
        by_node[(gpu["node"] or "").casefold()].append(gpu)
    replaced = set()
    for name in dict.fromkeys([*order, *by_node]) if order else ():
        expected = order.get(name, Expected(name))
        known = [gpu for gpu in by_node[name] if gpu["sku"]]
        unknown = [gpu for gpu in by_node[name] if not gpu["sku"]]
        others, unfilled = _match(known, expected, catalogue)
        placeholders = (gpu["device_id"] for gpu in unknown if gpu["device_id"] not in answered)
        for gpu, (cards, _) in zip(others, unfilled, strict=False):
            object_to(gpu, FAIL, f"SKU {gpu['sku']}, and not {cards.sku}")
            replaced.add(next(placeholders, None))
        for gpu in others[len(unfilled) :]:
            object_to(gpu, PASS, "not in the order")
        # A card that cannot say what it is may be any.
        may_fill = sum(gpu["device_id"] not in replaced for gpu in unknown)
        if adds_lacking:
            sheet.gpus.extend(_lacking(expected, unfilled[len(others) + may_fill :]))
    replaced.discard(None)
    for rows in (sheet.gpus, sheet.rates):
        rows[:] = [row for row in rows if row["device_id"] not in replaced]


def _match(
    gpus: Sequence[Row], expected: Expected, catalogue: Catalogue
) -> tuple[list[Row], list[tuple[Cards, int]]]:
    """The GPUs that fit no line; and for each GPU that a line lacks, it and how many it has."""
    others, unfilled = list(gpus), []
    for cards in sorted(expected.cards, key=lambda cards: -len(cards.sku or "")):
        fitting = [gpu for gpu in others if cards.is_named([gpu["sku"]], catalogue)][: cards.count]
        others = [gpu for gpu in others if gpu not in fitting]
        unfilled += [(cards, len(fitting))] * (cards.count - len(fitting))
    return others, unfilled


def _lacking(expected: Expected, unfilled: Iterable[tuple[Cards, int]]) -> Iterator[Row]:
    for cards, found in unfilled:
        gpu = dict.fromkeys(GPU_COLUMNS) | {"node": expected.node, "sku": cards.sku}
        object_to(gpu, FAIL, f"expected {cards}, and the run has {found}")
        yield gpu
