"""Turns suite files and command-line options into cases. Both take the same keys."""

import itertools
import re
from collections.abc import Callable, Iterable, Mapping
from importlib import resources
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from fleetbench.schemas.case import Case, Impl, Layout, Op, Pipe, Shape
from fleetbench.schemas.dtypes import INPUT_TYPES, DType
from fleetbench.schemas.errors import InputError, parse_choice, unknown
from fleetbench.schemas.text import parse_duration, parse_toml, read_text

BUILT_IN = ("quick", "standard", "burn")
_ONLY_FOR = {
    Op.GEMM: {"shape", "batch", "layout", "alpha", "beta"},
    Op.ADAM: {"elements"},
}

Table = Mapping[str, object]


def cases(suite: str | PathLike[str] | None = None, **options: object) -> list[Case]:
    """The cases of a suite, or those that `dtype` and `op` name; `standard` if neither is given.

    A list of values gives a case for each. Other options replace the suite's own values.
    """
    given = _normalise({key: value for key, value in options.items() if value not in (None, [])})
    if given.keys() & {"dtype", "op"}:
        if suite is not None:
            raise InputError("choose work with a suite or with dtype and op, not both")
        return _unique(_expand(given))
    _parse_values(given)  # so that a bad option is not blamed on the suite
    name = fspath(suite or "standard")
    found = []
    for number, table in enumerate(_read_tables(name), 1):
        try:
            found += _expand(_override(_normalise(table), given))
        except InputError as error:
            if name.lower() in BUILT_IN:
                raise
            raise InputError(f"{name}, case {number}: {error}") from None
    return _unique(found)


def _read_tables(name: str) -> list[Table]:
    if name.lower() in BUILT_IN:
        text = (resources.files(__package__) / "suites" / f"{name.lower()}.toml").read_text()
    elif re.fullmatch(r"\w+", name) and not Path(name).exists():
        raise unknown("suite", name, BUILT_IN)
    else:
        text = read_text(Path(name), "suite file")
    document = parse_toml(text, name)
    for key in document:
        if key.lower() in _PARSERS:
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
        if name not in _PARSERS:
            raise unknown("key", key, _PARSERS)
        if name in normal:
            raise InputError(f"{name!r} is given twice")
        normal[name] = value
    return normal


def _override(table: Table, options: Table) -> Table:
    """`table` with those of `options` that mean something for its operation."""
    if str(table.get("op")).lower() == Op.ADAM:
        skipped = _ONLY_FOR[Op.GEMM] | {"pipe", "impl"}
    else:
        skipped = _ONLY_FOR[Op.ADAM]
    return {**table, **{key: value for key, value in options.items() if key not in skipped}}


def _parse_values(table: Table) -> dict[str, list[Any]]:
    values = {}
    for key, value in table.items():
        items = _as_list(value)
        if not items:
            raise InputError(f"{key} is an empty list")
        if key == "impl" and "both" in [str(item).strip().lower() for item in items]:
            items = list(Impl)
        values[key] = [_PARSERS[key](item, key) for item in items]
    return values


def _expand(table: Table) -> list[Case]:
    values = _parse_values(table)
    choices = itertools.product(*values.values())
    return [_build(dict(zip(values, choice, strict=True))) for choice in choices]


def _build(fields: dict[str, Any]) -> Case:
    op = fields.get("op", Op.GEMM)
    for other, keys in _ONLY_FOR.items():
        if other is not op and (misplaced := sorted(keys & fields.keys())):
            raise InputError(f"{misplaced[0]} applies to {other}, not to {op}")
    if op is Op.GEMM and "dtype" not in fields:
        raise InputError("a gemm case needs a dtype, such as bf16")
    dtype, out_dtype = fields.pop("dtype", (DType.FP32, DType.FP32))
    if fields.get("impl") is Impl.VENDOR:
        fields.pop("kernel_arch", None)  # `both` with `kernel_arch` sets ours beside the library
    return Case(dtype, out_dtype, burn_s=fields.pop("duration", None), **fields)


def _unique(found: Iterable[Case]) -> list[Case]:
    return list(dict.fromkeys(found))


def _as_list(value: Any) -> list[Any]:
    is_sequence = isinstance(value, list | tuple) and not isinstance(value, Shape)
    return list(value) if is_sequence else [value]


def _types(value: object, _: str) -> tuple[DType, DType]:
    given_in, colon, given_out = str(value).partition(":")
    if given_in.strip().lower() not in INPUT_TYPES:
        raise unknown("type", given_in, map(str, INPUT_TYPES))
    dtype = DType(given_in.strip().lower())
    return dtype, parse_choice(DType, given_out, "output type") if colon else dtype.outputs[0]


def _impl(value: object, key: str) -> Impl:
    if str(value).strip().lower() not in list(Impl):
        raise unknown(key, value, [*map(str, Impl), "both"])
    return parse_choice(Impl, value, key)


def _whole(value: object, key: str) -> int:
    if isinstance(value, bool) or not isinstance(value, int):
        raise InputError(f"{key} must be a whole number, not {value!r}")
    if abs(value) >= 2**63:
        raise InputError(f"{key} is too large")
    return value


def _real(value: object, key: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise InputError(f"{key} must be a number, not {value!r}")
    return value if isinstance(value, float) else float(_whole(value, key))


_PARSERS: dict[str, Callable[[object, str], object]] = {
    "op": lambda value, key: parse_choice(Op, value, key),
    "dtype": _types,
    "pipe": lambda value, key: parse_choice(Pipe, value, key),
    "shape": lambda value, _: Shape.parse(str(value)),
    "batch": _whole,
    "layout": lambda value, key: parse_choice(Layout, value, key),
    "alpha": _real,
    "beta": _real,
    "elements": _whole,
    "iterations": _whole,
    "duration": parse_duration,
    "impl": _impl,
    "kernel_arch": lambda value, _: str(value).strip().lower(),
    "seed": _whole,
}
