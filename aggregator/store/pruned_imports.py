"""Remembers what a pruned import held, so that importing its files again adds nothing."""

import contextlib
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from fleetbench.aggregator.store import parquet
from fleetbench.aggregator.store.errors import ExistsError
from fleetbench.aggregator.store.files import Store, run_id_of
from fleetbench.aggregator.store.snapshot import Damage
from fleetbench.schemas.arrow import KEY, SCHEMA
from fleetbench.schemas.result import RATE_COLUMNS

IMPORT_MARK = "-import-"
"""In the name of an import's file of results."""
_FOLDER = "imported"
_COPIED = pa.schema(map(SCHEMA.field, ("schema_version", *KEY, "status")))
# `measured_at` goes by another name, since a column of that name is stored uncompressed.
_SCHEMA = pa.schema(
    [*_COPIED, SCHEMA.field("measured_at").with_name("time"), ("rate", pa.float32())]
)
# Of a float32: enough for 0.05%, where rates are compared to 0.5%. The other bits are noise.
_RATE_BITS = pa.scalar(0xFFFFF000, pa.uint32())


def remember(store: Store, name: str) -> None:
    """Call it before a file of results gets a smaller successor. Only the first call writes."""
    if IMPORT_MARK in run_id_of(name):
        read = pa.schema([*_COPIED, *map(SCHEMA.field, ("measured_at", *RATE_COLUMNS))])
        whole = parquet.decode(store.read(name), read)
        rate = pc.coalesce(*whole.select(RATE_COLUMNS).columns).cast(pa.float32()).combine_chunks()
        rate = pc.bit_wise_and(rate.view(pa.uint32()), _RATE_BITS).view(pa.float32())
        rows = pa.table([*whole.select(_COPIED.names).columns, whole["measured_at"], rate], _SCHEMA)
        with contextlib.suppress(ExistsError):
            store.create(f"{_FOLDER}/{run_id_of(name)}.parquet", parquet.encode(rows))


def recall(store: Store) -> Iterator[pa.Table | Damage]:
    """The rows of each pruned import. One whose file of results was deleted has been undone."""
    standing = set(map(run_id_of, store.list_results()))
    for name in store.list_parquet(_FOLDER):
        if run_id_of(name) in standing:
            try:
                rows = parquet.decode(store.read(name), _SCHEMA)
                yield rows.rename_columns([*_COPIED.names, "measured_at", "rate"])
            except (parquet.DamagedError, parquet.NewerFormatError, OSError) as error:
                yield Damage(store.path(name), str(error))
