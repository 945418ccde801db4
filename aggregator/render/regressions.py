"""Regressions and nodes for people: one line for each device or node, worst first."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from fleetbench.aggregator.render import findings
from fleetbench.aggregator.render.findings import damage, notes, short_id
from fleetbench.aggregator.render.formats import Row
from fleetbench.aggregator.render.text import Line, Tone, table_lines, wrap
from fleetbench.aggregator.reports.findings import FAIL, Judgement
from fleetbench.plumbing.text import abridge, plural

_MOST_OTHERS = 20
_TONES = {"fail": Tone.BAD, "incomplete": Tone.PLAIN, "pass": Tone.GOOD}


def report(judged: Judgement) -> Iterator[Line]:
    yield from _table(judged.rows)
    yield from conclusion(judged)


def conclusion(judged: Judgement) -> Iterator[Line]:
    """With the failures that are no regression, since they decide the exit code too."""
    failing = (row for row in judged.findings if row["severity"] == FAIL)
    others = [row for row in failing if row["kind"] != "corruption" and row["change_pct"] is None]
    yield from findings.summary(others, _MOST_OTHERS)
    yield from findings.conclusion(judged, "No regressions")


def _table(rows: Sequence[Row]) -> Iterator[Line]:
    fleets, devices = _split(rows)
    if devices:
        cells = [_device_cells(found) for found in devices]
        left_out = {
            "sku": len({row["sku"] for row in rows}) == 1,
            "age": all(row["age_days"] < 1 for row in rows),
        }
        cells = [{name: row[name] for name in row if not left_out.get(name)} for row in cells]
        yield from table_lines(cells, ("change", "cases", "age"), [Tone.BAD] * len(cells))
        yield Line()
    for found in fleets:
        yield from _fleet(found)


def nodes(judged: Judgement) -> Iterator[Line]:
    if judged.rows:
        cells = [
            {
                "node": row["node"] or "-",
                "verdict": row["verdict"],
                "GPUs passing": f"{_passing(row)}/{row['devices']}",
                "device": short_id(row["device_id"] or ""),
                "reason": row["reason"] or "",
            }
            for row in judged.rows
        ]
        yield from table_lines(
            cells, ["GPUs passing"], (_TONES[row["verdict"]] for row in judged.rows)
        )
        yield Line()
    yield from node_conclusion(judged)


def _passing(node: Row) -> int:
    return int(node["devices"] - node["failing"] - node["incomplete"])


def node_conclusion(judged: Judgement) -> Iterator[Line]:
    yield from damage(judged.damaged)
    yield from notes(judged.notes)
    if judged.freshness.devices:
        yield from notes([judged.freshness.sentence()])
    counts = Counter(row["verdict"] for row in judged.rows)
    tally = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in reversed(_TONES))
    yield Line(
        f"{plural(len(judged.rows), 'node')}: {tally}.", Tone.GOOD if judged.ok else Tone.BAD
    )


def _split(rows: Sequence[Row]) -> tuple[list[list[Row]], list[list[Row]]]:
    """The rows of each move and of each device, in the order of their worst."""
    fleets: defaultdict[object, list[Row]] = defaultdict(list)
    devices: defaultdict[str, list[Row]] = defaultdict(list)
    for row in rows:
        if row["kind"] == "fleet":
            fleets[row["sku"], row["cause_code"]].append(row)
        else:
            devices[row["device_id"]].append(row)
    return list(fleets.values()), list(devices.values())


def _device_cells(found: Sequence[Row]) -> dict[str, str]:
    worst = findings.most_telling(found)
    explained = (row for row in (worst, *found) if row["cause_code"] != "unexplained")
    return {
        "node": worst["node"] or "-",
        "device": short_id(worst["device_id"]),
        "sku": worst["sku"] or "-",
        "finding": "+".join(sorted({row["kind"] for row in found})),
        "change": "" if worst["change_pct"] is None else f"{found[0]['change_pct']:+.1f}%",
        "cases": str(len({(row["case_id"], row["impl"]) for row in found})),
        "since": f"{worst['since']:%Y-%m-%d}",
        "age": f"{worst['age_days']:.0f}d",
        "cause": next(explained, worst)["cause"].partition("; ")[0],
    }


def _fleet(found: Sequence[Row]) -> Iterator[Line]:
    worst = found[0]
    names = sorted({node for row in found for node in row["nodes"] or ()})
    what = worst["case_id"] if len(found) == 1 else plural(len(found), "case")
    heading = (
        f"fleet: {plural(max(row['devices'] for row in found), 'device')} of {worst['sku']}, "
        f"{worst['change_pct']:+.1f}% in {what}, "
        f"since {min(row['since'] for row in found):%Y-%m-%d}"
    )
    yield from wrap(heading, Tone.BAD, hang=4)
    yield from wrap(worst["cause"], indent=2, hang=2)
    if names:
        yield from wrap(f"on {abridge(names, 10)}", Tone.QUIET, indent=2, hang=2)
    yield Line()
