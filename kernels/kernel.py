"""Choosing the kernel for a case on a card."""

import functools
import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from importlib import resources
from typing import NamedTuple

from fleetbench.kernels import architectures
from fleetbench.kernels.architectures import Ability, Architecture
from fleetbench.kernels.families import Card, Config, Defines
from fleetbench.plumbing.errors import UnsupportedError
from fleetbench.schemas import ops
from fleetbench.schemas.case import Case
from fleetbench.schemas.device import Device
from fleetbench.schemas.dtypes import Pipe


class TuningKey(NamedTuple):
    arch: str
    types: str
    ability: Ability
    shape: tuple[int, ...] | None = None


Tuning = Mapping[TuningKey, Config]
"""An entry with a shape is for that shape. One without replaces the type's default."""


@dataclass(frozen=True)
class Program:
    """All that a compiler needs."""

    name: str
    target: str
    defines: tuple[tuple[str, int | str], ...] = ()

    @property
    def sources(self) -> Mapping[str, str]:
        """The source file, then each header that it includes, by name."""
        files = _files("hip" if architectures.is_amd(self.target) else "cuda")
        own = f"{self.name}.hip"
        return _with_includes(files, own if own in files else f"{self.name}.cu")

    @property
    def digest(self) -> str:
        return digest_of([tokens(text) for text in self.sources.values()], self.defines)


def tokens(source: str) -> list[str]:
    """A source without its comments and spacing, so that editing those keeps a kernel's id."""
    return re.sub(r"//.*", "", source).split()


def digest_of(code: object, defines: object) -> str:
    """The compiler is not part of it: an upgrade must show as a change within one history."""
    return hashlib.sha256(repr((code, defines)).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Kernel:
    case: Case
    config: Config
    arch: Architecture
    """The architecture that the source and configuration are written for."""
    card_arch: str

    @property
    def is_own(self) -> bool:
        return self.arch.name == self.card_arch

    @property
    def is_native(self) -> bool:
        """Whether the kernel uses the card's best instructions, and not an older generation's."""
        if self.case.kernel_arch:
            return False
        return self.is_own or self.case.pipe is Pipe.VECTOR

    @property
    def tuning_key(self) -> TuningKey:
        owner = self.arch.name if self.case.kernel_arch else self.card_arch
        return TuningKey(owner, self.case.types, Ability.needed_by(self.case))

    @property
    def shape_key(self) -> TuningKey:
        """Of the tuning entry that this case follows, whatever its shape would get otherwise."""
        return self.tuning_key._replace(shape=self.case.tuning_shape)

    def card(self, units: int) -> Card:
        return Card(self.tuning_key.arch, units, self.arch.shared_bytes)

    @property
    def program(self) -> Program:
        defines: Defines = self.config.defines(self.case)
        if self.config.reads_source_arch:
            defines["SOURCE_ARCH"] = self.arch.number
        target = self.arch.target if self.is_own else self.card_arch
        return Program(self.config.family, target, tuple(sorted(defines.items())))

    @property
    def id(self) -> str:
        return f"{self.config.family}-{self.program.digest}"


def choose(
    case: Case, card_arch: str, tuning: Tuning | None = None, units: int | None = None
) -> Kernel:
    """The kernel for a planned case. Raises UnsupportedError, with the reason, if there is none.

    Given the card's number of SMs, a shape that the default suits badly gets another kernel.
    """
    card_arch, ability = architectures.canonical(card_arch), Ability.needed_by(case)
    arch = _borrow(case.kernel_arch, card_arch, ability) if case.kernel_arch else None
    owner = arch.name if arch else card_arch
    arch = arch or architectures.for_card(card_arch)
    if ability not in arch.configs:
        raise UnsupportedError(arch.why_not(ability, owner))
    default = Kernel(case, arch.configs[ability], arch, card_arch)
    config, tuning = default.config, tuning or {}
    if default.shape_key in tuning:
        config = tuning[default.shape_key]
    elif units and (fitted := config.for_shape(case, default.card(units))) != config:
        config = fitted
    else:
        config = tuning.get(default.tuning_key, config)
    if reason := config.lacks(case):
        raise UnsupportedError(reason)
    return replace(default, config=config)


def shipped(card_arch: str) -> Iterator[Kernel]:
    """The kernel of each type that a card can run, for the default size and parameters."""
    card = Device(backend="", index=0, arch=card_arch)
    for op, dtype, pipe in architectures.for_card(card_arch).configs:
        for out_dtype in dtype.outputs if pipe is Pipe.MATRIX else [dtype]:
            case = ops.named(op)(dtype=dtype, out_dtype=out_dtype, pipe=pipe)
            yield choose(next(case.sizes(card)), card_arch)


def _borrow(wanted: str, card_arch: str, ability: Ability) -> Architecture:
    arch = architectures.named(wanted)
    refusal = f"{card_arch} cannot run the kernels of {arch.name}"
    if architectures.is_amd(arch.name) != architectures.is_amd(card_arch):
        vendor = "AMD" if architectures.is_amd(arch.name) else "NVIDIA"
        raise UnsupportedError(f"{refusal}, which are for {vendor} GPUs")
    if architectures.is_amd(card_arch):
        # Generations differ in their matrix instructions, and the newer do not keep the older's.
        fits = ability not in arch.configs or ability in architectures.for_card(card_arch).configs
    elif arch.target != arch.name:
        fits = arch.name == card_arch
    else:
        fits = arch.number <= architectures.number_of(card_arch)
    if not fits:
        raise UnsupportedError(refusal)
    return arch


@functools.cache
def _files(folder: str) -> Mapping[str, str]:
    """A vendor's sources and those that compile for either, by name."""
    root = resources.files(__package__)
    files = (*(root / "portable").iterdir(), *(root / folder).iterdir())
    return {file.name: file.read_text() for file in files}


def _with_includes(files: Mapping[str, str], name: str) -> Mapping[str, str]:
    sources = {name: files[name]}
    for header in re.findall(r'^#include "(.+)"', sources[name], re.MULTILINE):
        sources |= _with_includes(files, header)
    return sources
