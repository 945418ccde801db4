"""How the rate moved during a burn, for people."""

import statistics
from collections.abc import Iterator, Sequence

from fleetbench.aggregator.render.coverage import case_name, format_rate
from fleetbench.aggregator.render.text import Line, Tone, wrap
from fleetbench.aggregator.reports.coverage import Report
from fleetbench.plumbing.text import plural

_PARTS = 10
_MOST_DEVICES = 8


def burns(report: Report) -> Iterator[Line]:
    """The devices that slowed the most come first."""
    if not report.burns:
        return
    traces = [(parts_of(row["rate_trace"]), row) for row in report.burns]
    traces.sort(key=lambda pair: pair[0][-1] / pair[0][0])
    yield Line("Rate over the burn, from start to end", Tone.HEADING)
    for rates, row in traces[:_MOST_DEVICES]:
        device = row["device_id"].removeprefix(f"{row['node']}/")
        name = f"{row['node']}  {device}  {case_name(row['case_id'], row['impl'])}"
        yield from wrap(name, indent=2, hang=2)
        yield Line(" " * 6 + "  ".join(map(format_rate, rates)))
        notes = [f"{100 * (rates[-1] / rates[0] - 1):+.1f}% over {row['window_s']:,.0f} s"]
        if row["temperature_c"] is not None:
            notes.append(f"up to {row['temperature_c']:.0f} C")
        if row["throttle_reasons"]:
            notes.append(f"throttled by {', '.join(row['throttle_reasons'])}")
        yield from wrap("; ".join(notes), Tone.QUIET, indent=6)
    if rest := len(traces[_MOST_DEVICES:]):
        yield Line(f"  and {plural(rest, 'more burn')}, in the column rate_trace", Tone.QUIET)
    yield Line()


def parts_of(trace: Sequence[float]) -> list[float]:
    """The means of up to ten nearly equal parts."""
    count = min(_PARTS, len(trace))
    edges = [len(trace) * part // count for part in range(count + 1)]
    return [statistics.fmean(trace[edges[part] : edges[part + 1]]) for part in range(count)]
