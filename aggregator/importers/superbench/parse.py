"""Reads each node's GEMM rates and return codes from SuperBench's summary or diagnosis."""

import contextlib
import functools
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import orjson

from fleetbench.aggregator.importers.base import check_count
from fleetbench.aggregator.importers.superbench.keys import Key, Metric, parse_key
from fleetbench.plumbing.errors import InputError
from fleetbench.schemas.ops.gemm import Shape

# What may stand between objects: a JSON array's commas and brackets, comments, a Markdown fence.
_BETWEEN = re.compile(r"(?:[\s,\[\]\ufeff]+|(?:#|//|```).*)*+")

_ACCEPT_KEYS = frozenset(("diagnosis/accept", "Accept"))
_DIAGNOSIS_KEYS = _ACCEPT_KEYS | {
    *("diagnosis/category", "diagnosis/issue_details", "diagnosis/issue_num"),
    *("Category", "Defective Details", "Number Of Issues"),
}


class Node(NamedTuple):
    line: int
    values: dict[Metric, dict[int | None, float]]
    """By metric and GPU index. A value that is null in the file is NaN."""

    @property
    def gpus(self) -> set[int | None]:
        return set().union(*self.values.values())


@dataclass(frozen=True)
class Summary:
    nodes: dict[str, Node]
    keys: dict[str, Key | None]
    """Every key in the file, in order. None for a metric that is not imported."""


def starts_with_object(text: str) -> bool:
    return bool(re.match(_BETWEEN.pattern + r"\{", text))


def parse_summary(text: str, path: str, shape: Shape, lone_node: str | None = None) -> Summary:
    """A node's own summary has no name, and takes `lone_node`."""
    nodes: dict[str, Node] = {}
    keys: dict[str, Key | None] = {}

    @functools.cache  # nearly all nodes have the same keys
    def group(names: tuple[str, ...]) -> dict[Metric, list[tuple[int | None, str]]]:
        keys.update({name: parse_key(name, shape) for name in names if name not in keys})
        groups = defaultdict(list)
        for name in names:
            if key := keys[name]:
                groups[key.metric].append((key.gpu, name))
        return groups

    count = 0
    spellings: dict[str, str] = {}
    for line, start, record in _objects(text, path):
        node = _pop_node(record, f"{path}, line {line}", lone_node)
        node = spellings.setdefault(node.casefold(), node)
        if not _DIAGNOSIS_KEYS.isdisjoint(record):
            record = _figures_in_diagnosis(record, f"{path}, line {line}")
        values: dict[Metric, dict[int | None, float]] = {}
        for metric, members in group(tuple(record)).items():
            by_gpu = values[metric] = {}
            for gpu, name in members:
                try:
                    value = record[name]
                    by_gpu[gpu] = value if type(value) is float else _number(value)
                except (ValueError, TypeError, OverflowError):
                    place = _place(text, max(start, text.find(json.dumps(name), start)))
                    problem = f"{name} is {record[name]!r:.40}, not a number"
                    raise InputError(f"{path}, {place}: {problem}") from None
            if metric.product and (len(by_gpu) < len(members) or by_gpu.keys() >= {None, 0}):
                raise InputError(f"{path}, line {line}: two keys name the same GPU and case")
        first = nodes.setdefault(node, Node(line, values))
        if first.values is values:
            check_count(count := count + sum(map(len, values.values())), path)
        elif first.values != values:
            raise InputError(
                f"{path}, line {line}: node {node!r} has other results on line {first.line}; "
                "import each run from a file of its own, with its own --measured-at"
            )
    return Summary(nodes, keys)


def _objects(text: str, path: str) -> Iterator[tuple[int, int, dict[str, Any]]]:
    """Yields each JSON object's line number, its offset in `text`, and the object."""
    line, counted, end = 1, 0, 0
    while (gap := _BETWEEN.match(text, end)) and (start := gap.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            record, end = _decode(text, start)
        except json.JSONDecodeError as error:
            # The parser notices a truncated line only on the next one, so skip back over spaces.
            place = _place(text, start + len(text[start : error.pos].rstrip()))
            raise InputError(f"{path}, {place}: not valid JSON ({error.msg})") from None
        except (ValueError, RecursionError):  # a huge integer, or very deep nesting
            raise InputError(f"{path}, line {line}: not valid JSON") from None
        if not isinstance(record, dict):
            raise InputError(f"{path}, {_place(text, start)}: not a node's JSON object")
        yield line, start, record


def _decode(text: str, start: int) -> tuple[Any, int]:
    """Returns the JSON value at `start`, and the offset of its end.

    orjson is four times as fast, but needs a whole line of strict JSON. Python's parser also
    accepts NaN, and objects that share a line or span several.
    """
    if (start == 0 or text[start - 1] == "\n") and (end := text.find("\n", start)) > 0:
        with contextlib.suppress(orjson.JSONDecodeError):
            return orjson.loads(text[start:end]), end
    return json.JSONDecoder().raw_decode(text, start)


def _pop_node(record: dict[str, Any], place: str, default: str | None) -> str:
    # A diagnosis has the node's name under `index`.
    keys = (key for name in ("node", "index") for key in record if key.lower() == name)
    node = record.pop(next(keys, ""), default)
    if type(node) not in (str, int) or not str(node).strip():
        raise InputError(f'{place}: no "node" name; for a node\'s own summary, give --node NAME')
    return str(node).strip().encode(errors="backslashreplace").decode()


def _figures_in_diagnosis(record: dict[str, Any], place: str) -> dict[str, Any]:
    """Only the diagnosis of all nodes has a key for acceptance, and the figures as measured."""
    if _ACCEPT_KEYS.isdisjoint(record):
        raise InputError(
            f"{place}: this diagnosis holds deviations from a baseline, not rates; "
            "make it with --output-all, or import results-summary.jsonl"
        )
    # Every node has every key, with a filler where it had no figure.
    return {
        key: value
        for key, value in record.items()
        if value not in (None, "", "N/A") and key not in _DIAGNOSIS_KEYS
    }


def _number(value: Any) -> float:
    """Also accepts a number in quotes. NaN is always one object, so that equal dicts stay equal."""
    if type(value) is bool:
        raise TypeError
    return math.nan if value is None or math.isnan(number := float(value)) else number


def _place(text: str, offset: int) -> str:
    line, column = text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)
    return f"line {line}, column {column}"
