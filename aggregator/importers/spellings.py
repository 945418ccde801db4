"""Gives each node, device and SKU one spelling, so that letter case starts no second history."""

import dataclasses
import re
from collections.abc import Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from fleetbench.aggregator.database import Database
from fleetbench.aggregator.importers.rows import FileRows

_NAMED = ("node", "device_id", "sku")
_PARTNERS = {"partner_node": "node", "partner_ids": "device_id"}
# PyTorch prints a UUID with no prefix.
_UUID = re.compile(r"(?:(gpu|mig)-)?([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{16})")


def fetch_stored(database: Database) -> dict[str, list[str]]:
    """The store's names in each column. Those of our own runs come first, and so are preferred."""
    columns = ", ".join(_NAMED)
    rows = database.arrow(
        f"""SELECT {columns} FROM results GROUP BY ALL
            ORDER BY bool_or(source = 'fleetbench') DESC, max(measured_at) DESC, {columns}"""
    )
    return {column: rows[column].drop_null().to_pylist() for column in _NAMED}


class Spellings:
    """A name is spelt as the store has it, or else as it first stands in the import."""

    def __init__(self, stored: Mapping[str, Iterable[str]]) -> None:
        self._stored = {column: set(stored.get(column, ())) for column in _NAMED}
        self._chosen: dict[tuple[str, str], str] = {}
        for column, names in stored.items():
            for name in names:
                self._chosen.setdefault(_key(column, name), name)

    def respell(self, file: FileRows) -> FileRows:
        rows = file.rows
        for column, kind in (*zip(_NAMED, _NAMED, strict=True), *_PARTNERS.items()):
            if rows[column].null_count < len(rows):
                place = rows.schema.get_field_index(column)
                rows = rows.set_column(place, rows.field(place), self._respelt(kind, rows[column]))
        return dataclasses.replace(file, rows=rows)

    def _respelt(self, kind: str, names: pa.Array) -> pa.Array:
        if pa.types.is_list(names.type):
            lists = names.combine_chunks()
            items = self._respelt(kind, lists.values)
            return pa.ListArray.from_arrays(lists.offsets, items, lists.type, mask=lists.is_null())
        given = names.unique().drop_null()
        chosen = pa.array([self._choose(kind, name) for name in given.to_pylist()], given.type)
        return names if chosen.equals(given) else chosen.take(pc.index_in(names, given))

    def _choose(self, column: str, name: str) -> str:
        if name in self._stored[column]:  # or a stored row would no longer be known as one
            return name
        spelling = self._new_device_id(name) if column == "device_id" else name
        return self._chosen.setdefault(_key(column, name), spelling)

    def _new_device_id(self, name: str) -> str:
        """As a run would write it, since one may meet this device later."""
        if (uuid := _UUID.fullmatch(name.lower())) and (uuid[1] or "-" in uuid[2]):
            return f"{(uuid[1] or 'gpu').upper()}-{uuid[2]}"
        node, slash, place = name.rpartition("/")
        return self._chosen.get(_key("node", node), node) + slash + place


def _key(column: str, name: str) -> tuple[str, str]:
    uuid = _UUID.fullmatch(name.lower()) if column == "device_id" else None
    return column, uuid[2] if uuid else name.casefold()
