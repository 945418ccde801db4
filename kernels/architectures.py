"""The table of architectures, read from architectures.toml."""

import dataclasses
import functools
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources
from typing import Any, NamedTuple

from fleetbench.kernels.families import FAMILIES, Config
from fleetbench.schemas.case import Case, Op, Pipe
from fleetbench.schemas.dtypes import DType
from fleetbench.schemas.errors import InputError, UnsupportedError, unknown

_NEWEST_PORTABLE = "sm_89"  # sm_90's wgmma exists on Hopper alone


class Ability(NamedTuple):
    op: Op
    dtype: DType
    pipe: Pipe

    @classmethod
    def needed_by(cls, case: Case) -> "Ability":
        return cls(case.op, case.dtype, case.pipe or Pipe.MATRIX)


@dataclass(frozen=True)
class Architecture:
    name: str
    target: str
    """What the compiler is told, for a card of exactly this architecture."""
    shared_bytes: int
    configs: Mapping[Ability, Config]

    @property
    def number(self) -> int:
        return number_of(self.name)

    def admits(self, config: Config, dtype: DType) -> bool:
        return config.is_valid(dtype) and config.shared_bytes(dtype) <= self.shared_bytes


def number_of(arch: str) -> int:
    """80 for sm_80, and 90 for sm_90a."""
    if not (match := re.fullmatch(r"sm_([0-9]{2,3})a?", arch)):
        raise unknown("architecture", arch, architectures())
    return int(match[1])


def config_from(table: Mapping[str, Any]) -> Config:
    fields = dict(table)
    if (family := fields.pop("family", None)) not in list(FAMILIES):
        raise unknown("kernel family", family, FAMILIES)
    names = [field.name for field in dataclasses.fields(FAMILIES[family])]
    for name, value in fields.items():
        if name not in names:
            raise unknown("key", name, names)
        least = min(1, *FAMILIES[family].choices[name])
        if type(value) is not int or not least <= value <= 1024:
            raise InputError(f"{name} must be a whole number from {least} to 1024, not {value!r}")
    if missing := [name for name in names if name not in fields]:
        raise InputError(f"{family} also needs {', '.join(missing)}")
    return FAMILIES[family](**fields)


@functools.cache
def architectures() -> Mapping[str, Architecture]:
    document = tomllib.loads((resources.files(__package__) / "architectures.toml").read_text())
    named = {name: config_from(table) for name, table in document["configs"].items()}
    table = {}
    for name, entry in document["architectures"].items():
        configs = {
            Ability(Op.GEMM, DType(dtype), pipe): named[config]
            for pipe in Pipe
            for dtype, config in entry.get(pipe, {}).items()
        }
        configs[Ability(Op.ADAM, DType.FP32, Pipe.VECTOR)] = named[entry["adam"]]
        target = entry.get("target", name)
        table[name] = Architecture(name, target, entry["shared_kib"] * 1024, configs)
    return table


def named(arch: str) -> Architecture:
    """The entry that a user means by `arch`."""
    for entry in architectures().values():
        if arch.strip().lower() in (entry.name, entry.target):
            return entry
    raise unknown("architecture", arch, architectures())


def for_card(arch: str) -> Architecture:
    """The card's own entry, or else the newest whose kernels it can run."""
    table = architectures()
    number = number_of(arch)
    if own := table.get(f"sm_{number}"):
        return own
    if number > 90:
        # These cards keep mma.sync, but emulate its int4 form, so that rate would mean nothing.
        base = table[_NEWEST_PORTABLE]
        configs = {a: config for a, config in base.configs.items() if a.dtype is not DType.INT4}
        fp64 = {a: config for a, config in table["sm_80"].configs.items() if a.dtype is DType.FP64}
        if number // 10 == 10:  # data-centre Blackwell has fast fp64, and the shared memory for it
            base, configs = dataclasses.replace(base, shared_bytes=227 * 1024), configs | fp64
        return dataclasses.replace(base, configs=configs)
    if not (older := [entry for entry in table.values() if entry.number < number]):
        raise UnsupportedError(f"{arch} is older than the oldest architecture with kernels, sm_70")
    return older[-1]
