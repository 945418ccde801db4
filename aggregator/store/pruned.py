"""What a pruned file says of itself, so that no verdict is given on a part of a run."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fleetbench.aggregator.store.files import Store, is_pruned

_ONLY_REPEATS = "pruned_repeats"


class Span(NamedTuple):
    """A time in which runs have lost results."""

    first: datetime
    """The start of the first run that lost any."""
    cut_off: datetime


def marked(rows: pa.Table, span: Span | None) -> pa.Table:
    """With no span, only readings of health that repeat were lost, which no other run needs."""
    if span is None:
        return rows.replace_schema_metadata({_ONLY_REPEATS: "true"})
    metadata = {f"pruned_{name}": time.isoformat() for name, time in span._asdict().items()}
    return rows.replace_schema_metadata(metadata)


def pruned_span(store: Store, names: Iterable[str], *more: Span) -> Span | None:
    """The time that covers the pruned ones of these files, and any further spans."""
    own = (_span_of(store.local_path(name)) for name in names if is_pruned(name))
    if not (spans := [*more, *filter(None, own)]):
        return None
    return Span(min(span.first for span in spans), max(span.cut_off for span in spans))


def _span_of(path: str) -> Span | None:
    metadata = pq.read_metadata(path).metadata
    if _ONLY_REPEATS.encode() in metadata:
        return None
    if all(times := [metadata.get(f"pruned_{name}".encode()) for name in Span._fields]):
        return Span(*(datetime.fromisoformat(time.decode()) for time in times))
    # Release 0.1.0 left no mark, so all of the file's runs count. A run begins before its results.
    column = pq.read_table(path, columns=["measured_at"], partitioning=None)["measured_at"]
    ends = pc.min_max(column).as_py()
    return Span(ends["min"] - timedelta(days=1), ends["max"] + timedelta(seconds=1))
