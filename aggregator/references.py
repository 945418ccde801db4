"""Reference rates: what a sound card reaches, so that one can be judged on its first night."""

import functools
import math
from collections.abc import Iterator, Mapping
from enum import StrEnum
from importlib import resources
from typing import NamedTuple

from fleetbench.aggregator.store.errors import cause
from fleetbench.aggregator.store.files import Store
from fleetbench.plumbing.errors import InputError, parse_choice
from fleetbench.plumbing.numbers import Decimal, parse_number
from fleetbench.plumbing.sheet import Sheet, parse_sheet
from fleetbench.plumbing.text import decode_text
from fleetbench.schemas import ops
from fleetbench.schemas.case import Scope
from fleetbench.schemas.dtypes import DType, Pipe
from fleetbench.schemas.ops.memory import Memory
from fleetbench.schemas.skus import Catalogue

FILE = "references.csv"
"""The built-in figures, beside this module, and a user's own, at the root of the store."""


class Basis(StrEnum):
    """How a figure was measured. Only a sustained one holds a card closely."""

    SUSTAINED = "sustained"
    SHORT = "short"
    BURST = "burst"


class EccMode(StrEnum):
    ON = "on"
    OFF = "off"


class Reference(NamedTuple):
    sku: str
    op: str
    dtype: str | None
    """None for the memory test and for links, which have no type and no pipe."""
    pipe: str | None
    impl: str
    """`fleetbench`, `vendor` for any vendor's library, or the name of one implementation."""
    size: float
    """It holds from this size up: a product's shortest side, elements, or a link test's bytes."""
    rate: float
    power_w: float | None
    basis: str
    source: str
    ecc: bool | None
    """Whether ECC was on, where that changes the rate."""
    gpus: float | None
    """In a link test, how many GPUs of each node take part."""
    is_own: bool


def load(store: Store) -> list[Reference]:
    found = list(_built_in())
    if store.has(FILE):
        path = store.path(FILE)
        try:
            found += _parse(decode_text(store.read(FILE), path), path, is_own=True)
        except OSError as error:
            raise InputError(f"cannot read {path}: {cause(error)}") from None
    return found


@functools.cache
def _built_in() -> tuple[Reference, ...]:
    text = (resources.files(__package__) / FILE).read_text(encoding="utf-8")
    return tuple(_parse(text, "the built-in references", is_own=False))


def _parse(text: str, path: str, is_own: bool) -> Iterator[Reference]:
    sheet, catalogue = parse_sheet(text, path, Reference._fields[:-1]), Catalogue()
    for line, cells in sheet:
        try:
            for name in ("sku", "rate"):
                if not cells.get(name):
                    raise InputError(f"the {name} is missing")
            ecc = cells.get("ecc") and parse_choice(EccMode, cells["ecc"], "ECC mode")
            for op, dtype, pipe in _kinds_of_work(cells):
                yield Reference(
                    catalogue.identify(cells["sku"]).name,
                    op,
                    dtype,
                    pipe,
                    (cells.get("impl") or "fleetbench").lower(),
                    _number(sheet, cells.get("size", "")) or 0.0,
                    _number(sheet, cells["rate"]) or 0.0,
                    _number(sheet, cells.get("power_w", "")),
                    str(parse_choice(Basis, cells.get("basis") or Basis.SUSTAINED, "basis")),
                    cells.get("source") or FILE,
                    ecc is EccMode.ON if ecc else None,
                    _number(sheet, cells.get("gpus", "")),
                    is_own,
                )
        except (InputError, ValueError) as error:
            raise sheet.error(line, None, str(error)) from None


def _kinds_of_work(cells: Mapping[str, str]) -> Iterator[tuple[str, str | None, str | None]]:
    """Each operation, type and pipe that a row stands for."""
    for kind in map(ops.named, (cells.get("op") or ops.DEFAULT.op).split()):
        op, is_link = kind.op, kind.scope is not Scope.DEVICE
        if is_link and not cells.get("gpus"):
            raise InputError(f"{op} needs gpus: how many GPUs of each node take part")
        if is_link or op == Memory.op:
            yield str(op), None, None
            continue
        if not cells.get("dtype"):
            raise InputError("the dtype is missing")
        for name in cells["dtype"].split():
            dtype = parse_choice(DType, name, "dtype")
            pipe = cells.get("pipe") or (Pipe.VECTOR if dtype is DType.FP32 else Pipe.MATRIX)
            yield str(op), str(dtype), str(parse_choice(Pipe, pipe, "pipe"))


def _number(sheet: Sheet, text: str) -> float | None:
    if not text:
        return None
    number = parse_number(text, Decimal.POINT if sheet.delimiter == "," else None)
    if not 0 < number < math.inf:
        raise InputError(f"{text!r} is not above 0")
    return number
