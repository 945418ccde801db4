"""Slurm's hostlists, such as `gpu[01-16,20],login`."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterable

from fleetbench.plumbing.errors import InputError

_MOST_NAMES = 1_000_000
_NUMBERS = re.compile(r"\[([0-9]{1,18}(?:-[0-9]{1,18})?(?:,[0-9]{1,18}(?:-[0-9]{1,18})?)*)\]")


def split(text: str, separators: str = r",\s") -> list[str]:
    """The items of a list. A comma within brackets separates none."""
    return [item.strip() for item in re.findall(rf"(?:\[[^\[\]]*\]|[^{separators}])+", text)]


def names(text: str) -> list[str]:
    """All that a list stands for."""
    return [name for item in split(text) for name in expand(item)]


def expand(item: str) -> list[str]:
    """The names that one item stands for. Brackets that hold no numbers stay as they are."""
    pieces = _NUMBERS.split(item)
    ranges = [[_range(each) for each in listed.split(",")] for listed in pieces[1::2]]
    if math.prod(sum(len(numbers) for numbers, _ in bracket) for bracket in ranges) > _MOST_NAMES:
        raise InputError(f"{item!r} stands for over {_MOST_NAMES:,} names")
    choices = [[piece] for piece in pieces]
    choices[1::2] = (
        [str(number).zfill(width) for numbers, width in bracket for number in numbers]
        for bracket in ranges
    )
    return list(map("".join, itertools.product(*choices)))


def compress(names: Iterable[str]) -> list[str]:
    """Items that stand for these names, with a range for the last number in each."""
    numbers: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for name in dict.fromkeys(names):
        parts = re.fullmatch(r"([^\[\]]*?)([0-9]{1,18})([^0-9\[\]]*)", name)
        start, number, end = parts.groups() if parts else (name, "", "")
        numbers[start, end].append(number)
    items = []
    for (start, end), own in sorted(numbers.items()):
        items += [start] * ("" in own)
        if len(digits := list(filter(None, own))) > 1:
            items.append(f"{start}[{_spans(digits)}]{end}")
        elif digits:
            items.append(f"{start}{digits[0]}{end}")
    return items


def _spans(numbers: Iterable[str]) -> str:
    spans: list[tuple[str, str]] = []
    for number in sorted(numbers, key=lambda text: (len(text), text)):
        if spans and number == str(int(spans[-1][1]) + 1).zfill(len(spans[-1][0])):
            spans[-1] = spans[-1][0], number
        else:
            spans.append((number, number))
    return ",".join(first if first == last else f"{first}-{last}" for first, last in spans)


def _range(text: str) -> tuple[range, int]:
    """The numbers, and their least width: `08-10` keeps its zero."""
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1), len(first)
