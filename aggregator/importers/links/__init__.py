"""The importer for what nccl-tests and nvbandwidth print. A health check's log may hold both."""

import hashlib
import unicodedata

from fleetbench.aggregator.importers.base import Contents, Measurement, Options, require
from fleetbench.aggregator.importers.links import nccl_tests, nvbandwidth
from fleetbench.aggregator.importers.links.printouts import Printout
from fleetbench.plumbing.errors import InputError
from fleetbench.plumbing.text import without_colours

_TOOLS = (nccl_tests, nvbandwidth)


def matches(text: str) -> bool:
    return any(tool.matches(text) for tool in _TOOLS)


def read(text: str, path: str, options: Options) -> Contents:
    require(options, path, "the log gives no time", "measured_at")
    # A log that was copied from a web page or a chat has spaces that do not break.
    text = unicodedata.normalize("NFKC", without_colours(text))
    printouts = [p for tool in _TOOLS if tool.matches(text) for p in tool.read(text, path, options)]
    notes = list(dict.fromkeys(note for each in printouts for note in each.notes))
    measurements = [row for each in printouts for row in _as_run(each, options)]
    if not measurements:
        why = f"; it {notes[0]}" if notes else ""
        raise InputError(f"{path} holds no result that fleetbench can use{why}")
    return Contents(measurements, notes)


def _as_run(printout: Printout, options: Options) -> list[Measurement]:
    """Many logs of one time may hold the same GPU and case, so each printout is a run of its own.

    Its id comes from its results, so that another copy of the log adds nothing.
    """
    results = [
        (each.rates, *map(each.columns.get, ("case_id", "impl", "status")))
        for each in printout.measurements
    ]
    digest = hashlib.sha256(repr(results).casefold().encode()).hexdigest()[:10]
    start = f"{options.measured_at:%Y%m%d-%H%M%S}"
    return [
        each._replace(
            columns={**each.columns, "run_id": f"{start}-{each.columns['source']}-{digest}"}
        )
        for each in printout.measurements
    ]
