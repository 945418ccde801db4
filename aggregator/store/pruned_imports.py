"""Remembers what a pruned import held, so that importing its files again adds nothing."""

import contextlib
from collections.abc import Iterator

import pyarrow as pa

from fleetbench.aggregator.store import parquet
from fleetbench.aggregator.store.errors import ExistsError
from fleetbench.aggregator.store.files import Store, run_id_of
from fleetbench.aggregator.store.snapshot import Damage
from fleetbench.schemas.arrow import KEY, SCHEMA
from fleetbench.schemas.result import RATE_COLUMNS

IMPORT_MARK = "-import-"
"""In the name of an import's file of results."""
_FOLDER = "imported"
_KEPT = ("schema_version", *KEY, "measured_at", "status", *RATE_COLUMNS)
# Rates are compared to 0.5%, so half of their bytes are enough.
_SCHEMA = pa.schema(
    SCHEMA.field(name).with_type(pa.float32()) if name in RATE_COLUMNS else SCHEMA.field(name)
    for name in _KEPT
)


def remember(store: Store, name: str) -> None:
    """Call it before a file of results gets a smaller successor. Only the first call writes."""
    if IMPORT_MARK in run_id_of(name):
        rows = parquet.decode(store.read(name), _SCHEMA)
        with contextlib.suppress(ExistsError):
            store.create(f"{_FOLDER}/{run_id_of(name)}.parquet", parquet.encode(rows))


def recall(store: Store) -> Iterator[pa.Table | Damage]:
    """The rows of each pruned import. One whose file of results was deleted has been undone."""
    standing = set(map(run_id_of, store.list_results()))
    for name in store.list_parquet(_FOLDER):
        if run_id_of(name) in standing:
            try:
                yield parquet.decode(store.read(name), _SCHEMA)
            except (parquet.DamagedError, parquet.NewerFormatError, OSError) as error:
                yield Damage(store.path(name), str(error))
