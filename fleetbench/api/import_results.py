"""Imports results that other programs measured."""

import os
import warnings
from collections.abc import Iterable
from datetime import date, datetime
from pathlib import Path

from fleetbench.aggregator.importers.base import Options
from fleetbench.aggregator.importers.dates import DateOrder, parse_time
from fleetbench.aggregator.importers.loading import Imported, load
from fleetbench.aggregator.store.files import open_store
from fleetbench.api.reports import DamageWarning
from fleetbench.plumbing.errors import InputError, parse_choice
from fleetbench.plumbing.names import Location
from fleetbench.plumbing.numbers import Decimal
from fleetbench.schemas.ops.gemm import Gemm, Shape
from fleetbench.schemas.skus import load_catalogue


def import_results(
    files: Location | Iterable[Location],
    store: Location | None = None,
    *,
    sku: str | None = None,
    measured_at: str | date | None = None,
    shape: str | None = None,
    tag: str | None = None,
    node: str | None = None,
    device: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    skus: Location | None = None,
) -> Imported:
    """Adds the new results in other programs' files to the store. An error stores nothing.

    `sku`, `measured_at`, `shape`, `tag`, `node` and `device` apply where a file lacks them.
    """
    paths = [Path(file) for file in ([files] if isinstance(files, str | os.PathLike) else files)]
    if not paths:
        raise InputError("name at least one file to import")
    order = parse_choice(DateOrder, date_order, "date order") if date_order else None
    options = Options(
        load_catalogue(skus),
        sku=_name(sku, "sku"),
        measured_at=None if measured_at is None else _time(measured_at, order),
        shape=Gemm(shape=Shape.parse(shape)).shape if shape else None,
        tag=_name(tag, "tag"),
        node=_name(node, "node"),
        device=_name(None if device is None else str(device), "device"),
        decimal=parse_choice(Decimal, decimal, "decimal mark") if decimal else None,
        date_order=order,
    )
    imported = load(paths, open_store(store), options)
    for damage in imported.damaged:
        warnings.warn(str(damage), DamageWarning, stacklevel=2)
    return imported


def _name(text: str | None, what: str) -> str | None:
    if text is not None and not (text.strip() and text.isprintable()):
        raise InputError(f"{what} {text!r} is empty, or holds a character that cannot be printed")
    return text and text.strip()


def _time(given: str | date, order: DateOrder | None) -> datetime:
    try:
        return parse_time(given.isoformat() if isinstance(given, date) else given.strip(), order)
    except ValueError as error:
        raise InputError(f"measured-at {error}") from None
