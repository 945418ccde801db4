"""What an order may require of a GPU, and how a GPU differs from its line of the order."""

import functools
import operator
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from fleetbench.plumbing.errors import InputError
from fleetbench.plumbing.numbers import possible_values

Line = Mapping[str, str]
"""A GPU's line of the --expect file: the text in each column."""

# Aggregates over one GPU's results. A link is taken at its best, because an idle one slows down.
READINGS = """
    arg_max(COLUMNS('^(serial|vbios|driver_version|ecc_enabled|memory_bytes)$'), place),
    max(COLUMNS('^(pcie_gen|pcie_width|nvlinks)$')), min(power_limit_w) AS power_limit_w"""

_GIB = 2**30
# A driver reports less memory than the card is sold with: 45 GiB of an L40S's 48, with ECC on.
_MEMORY_TOLERANCE = 0.1
_NO_DEMAND = ("", "-", "n/a", "na", "any")
_SWITCH = {
    **dict.fromkeys(("on", "enabled", "true", "yes", "y", "1"), True),
    **dict.fromkeys(("off", "disabled", "false", "no", "n", "none", "0"), False),
}
_GENERATION = r"(?:pci[- ]?e(?:xpress)?)?[ -]*(?:gen)?[ .]*(?:([1-7])(?:[.,]0)?(?![0-9]))?"
_WIDTH = r"(?:x ?)?(1|2|4|8|16|32)(?:[.,]0)? ?(?:x|lanes)?"


class Difference(NamedTuple):
    text: str
    is_certain: bool
    """False if the GPU did not report the value, and so may still be as ordered."""


@dataclass(frozen=True)
class Requirement:
    noun: str
    reading: str
    """The column of the results that it is held against."""
    headings: tuple[str, ...]
    parse: Callable[[str], Any]
    """Takes a cell in lower case. Gives None if the cell is silent, and may raise ValueError."""
    is_met: Callable[[Any, Any], bool] = operator.eq
    show: Callable[[Any], str] = "{:g}".format


def _number(text: str) -> float:
    (value,) = possible_values(text.strip())
    return value


def _watts(text: str) -> float:
    return _number(re.sub(r"w(atts?)?$", "", text))


def _switch(text: str) -> bool:
    if text not in _SWITCH:
        raise ValueError(text)
    return _SWITCH[text]


def _link(text: str) -> tuple[int | None, int | None]:
    """The generation and the width in `gen5 x16`, `4.0` or `x8`."""
    parts = re.fullmatch(rf"{_GENERATION}[ ,/-]*(?:{_WIDTH})?", text.replace("\u00d7", "x"))
    if not (parts and any(parts.groups())):
        raise ValueError(text)
    generation, width = (int(part) if part else None for part in parts.groups())
    return generation, width


def _lanes(text: str) -> int:
    if not (lanes := re.fullmatch(_WIDTH, text)):
        raise ValueError(text)
    return int(lanes[1])


def _nvlinks(text: str) -> float | bool:
    """A count, or True for at least one."""
    return _SWITCH[text] if text in _SWITCH and text != "1" else _number(text)


def _memory_bytes(text: str) -> float:
    """Of one GPU, from `80`, `80 GB HBM3`, `8 x 80GB` or `81559 MiB`."""
    parts = re.fullmatch(r"(?:\d+ ?x ?)?([\d.,' ]+)(?:([mg])(?:i?b)?)?(?: (?:hbm|g?ddr).*)?", text)
    if not (parts and (sizes := possible_values(parts[1].strip()) - {0})):
        raise ValueError(text)
    size = max(sizes)  # 81,559 is in MiB: no card is sold with 81.559 of anything
    is_mib = parts[2] == "m" or (not parts[2] and size >= 1000)
    return size * (2**20 if is_mib else _GIB)


def identifiers(text: str) -> list[str]:
    """The serials or UUIDs in one cell."""
    return [] if text.lower() in _NO_DEMAND else re.findall(r"[^\s,;|/]+", text)


def _listed(text: str) -> frozenset[str]:
    if re.search(r"\de\+\d", text):  # a spreadsheet has rounded it, as to 1.65212E+12
        raise ValueError(text)
    return frozenset(map(_bare, identifiers(text)))


def _bare(identifier: str) -> str:
    """A spreadsheet drops a serial's leading zeros."""
    return identifier.lower().removeprefix("gpu-").lstrip("0")


def _is_listed(found: str, wanted: frozenset[str]) -> bool:
    return _bare(found) in wanted


def _is_version(found: str, wanted: str) -> bool:
    """Driver 580 is any 580.x."""
    return f"{found.lower()}.".startswith(f"{wanted}.")


def _version(text: str) -> str:
    return re.sub(r"^[rv](?=\d)|\.[x*]$", "", text)


_LINK = ("link", "pcie", "pcie_link")
REQUIREMENTS = (
    Requirement("driver", "driver_version", ("driver",), _version, _is_version, str),
    Requirement("VBIOS", "vbios", ("vbios",), str, _is_version, str),
    Requirement(
        "power limit",
        "power_limit_w",
        ("power_limit", "power_cap", "tdp", "tgp", "tbp"),
        _watts,
        lambda found, wanted: abs(found - wanted) < 0.5,
    ),
    Requirement(
        "PCIe generation",
        "pcie_gen",
        (*_LINK, "pcie_gen", "pcie_generation", "link_gen", "pcie_link_gen"),
        lambda text: _link(text)[0],
    ),
    Requirement("PCIe width", "pcie_width", _LINK, lambda text: _link(text)[1]),
    Requirement(
        "PCIe width",
        "pcie_width",
        ("pcie_width", "pcie_lanes", "lanes", "link_width", "pcie_link_width"),
        _lanes,
    ),
    Requirement(
        "ECC",
        "ecc_enabled",
        ("ecc", "ecc_mode", "ecc_enabled"),
        _switch,
        show=lambda is_on: "on" if is_on else "off",
    ),
    Requirement(
        "NVLink count",
        "nvlinks",
        ("nvlinks", "nvlink", "nvlink_count"),
        _nvlinks,
        lambda found, wanted: found > 0 if wanted is True else found == wanted,
        lambda count: "at least 1" if count is True else f"{count:g}",
    ),
    Requirement(
        "memory size",
        "memory_bytes",
        ("memory", "mem", "vram", "hbm", "memory_size", "memory_total"),
        _memory_bytes,
        lambda found, wanted: abs(found / wanted - 1) <= _MEMORY_TOLERANCE,
        lambda size: f"{size / _GIB:.3g} GiB",
    ),
    Requirement(
        "serial", "serial", ("serials", "serial_numbers", "gpu_serial"), _listed, _is_listed, str
    ),
    Requirement("UUID", "device_id", ("uuids", "gpu_uuid"), _listed, _is_listed, str),
)


@functools.cache
def requirements_in(column: str) -> tuple[Requirement, ...]:
    """A heading may name the GPU and a unit: `gpu_memory_gb` and `tdp_w` are `memory` and `tdp`."""
    bare = re.sub(r"^gpu_|(_(w|watts|[gm]i?b|version|per_gpu|max|current))+$", "", column)
    spellings = {name.replace("_", "") for name in (column, bare)}
    return tuple(
        each
        for each in REQUIREMENTS
        if any(heading.replace("_", "") in spellings for heading in each.headings)
    )


def unchecked_columns(lines: Iterable[Line]) -> tuple[str, ...]:
    """The columns of these lines that are no requirement."""
    return tuple(sorted({name for line in lines for name in line if not requirements_in(name)}))


def demanded(lines: Iterable[Line]) -> dict[str, list[str]]:
    """Each requirement among these lines, with the values that it asks for, as they were typed."""
    values: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for column, cell in (item for line in lines for item in line.items()):
        if (own := requirements_in(column)) and cell.strip().lower() not in _NO_DEMAND:
            values[column.replace("_", " ")]["as listed" if own[0].parse is _listed else cell] = (
                None
            )
    return {column: list(cells) for column, cells in values.items()}


def differences(gpu: Mapping[str, Any], line: Line) -> Iterator[Difference]:
    """`gpu` holds the READINGS, `node` and `device_id`."""
    for requirement, wanted in _demands(line, gpu["node"]):
        noun, found, show = requirement.noun, gpu[requirement.reading], requirement.show
        if found is None:
            if wanted or requirement.reading != "nvlinks":  # a card with none reports no count
                yield Difference(f"its {noun} cannot be read", False)
        elif not requirement.is_met(found, wanted):
            is_list = isinstance(wanted, frozenset)
            instead = "which the order does not list" if is_list else f"and not {show(wanted)}"
            yield Difference(f"{noun} {show(found)}, {instead}", True)


def _demands(line: Line, node: str) -> Iterator[tuple[Requirement, Any]]:
    for column, cell in line.items():
        if (text := " ".join(cell.lower().split())) in _NO_DEMAND:
            continue
        for requirement in requirements_in(column):
            try:
                wanted = requirement.parse(text)
            except ValueError:
                raise InputError(
                    f"{cell!r} is no {requirement.noun}, on the expected line of {node}; "
                    f"correct it, or rename the column {column} if it means something else"
                ) from None
            if wanted is not None:
                yield requirement, wanted
