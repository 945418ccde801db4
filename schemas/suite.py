"""Turns suite files and command-line options into cases. Both take the same keys."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from importlib import resources
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from fleetbench.plumbing.errors import InputError, unknown
from fleetbench.plumbing.text import parse_toml, read_text
from fleetbench.schemas import ops
from fleetbench.schemas.case import DEFAULT_SEED, Case, Impl
from fleetbench.schemas.parameters import word

BUILT_IN = ("quick", "standard", "burn", "gate", "llm", "links")
MOST_CASES = 10_000  # half a day on one GPU

Table = Mapping[str, object]


def cases(suite: str | PathLike[str] | None = None, **options: object) -> list[Case]:
    """The cases of a suite, or those that `dtype` and `op` name; `standard` if neither is given.

    A list of values gives a case for each. Other options replace the suite's own values.
    """
    return seeded_cases(DEFAULT_SEED, suite, options)


def seeded_cases(seed: int, suite: str | PathLike[str] | None, options: Table) -> list[Case]:
    """As `cases`, with this seed wherever the user chose none."""
    given = _normalise({key: value for key, value in options.items() if value not in (None, [])})
    if given.keys() & {"dtype", "op"}:
        if suite is not None:
            raise InputError("choose work with a suite or with dtype and op, not both")
        return _unique(_expand({"seed": seed} | given))
    _parse_values(given)  # so that a bad option is not blamed on the suite
    name = fspath(suite or "standard")
    if name.lower() == "burn" and "duration" in given:
        return _spread(seed, given)
    found = []
    for number, table in enumerate(_read_tables(name), 1):
        try:
            for overridden in _override(_normalise(table), given):
                found += _expand({"seed": seed, **overridden})
                _check_count(len(found))
        except InputError as error:
            if name.lower() in BUILT_IN:
                raise
            raise InputError(f"{name}, case {number}: {error}") from None
    return _unique(found)


def _spread(seed: int, given: Table) -> list[Case]:
    """The burn's cases, sharing each duration that was given as they share their own."""
    usual = seeded_cases(seed, "burn", {**given, "duration": None})
    whole_s = sum(case.burn_s or 0 for case in cases("burn"))
    return _unique(
        replace(case, burn_s=float(f"{(case.burn_s or 0) * total_s / whole_s:.6g}"))
        for total_s in _parse_values(given)["duration"]
        for case in usual
    )


def _read_tables(name: str) -> list[Table]:
    if name.lower() in BUILT_IN:
        text = (resources.files(__package__) / "suites" / f"{name.lower()}.toml").read_text()
    elif re.fullmatch(r"\w+", name) and not Path(name).exists():
        raise unknown("suite", name, BUILT_IN)
    else:
        text = read_text(Path(name), "suite file")
    document = parse_toml(text, name)
    for key in document:
        if key.lower() in ops.parameters():
            raise InputError(f"{name}: {key!r} belongs under a [[case]] heading")
        if key.lower() != "case":
            raise InputError(f"{name}: {unknown('key', key, ['case'])}")
    tables = [table for value in document.values() for table in _as_list(value)]
    if not tables or not all(isinstance(table, dict) for table in tables):
        raise InputError(f"{name} holds no [[case]] table")
    return tables


def _normalise(table: Table) -> dict[str, object]:
    normal: dict[str, object] = {}
    for key, value in table.items():
        name = key.strip().lower().replace("-", "_")
        if name not in ops.parameters():
            raise unknown("key", key, ops.parameters())
        if name in normal:
            raise InputError(f"{name!r} is given twice")
        normal[name] = value
    return normal


def _override(table: Table, options: Table) -> Iterator[Table]:
    """`table` for each of its operations, with those of `options` that the operation takes."""
    for kind in _parse_values({"op": table.get("op", ops.DEFAULT.op)})["op"]:
        taken = kind.parameter_fields().keys() - kind.suite_keeps
        yield {**table, "op": kind.op, **{k: v for k, v in options.items() if k in taken}}


def _parse_values(table: Table) -> dict[str, list[Any]]:
    values = {}
    for key, value in table.items():
        items = _as_list(value)
        if not items:
            raise InputError(f"{key} is an empty list")
        if key == "impl" and "both" in [word(item, key) for item in items]:
            items = list(Impl)
        values[key] = [ops.parameters()[key].parse(item, key) for item in items]
    return values


def _check_count(count: int) -> None:
    if count > MOST_CASES:
        raise InputError(f"that makes {count:,} cases, and a run takes at most {MOST_CASES:,}")


def _expand(table: Table) -> list[Case]:
    values = _parse_values(table)
    _check_count(math.prod(map(len, values.values())))
    choices = itertools.product(*values.values())
    chosen = [dict(zip(values, choice, strict=True)) for choice in choices]
    return [_build(each) for some in chosen for each in _with_defaults(some)]


def _with_defaults(values: dict[str, Any]) -> Iterator[dict[str, Any]]:
    defaults = values.get("op", ops.DEFAULT).unless_given
    left = {key: each for key, each in defaults.items() if key not in values}
    for choice in itertools.product(*left.values()):
        yield values | dict(zip(left, choice, strict=True))


def _build(values: dict[str, Any]) -> Case:
    if values.get("impl") is Impl.VENDOR:
        values.pop("kernel_arch", None)  # `both` with `kernel_arch` sets ours beside the library
    return ops.make_case(values)


def _unique(found: Iterable[Case]) -> list[Case]:
    return list(dict.fromkeys(found))


def _as_list(value: Any) -> list[Any]:
    is_sequence = isinstance(value, list | tuple) and not hasattr(value, "_fields")  # as Shape has
    return list(value) if is_sequence else [value]
