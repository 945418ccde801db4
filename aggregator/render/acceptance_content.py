"""What the sheet for a delivery says, as plain text that each of its formats lays out."""

import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from fleetbench.aggregator.render.coverage import case_name, format_rate
from fleetbench.aggregator.render.figures import with_ranges, wording
from fleetbench.aggregator.render.findings import short_id
from fleetbench.aggregator.render.formats import Row
from fleetbench.aggregator.reports.acceptance import PASS, Acceptance
from fleetbench.plumbing import hostlist
from fleetbench.plumbing.text import abridge, format_bytes, format_duration, format_minute, plural
from fleetbench.schemas import ops

Cells = dict[str, str]

WARNING = "warning"
NUMBERS = (
    *("verified", "lowest", "median", "limit", "peak °C", "ECC errors", "remapped", "Xids"),
    *("NVLinks", "link tests", "margin"),
)
_LEVELS = ("fail", "incomplete", WARNING)
# With more GPUs to name than this, those with the same trouble share a line of the first page.
_MOST_UNFOLDED = 10
_LONGEST_NAMES, _MOST_VALUES = 200, 4
_UNKNOWN = "-"
_LEGEND = (
    "ECC errors (corrected/uncorrected) and Xids are those during the tests, and remapped rows"
    " those in the card's life. The margin is that of its weakest rate over its limit."
)
_LINK_LEGEND = " Link tests are those that were right and up to speed; a partner can spoil one."


class Trouble(NamedTuple):
    level: str
    who: str
    why: str


class Section(NamedTuple):
    title: str
    sentences: Sequence[str]
    table: Sequence[Cells] = ()


def conclusion(sheet: Acceptance) -> str:
    damaged = f"; {plural(len(sheet.damaged), 'damaged file')}" if sheet.damaged else ""
    unchecked = f" Not checked: the order's {', '.join(sheet.unchecked)}." * bool(sheet.unchecked)
    part = f" Only {sheet.narrowed_by}." * bool(sheet.narrowed_by)
    summary = f"{verdict(sheet)}. {run_name(sheet)}, {tally(sheet.gpus)}{damaged}.{part}{unchecked}"
    return " ".join((summary, *sheet.notes))


def verdict(sheet: Acceptance) -> str:
    return "Accepted" if sheet.ok else "Not accepted"


def run_name(sheet: Acceptance) -> str:
    return f"{'Runs up to' if sheet.notes else 'Run'} {sheet.run_id}"


def tally(gpus: Sequence[Row]) -> str:
    counts = Counter(gpu["verdict"] for gpu in gpus)
    names = (PASS, "incomplete", "fail")
    parts = (f"{counts[name]:,} {name}" for name in names if counts[name])
    return f"{plural(len(gpus), 'GPU')}: {', '.join(parts)}"


def facts(sheet: Acceptance) -> Cells:
    """The run, the order, what came, and what was and was not tested."""
    times = " to ".join(dict.fromkeys(map(format_minute, sheet.measured or ())))
    delivered = [gpu for gpu in sheet.gpus if gpu["device_id"] and gpu["sku"]]
    required = (f"{name} {_either(values)}" for name, values in sheet.required.items())
    run, not_run = _tests(sheet)
    lines = {
        "Run": " ".join((f"{sheet.run_id}, {times}.", *sheet.notes)),
        "Narrowed by": sheet.narrowed_by and f"{sheet.narrowed_by}. No other GPU is judged here.",
        "Order": _order(sheet),
        "Required": "; ".join(required),
        "Not checked": f"the order's {', '.join(sheet.unchecked)}" * bool(sheet.unchecked),
        "In the run": _census(
            Counter(gpu["sku"] for gpu in delivered),
            len({gpu["node"] for gpu in delivered} - {None}),
        ),
        "Tests run": run,
        "Not run": not_run,
        "Damaged": "; ".join(map(str, sheet.damaged)),
    }
    return {name: text for name, text in lines.items() if text}


def _order(sheet: Acceptance) -> str:
    if not (order := sheet.order):
        return "None was given, so no count, SKU or specification was checked."
    return f"{order.name}: {_census(order.gpus, order.nodes)}" if order.gpus else order.name


def _census(gpus: Mapping[str | None, int], nodes: int) -> str:
    kinds = (f"{count:,} x {sku}" if sku else plural(count, "GPU") for sku, count in gpus.items())
    return (", ".join(kinds) or "none") + f" on {plural(nodes, 'node')}" * bool(nodes)


def _either(values: Sequence[str]) -> str:
    return " or ".join(values) if len(values) <= _MOST_VALUES else abridge(values, _MOST_VALUES)


def _tests(sheet: Acceptance) -> tuple[str, str]:
    """A test counts as run on a GPU that gave a result of it, right or wrong."""
    tried: defaultdict[str, list[Row]] = defaultdict(list)
    for row in sheet.rates:
        if row["status"] not in ("busy", "lost", "pending", "unsupported"):
            tried["burn" if row["burn_s"] else row["op"] or "imported"].append(row)
    known = [name for name, kind in ops.operations().items() if not kind.is_passive]
    names = dict.fromkeys(["burn", *known, *tried])
    run = (_test(name, tried[name], len(sheet.gpus)) for name in names if name in tried)
    return "; ".join(run) or "none", ", ".join(name for name in names if name not in tried)


def _test(name: str, rows: Sequence[Row], gpus: int) -> str:
    cases: defaultdict[str, set[object]] = defaultdict(set)
    for row in rows:
        cases[row["device_id"]].add((row["case_id"], row["impl"]))
    fewest, most = (pick(map(len, cases.values())) for pick in (min, max))
    burn_s = min(row["burn_s"] or 0 for row in rows)
    details = []
    if burn_s:
        details.append(f"at least {format_duration(burn_s)}")
    if most > 1 and not rows[0]["is_link"]:
        details.append(with_ranges([f"{fewest} cases", f"{most} cases"]))
    if len(cases) < gpus:
        details.append(f"on {len(cases):,} of {plural(gpus, 'GPU')}")
    return f"{name} ({', '.join(details)})" if details else name


def troubles(sheet: Acceptance) -> list[Trouble]:
    """Every failure and warning, the gravest first."""
    found = [
        (level, why, gpu)
        for gpu in sheet.gpus
        for level, why in ((gpu["verdict"], gpu["reason"]), (WARNING, gpu["warnings"]))
        if why
    ]
    found.sort(key=lambda each: _LEVELS.index(each[0]))
    is_folded = _is_folded(sheet)
    groups: defaultdict[tuple[str, object], list[tuple[str, Row]]] = defaultdict(list)
    for place, (level, why, gpu) in enumerate(found):
        # A GPU that is not there has nothing to tell it from the next.
        is_shared = is_folded or not (gpu["sku"] and gpu["device_id"])
        groups[level, wording(why) if is_shared else place].append((why, gpu))
    rates, sizes = _rates_by_gpu(sheet), Counter(gpu["node"] for gpu in sheet.gpus)
    lines = []
    for (level, _), members in groups.items():
        texts, gpus = zip(*members, strict=True)
        who = f"{len(gpus):,} GPUs, {_names(gpus, sizes)}" if gpus[1:] else _identity(gpus[0])
        weakest = [_weakest(rates[gpu["device_id"]]) for gpu in gpus] if level != WARNING else []
        lines.append(Trouble(level, who, with_ranges(texts) + _shortfall(weakest)))
    return lines


def _is_folded(sheet: Acceptance) -> bool:
    return sum(bool(gpu["reason"] or gpu["warnings"]) for gpu in sheet.gpus) > _MOST_UNFOLDED


def _name(gpu: Row) -> str:
    node = gpu["node"] or _UNKNOWN
    return node if gpu["gpu_index"] is None or not gpu["node"] else f"{node}/{gpu['gpu_index']}"


def _identity(gpu: Row) -> str:
    serial = gpu["serial"] and f"serial {gpu['serial']}"
    names = (gpu["node"] and _name(gpu), gpu["sku"], short_id(gpu["device_id"] or ""), serial)
    return " ".join(filter(None, names))


def _names(gpus: Iterable[Row], sizes: Counter[str]) -> str:
    """Such as `gpu[17-20]/[0,2]`. A node's name alone stands for all of its GPUs."""
    by_node: defaultdict[str, list[Row]] = defaultdict(list)
    for gpu in gpus:
        by_node[gpu["node"]].append(gpu)
    nodes: defaultdict[str, list[str]] = defaultdict(list)
    for node, own in by_node.items():
        indexes = [gpu["gpu_index"] for gpu in own]
        if not node:
            nodes[""] += (short_id(gpu["device_id"]) for gpu in own)
        elif len(own) == sizes[node] or None in indexes:
            nodes[""].append(node)
        else:
            nodes[f"/{hostlist.compress(map(str, indexes))[0]}"].append(node)
    text = ", ".join(item + end for end, own in nodes.items() for item in hostlist.compress(own))
    return f"on {text}" if len(text) <= _LONGEST_NAMES else "which the list below names"


def _rates_by_gpu(sheet: Acceptance) -> defaultdict[str, list[Row]]:
    rates: defaultdict[str, list[Row]] = defaultdict(list)
    for row in sheet.rates:
        rates[row["device_id"]].append(row)
    return rates


def _weakest(rates: Iterable[Row]) -> Row | None:
    """A slow link is left out, as it may be its partner's fault."""
    limited = (row for row in rates if row["rate"] and row["limit"] and not row["is_link"])
    return min(limited, key=lambda row: row["rate"] / row["limit"], default=None)


def _shortfall(weakest: Sequence[Row | None]) -> str:
    """How far these GPUs' weakest rates lie under their limits, if all of them do."""
    slow = [row for row in weakest if row and row["rate"] < row["limit"]]
    if not slow or len(slow) < len(weakest):
        return ""
    row, *others = slow
    if others:
        gaps = [f"; {1 - each['rate'] / each['limit']:.1%} under the limit" for each in slow]
        return with_ranges(gaps)
    return (
        f"; {format_rate(row['rate'])} {row['unit']} against a limit of {format_rate(row['limit'])}"
        f" in {case_name(row['case_id'], row['impl'])}"
    )


def sections(sheet: Acceptance) -> Iterator[Section]:
    """The evidence: each SKU with its rates, and then a line for each GPU."""
    by_sku: defaultdict[str, list[Row]] = defaultdict(list)
    for gpu in sheet.gpus:
        if gpu["device_id"] and gpu["sku"]:
            by_sku[gpu["sku"]].append(gpu)
    skus = {gpu["device_id"]: gpu["sku"] for gpu in sheet.gpus}
    for sku, gpus in by_sku.items():
        own = (row for row in sheet.rates if skus[row["device_id"]] == sku)
        yield Section(f"{sku}, {tally(gpus)}", [_specification(gpus)], _rate_table(own))
    yield from _lists(sheet)


def _lists(sheet: Acceptance) -> Iterator[Section]:
    rates, is_folded = _rates_by_gpu(sheet), _is_folded(sheet)
    gpus = sorted(sheet.gpus, key=lambda gpu: gpu["verdict"] != "fail")
    lines = [_gpu_line(gpu, rates[gpu["device_id"]]) for gpu in gpus]
    shown = [name for name in lines[0] if any(line[name] != _UNKNOWN for line in lines)]
    passing, others = [], []
    for gpu, line in zip(gpus, lines, strict=True):
        cells = {name: line[name] for name in shown}
        if gpu["verdict"] == PASS:
            passing.append(cells)
            continue
        if is_folded:  # a line that GPUs share gives only the range of their figures
            cells["reason"] = gpu["reason"] + _shortfall([_weakest(rates[gpu["device_id"]])])
        others.append({"verdict": gpu["verdict"]} | cells)
    unknown = ", ".join(name for name in lines[0] if name not in (*shown, "link tests", "margin"))
    legend = [_LEGEND + _LINK_LEGEND * ("link tests" in shown)]
    legend += [f"Not reported by any GPU: {unknown}."] * bool(unknown)
    if others:
        yield Section("GPUs that do not pass", legend, others)
    if passing:
        yield Section("GPUs that pass", [] if others else legend, passing)


def _specification(gpus: Sequence[Row]) -> str:
    def found(column: str, show: Callable[[Any], str] = str) -> str:
        counts = Counter("unknown" if gpu[column] is None else show(gpu[column]) for gpu in gpus)
        if len(counts) == 1:
            return next(iter(counts))
        return _either([f"{value} ({count:,})" for value, count in counts.most_common()])

    return (
        f"VBIOS {found('vbios')}; driver {found('driver_version')}; "
        f"power limit {found('power_limit_w', '{:.0f} W'.format)}; "
        f"ECC {found('ecc_enabled', lambda is_on: 'on' if is_on else 'off')}; "
        f"memory {found('memory_bytes', format_bytes)}."
    )


def _rate_table(rates: Iterable[Row]) -> list[Cells]:
    """A link test has a case for each of its steps, which share a line."""
    cases: defaultdict[str, list[Row]] = defaultdict(list)
    for row in rates:
        if row["status"] != "unsupported":
            name = re.sub(r"-(shift|round)[0-9]+", "", row["case_id"])
            cases[case_name(name, row["impl"])].append(row)
    return [{"case": name} | _rate_line(rows) for name, rows in cases.items()]


def _rate_line(rows: Sequence[Row]) -> Cells:
    rates = sorted(row["rate"] for row in rows if row["rate"])
    limits = sorted(row["limit"] for row in rows if row["limit"])
    sources = Counter(row["limit_from"] for row in rows if row["limit"])
    return {
        "verified": f"{sum(row['status'] == 'ok' for row in rows):,}/{len(rows):,}",
        "lowest": format_rate(rates[0] if rates else None),
        "median": format_rate(statistics.median(rates) if rates else None),
        "limit": " to ".join(dict.fromkeys(map(format_rate, limits[:1] + limits[-1:]))) or _UNKNOWN,
        "unit": (rates and rows[0]["unit"]) or "",
        "limit from": ", ".join(source for source, _ in sources.most_common()),
    }


def _gpu_line(gpu: Row, rates: Sequence[Row]) -> Cells:
    def whole(column: str) -> str:
        return _UNKNOWN if gpu[column] is None else f"{gpu[column]:,.0f}"

    errors = f"{whole('ecc_corrected')}/{whole('ecc_uncorrected')}"
    links = [row for row in rates if row["is_link"] and row["status"] != "unsupported"]
    good_links = sum(bool(row["rate"]) and row["rate"] >= (row["limit"] or 0) for row in links)
    weakest = _weakest(rates)
    cells = {
        "GPU": _name(gpu),
        "id": short_id(gpu["device_id"] or ""),
        "SKU": gpu["sku"],
        "serial": gpu["serial"],
        "peak °C": whole("peak_temperature_c"),
        "ECC errors": errors != f"{_UNKNOWN}/{_UNKNOWN}" and errors,
        "remapped": whole("remapped_rows"),
        "Xids": whole("xids"),
        "PCIe": gpu["pcie_width"] and f"{gpu['pcie_gen'] or '?'} x{gpu['pcie_width']}",
        "NVLinks": whole("nvlinks"),
        "link tests": links and f"{good_links}/{len(links)}",
        "margin": weakest and f"{weakest['rate'] / weakest['limit'] - 1:+.1%}",
    }
    return {name: cell or _UNKNOWN for name, cell in cells.items()}
