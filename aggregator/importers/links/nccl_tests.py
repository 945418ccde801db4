"""Reads the tables of nccl-tests and rccl-tests. Each gives one result for each of its ranks."""

import math
import re
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from fleetbench.aggregator.importers.base import Options
from fleetbench.aggregator.importers.links.printouts import Card, Part, Printout, address_in, parts
from fleetbench.plumbing.errors import InputError
from fleetbench.plumbing.text import format_bytes
from fleetbench.schemas.result import LinkKind, ReasonCode, Status

SOURCE = "nccl-tests"
# By the program's name. The macro `is_link` lists the same operations.
COLLECTIVES = {
    **{"all_reduce": "all-reduce", "alltoall": "all-to-all", "all_gather": "all-gather"},
    **{"reduce_scatter": "reduce-scatter", "sendrecv": "send-receive"},
    **{name: name for name in ("broadcast", "reduce", "gather", "scatter", "hypercube")},
}
_HEADINGS = tuple(
    map(re.compile, ("Collective test starting", r"nThread +[0-9]+ +nGpus", r"Using devices\s*$"))
)
_SIZES = re.compile(
    r"minBytes +([0-9]{1,15}) +maxBytes +([0-9]{1,15}) +step: *([0-9]{1,15})\((factor|bytes)\)"
)
_RANK = re.compile(
    r"Rank +[0-9]+(?: +Group +([0-9]+))?(?: +Pid +[0-9]+)? +on +(\S+) +device +([0-9]{1,4})"
    r" +\[([^]\n]*)\] *(.*)"
)
_ROW = re.compile(
    r"(?<![\w.])([0-9]{1,15}) +[0-9]+ +(?:u?int[0-9]*|char|half|b?float\w*|double|[bf]\w?8\w*)"
    r" +(?:([a-z]+) +)?(.*)"
)
# NCCL's own messages may begin in the middle of a row, which then goes on in the next line.
_MESSAGE = re.compile(r"([A-Za-z][\w.-]{0,80}):[0-9]+:[0-9]+ \[[0-9]+\] NCCL INFO (.*)\n?")
_FAILURE = re.compile(r"Test (?:NCCL|CUDA|HIP) failure.*|Segmentation fault.*|exited on signal.*")
_FOOTER = re.compile(r"Out of bounds values *: *([0-9]+)")
_NETWORKS = {"socket": LinkKind.SOCKET, "libfabric": LinkKind.EFA, "aws": LinkKind.EFA}


class _Row(NamedTuple):
    size: int
    reduction: str | None
    root: float | None
    figures: dict[str, list[float | None]]
    """By heading: the figure out of place, then in place. `N/A` is None."""

    def first(self, heading: str) -> float | None:
        return next(iter(self.figures.get(heading, ())), None)


def matches(text: str) -> bool:
    has_settings = "minBytes" in text and _SIZES.search(text)
    return bool(has_settings or ("busbw" in text and re.search(r"algbw\s+busbw", text)))


def read(text: str, path: str, options: Options) -> Iterator[Printout]:
    tables = list(parts(text.expandtabs(), *_HEADINGS))
    if not tables:
        raise InputError(f"{path}: its table of nccl-tests lacks the list under `# Using devices`")
    return (_table(part, path, options) for part in tables)


def _table(part: Part, path: str, options: Options) -> Printout:
    text = _MESSAGE.sub("", part.text)
    ranks = _RANK.findall(text)
    cards, rows = _cards(ranks, options), list(_rows(text))
    groups = len({group for group, *_ in ranks})
    op = _collective(text, rows, len(cards) // max(1, groups))
    size, rate, outcome = _outcome(text, rows)
    if why := _why_unusable(cards, op, rate, outcome):
        if outcome["status"] is Status.WRONG:  # leaving it out would clear its GPUs
            raise InputError(f"{path}, line {part.line}: this test had wrong values, but {why}")
        return Printout(notes=[f"left out the test at line {part.line}, as {why}"])
    nodes = list(dict.fromkeys(card.node for card in cards))
    routes = _routes(part.text, cards, len(nodes))
    version = re.search(r"[NR]CCL version :? ?([0-9.]*[0-9])", part.text)
    shared = outcome | {
        "source": SOURCE,
        "impl": SOURCE if groups == 1 else f"{SOURCE}-split{groups}",
        "op": op,
        "case_id": "-".join(
            filter(None, (op, _size_name(size) if size else None, f"gpus{len(cards)}"))
        ),
        "link_bytes": size,
        "link_round": 1,
        "library_version": version and version[1],
    }
    ids = [card.id for card in cards]
    measurements = [
        card.measurement(
            part.line,
            rate,
            gpu_index=card.number,
            partner_ids=ids[:at] + ids[at + 1 :],
            partner_node=nodes[card.node == nodes[0]] if len(nodes) == 2 else None,
            **routes[card.node] | shared,
        )
        for at, card in enumerate(cards)
    ]
    notes = ["its node is `localhost`; --node gives it a name"] * ("localhost" in nodes)
    if re.search(r"validation: *0", text):
        notes.append("nccl-tests ran with validation off, so it checked no values")
    return Printout(measurements, notes)


def _why_unusable(
    cards: Sequence[Card], op: str | None, rate: float | None, outcome: dict[str, Any]
) -> str | None:
    if len(cards) < 2:
        return "it has only one GPU" if cards else "it lists no GPUs"
    if op is None:
        return "its collective is unknown"
    return "its messages are too small for a rate" * (outcome["status"] is Status.OK and not rate)


def _cards(ranks: Sequence[tuple[str, ...]], options: Options) -> list[Card]:
    nodes: defaultdict[str, list[Card]] = defaultdict(list)
    for _, host, index, slot, name in ranks:
        node = options.node or host if host == "localhost" else host
        # Older versions print only the bus, which in a virtual machine is the same for all.
        bus = re.fullmatch(r"0x(?!00)([0-9a-f]{2})", slot)
        address = address_in(f"0000:{bus[1]}:00" if bus else slot)
        sku = options.catalogue.identify(name.strip() or options.sku or "")
        nodes[node].append(Card(node, int(index), address, sku))
    return [card for cards in nodes.values() for card in _told_apart(cards)]


def _told_apart(cards: list[Card]) -> list[Card]:
    """A scheduler may show each rank only its own GPU, so that all have index 0."""
    if all(card.address for card in cards) and len({card.address for card in cards}) == len(cards):
        return cards
    has_indices = len({card.number for card in cards}) == len(cards)
    return [
        card._replace(address=None, number=card.number if has_indices else at)
        for at, card in enumerate(cards)
    ]


def _rows(text: str) -> Iterator[_Row]:
    """The columns differ between versions, so each figure goes by its heading."""
    header = re.search(r"( root)? +((?:cpu)?time +algbw +busbw.*)", text)
    if not header:
        return
    headings = header[2].split()
    for size, reduction, rest in _ROW.findall(text, header.end()):
        cells = list(map(_figure, rest.split()))
        root = cells.pop(0) if header[1] and cells else None
        figures = defaultdict(list)
        for heading, cell in zip(headings, cells, strict=False):
            figures[heading].append(cell)
        if len(cells) < 4:  # cut off, perhaps in the middle of its rate
            figures.pop("busbw", None)
        yield _Row(int(size), reduction if reduction != "none" else None, root, figures)


def _figure(cell: str) -> float | None:
    try:
        figure = float(cell.rstrip("*"))  # rccl-tests marks an error that is out of bounds
    except ValueError:
        return None
    return figure if math.isfinite(figure) else None


def _outcome(text: str, rows: Sequence[_Row]) -> tuple[int | None, float | None, dict[str, Any]]:
    """The size, the rate and the status. Only the largest size shows what a path can carry."""
    due, footer = _last_size(text), _FOOTER.search(text)
    rates = [(row.size, rate) for row in rows if (rate := row.first("busbw")) is not None]
    reached = max((size for size, _ in rates), default=0)
    is_whole = due is not None and reached >= 0.99 * due  # it is rounded to a share for each rank
    wrong = [row.size for row in rows if any(row.figures.get("#wrong", ()))]
    if wrong or (footer and int(footer[1])):
        where = f", first at {format_bytes(wrong[0])}" if wrong else ""
        return due, None, {"status": Status.WRONG, "reason": f"values out of bounds{where}"}
    if not footer and (failure := _FAILURE.search(text)):
        outcome = {"reason": failure[0].strip(), "reason_code": ReasonCode.LINK_ERROR}
        return due, None, outcome | {"status": Status.ERROR}
    if not (footer or is_whole or (due is None and rates)):
        where = f"after {format_bytes(reached)}" if rates else "before its first size"
        return due, None, {"status": Status.TIMEOUT, "reason": f"the log ends {where}"}
    largest = [rate for size, rate in rates if size == reached]
    rate = statistics.median_low(largest) if largest else None
    return due if is_whole else reached, rate, {"status": Status.OK}


def _last_size(text: str) -> int | None:
    if not (settings := _SIZES.search(text)):
        return None
    size, most, step = map(int, settings.groups()[:3])
    if reduced := re.search(r"Reducing maxBytes to ([0-9]{1,15})", text):
        most = int(reduced[1])
    if settings[4] == "bytes":
        return most - (most - size) % max(1, step)
    while 0 < size * step <= most and step > 1:
        size *= step
    return size


def _collective(text: str, rows: Sequence[_Row], ranks: int) -> str | None:
    """Older versions do not name it, but each has its own columns and ratio of bus bandwidth."""
    if named := re.search(
        r"test (?:starting|concluded): *(?:\S*/)?(\w+?)(?:_perf\w*)?\s", text + " "
    ):
        return COLLECTIVES.get(named[1])
    if not (timed := [row for row in rows if row.first("algbw") and row.first("busbw")]):
        files = re.findall(r"failure (?:\S*/)?(\w+)\.cu", text)
        return next(filter(None, map(COLLECTIVES.get, files)), None)
    row = max(timed, key=lambda each: each.first("algbw") or 0)
    ratio = (row.first("busbw") or 0) / (row.first("algbw") or 1)
    checks = row.figures.get("#wrong") or row.figures.get("error", [])
    has_no_in_place = len(checks) == 2 and checks[0] is not None and checks[1] is None
    is_shared_out = abs(ratio - (ranks - 1) / ranks) < abs(ratio - 1)
    if row.root is not None and row.root >= 0:
        return None if is_shared_out else "reduce" if row.reduction else "broadcast"
    if not is_shared_out:
        return "send-receive" if has_no_in_place or (ranks > 2 and ratio < 1.1) else "all-reduce"
    if row.reduction:
        return "reduce-scatter"
    return "all-to-all" if has_no_in_place else "all-gather"


def _routes(text: str, cards: Sequence[Card], nodes: int) -> dict[str, dict[str, Any]]:
    """By node. NCCL names its transports only under NCCL_DEBUG=INFO."""
    said: defaultdict[str, list[str]] = defaultdict(list)
    for host, message in _MESSAGE.findall(text):
        said[host].append(message)
    routes: dict[str, dict[str, Any]] = {}
    for card in {card.node: card for card in cards}.values():
        messages = "\n".join(said[card.node])
        if nodes == 1:
            kind = LinkKind.HOST if "via SHM" in messages else card.board_links
            routes[card.node] = {"link_kind": kind}
        elif network := re.search(r"Using network (\w+)", messages):
            paths = re.findall(r"via NET/.*", messages)
            routes[card.node] = {
                "link_kind": _NETWORKS.get(network[1].lower(), LinkKind.NETWORK),
                "transport": f"NET/{network[1]}",
                "gpu_direct": any("GDRDMA" in path for path in paths) if paths else None,
            }
        else:
            routes[card.node] = {}
    return routes


def _size_name(size: int) -> str:
    units = ((2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB"), (1, "B"))
    return next(f"{size // unit}{name}" for unit, name in units if size % unit == 0)
