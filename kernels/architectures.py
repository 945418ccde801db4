"""The table of architectures, read from architectures.toml."""

import dataclasses
import functools
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from importlib import resources
from typing import Any, NamedTuple

from fleetbench.kernels.families import FAMILIES, Config
from fleetbench.plumbing.errors import InputError, UnsupportedError, unknown
from fleetbench.schemas import ops
from fleetbench.schemas.case import Case
from fleetbench.schemas.dtypes import DType, Pipe


class Ability(NamedTuple):
    op: str
    dtype: DType
    pipe: Pipe

    @classmethod
    def needed_by(cls, case: Case) -> "Ability":
        return cls(case.op, case.dtype, case.pipe or Pipe.MATRIX)


class Gap(StrEnum):
    """Why there is no kernel for a type, other than that the hardware lacks it."""

    NO_KERNEL = "no_kernel"
    FNUZ = "fnuz"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Architecture:
    name: str
    target: str
    """What the compiler is told, for a card of exactly this architecture."""
    shared_bytes: int
    configs: Mapping[Ability, Config]
    gaps: Mapping[Ability, Gap]
    relatives: tuple[str, ...] = ()
    """Other architectures that this entry also describes."""

    @property
    def number(self) -> int:
        return number_of(self.name)

    @property
    def hardware(self) -> frozenset[tuple[DType, Pipe]]:
        """The types that each pipe is known to have, whether or not we have a kernel for them."""
        unserved = [ability for ability, gap in self.gaps.items() if gap is Gap.NO_KERNEL]
        return frozenset((a.dtype, a.pipe) for a in (*self.configs, *unserved))

    def admits(self, config: Config, dtype: DType) -> bool:
        return config.is_valid(dtype) and config.shared_bytes(dtype) <= self.shared_bytes

    def check_hardware(self, case: Case) -> None:
        """Raises UnsupportedError if no code at all, ours or the vendor's, could run the case."""
        ability = Ability.needed_by(case)
        if ability not in self.configs and self.gaps.get(ability) in (None, Gap.FNUZ):
            raise UnsupportedError(self.why_not(ability, self.name))

    def why_not(self, ability: Ability, card: str) -> str:
        """The reason for an ability that has no configuration."""
        if all(known.op != ability.op for known in self.configs):
            return f"fleetbench has no kernel for {ability.op}"
        what = f"{ability.dtype} on the {ability.pipe} pipe"
        # A library uses the matrix pipe where it can, so it cannot replace a vector kernel.
        hint = "; try --impl vendor" if ability.pipe is Pipe.MATRIX else ""
        match self.gaps.get(ability):
            case Gap.NO_KERNEL:
                return f"{card} has {what}, but fleetbench has no kernel for it{hint}"
            case Gap.UNKNOWN:
                return f"fleetbench has no kernel for {what} of {card}{hint}"
            case Gap.FNUZ:
                return f"no {what} for {card}, whose fp8 has the FNUZ encoding and not OCP's"
        return f"no {what} for {card}"


def is_amd(arch: str) -> bool:
    return arch.startswith("gfx")


def canonical(arch: str) -> str:
    """sm_90 for SM_90a, and gfx942 for gfx942:sramecc+:xnack-."""
    name = arch.strip().lower()
    if match := re.fullmatch(r"(gfx[0-9]{2,3}[0-9a-f])(:[a-z]+[+-])*", name):
        return match[1]
    return f"sm_{number_of(name)}"


def number_of(arch: str) -> int:
    """80 for sm_80, and 90 for sm_90a."""
    if not (match := re.fullmatch(r"sm_([0-9]{2,3})a?", arch)):
        raise unknown("architecture", arch, architectures())
    return int(match[1])


def config_from(table: Mapping[str, Any]) -> Config:
    fields = dict(table)
    if (family := fields.pop("family", None)) not in list(FAMILIES):
        raise unknown("kernel family", family, FAMILIES)
    known = dataclasses.fields(FAMILIES[family])
    names = [field.name for field in known]
    for name, value in fields.items():
        if name not in names:
            raise unknown("key", name, names)
        least = min(1, *FAMILIES[family].choices[name])
        if type(value) is not int or not least <= value <= 1024:
            raise InputError(f"{name} must be a whole number from {least} to 1024, not {value!r}")
    required = (field.name for field in known if field.default is dataclasses.MISSING)
    if missing := [name for name in required if name not in fields]:
        raise InputError(f"{family} also needs {', '.join(missing)}")
    return FAMILIES[family](**fields)


def architectures() -> Mapping[str, Architecture]:
    return {name: entry for name, entry in _entries().items() if not name.startswith("other")}


def named(arch: str) -> Architecture:
    """The entry that a user means by `arch`."""
    if entry := architectures().get(canonical(arch)):
        return entry
    raise unknown("architecture", arch, architectures())


def for_card(arch: str) -> Architecture:
    """The card's own entry, or else the nearest whose kernels it can run."""
    name = canonical(arch)
    if own := _entries().get(name):
        return own
    return _for_amd(name) if is_amd(name) else _for_nvidia(name)


def _for_amd(name: str) -> Architecture:
    table = _entries()
    entry = next((entry for entry in table.values() if name in entry.relatives), table["other_amd"])
    return dataclasses.replace(entry, name=name, target=name)


def _for_nvidia(name: str) -> Architecture:
    table, number = _entries(), number_of(name)
    if number > 90:
        return table["other_sm_10x" if number // 10 == 10 else "other_nvidia"]
    older = [entry for key, entry in table.items() if key[:3] == "sm_" and entry.number < number]
    if not older:
        raise UnsupportedError(f"{name} is older than the oldest architecture with kernels, sm_70")
    return older[-1]


def _inherited(tables: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, table in tables.items():
        tables[name] = tables.get(table.pop("like", None), {}) | table
        yield name, tables[name]


@functools.cache
def _entries() -> Mapping[str, Architecture]:
    document = tomllib.loads((resources.files(__package__) / "architectures.toml").read_text())
    named = {name: config_from(table) for name, table in _inherited(document["configs"])}
    table = {}
    for key, own in _inherited(document["architectures"]):
        entry = document["every_architecture"] | own
        name = entry.get("source", key)
        cells = {
            Ability(op, DType(dtype), pipe): cell
            for op in ops.operations()
            for pipe in Pipe
            for cell, dtypes in entry.get(op, {}).get(pipe, {}).items()
            for dtype in dtypes
        }
        table[key] = Architecture(
            name,
            entry.get("target", name),
            entry["shared_kib"] * 1024,
            configs={ability: named[cell] for ability, cell in cells.items() if cell in named},
            gaps={ability: Gap(cell) for ability, cell in cells.items() if cell not in named},
            relatives=tuple(entry.get("relatives", ())),
        )
    return table
