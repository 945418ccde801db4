"""Choosing the kernel for a case on a card."""

import functools
import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from importlib import resources

from fleetbench.kernels import architectures
from fleetbench.kernels.architectures import Ability, Architecture
from fleetbench.kernels.families import Config, Defines
from fleetbench.schemas.case import Case, Op, Pipe, Shape
from fleetbench.schemas.errors import UnsupportedError

TuningKey = tuple[str, str, Ability]
"""An architecture, `Case.types` and an ability."""
Tuning = Mapping[TuningKey, Config]
"""Configurations that replace the defaults."""


@dataclass(frozen=True)
class Program:
    """All that a compiler needs."""

    name: str
    target: str
    defines: tuple[tuple[str, int | str], ...] = ()

    @property
    def sources(self) -> Mapping[str, str]:
        """The source file, then each header that it includes, by name."""
        return _with_includes(f"{self.name}.cu")

    @property
    def digest(self) -> str:
        """Of source and configuration. Comments and spacing are left out, as they change no code,
        and so is the compiler: its upgrade must show as a change within one series."""
        code = [re.sub(r"//.*", "", text).split() for text in self.sources.values()]
        return hashlib.sha256(repr((code, self.defines)).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Kernel:
    case: Case
    config: Config
    arch: Architecture
    """Whose source and configuration these are."""
    card_arch: str

    @property
    def is_own(self) -> bool:
        return self.arch.number == architectures.number_of(self.card_arch)

    @property
    def is_native(self) -> bool:
        """Whether this is the card's own way to do the work."""
        if self.case.kernel_arch:
            return False
        return self.is_own or self.case.pipe is Pipe.VECTOR

    @property
    def tuning_key(self) -> TuningKey:
        owner = self.arch.name if self.case.kernel_arch else self.card_arch
        return owner, self.case.types, Ability.needed_by(self.case)

    @property
    def program(self) -> Program:
        defines: Defines = self.config.defines(self.case)
        if self.case.op is Op.GEMM:
            defines["SOURCE_ARCH"] = self.arch.number
        target = self.arch.target if self.is_own else self.card_arch
        return Program(self.config.family, target, tuple(sorted(defines.items())))

    @property
    def id(self) -> str:
        return f"{self.config.family}-{self.program.digest}"


def choose(case: Case, card_arch: str, tuning: Tuning | None = None) -> Kernel:
    """The kernel for a planned case. Raises UnsupportedError, with the reason, if there is none."""
    arch = _borrow(case.kernel_arch, card_arch) if case.kernel_arch else None
    owner = arch.name if arch else card_arch
    arch = arch or architectures.for_card(card_arch)
    ability = Ability.needed_by(case)
    if ability not in arch.configs:
        raise UnsupportedError(f"no {case.dtype} on the {ability.pipe} pipe for {owner}")
    default = Kernel(case, arch.configs[ability], arch, card_arch)
    config = (tuning or {}).get(default.tuning_key, default.config)
    if reason := config.lacks(case):
        raise UnsupportedError(reason)
    return replace(default, config=config)


def shipped(card_arch: str) -> Iterator[Kernel]:
    """The kernel of each type that a card can run, for a large square shape in layout tn."""
    for op, dtype, pipe in architectures.for_card(card_arch).configs:
        if op is Op.ADAM:
            yield choose(Case(dtype, dtype, op, pipe, elements=2**27), card_arch)
            continue
        for out_dtype in dtype.outputs if pipe is Pipe.MATRIX else [dtype]:
            yield choose(Case(dtype, out_dtype, op, pipe, Shape(8192, 8192, 8192)), card_arch)


def _borrow(wanted: str, card_arch: str) -> Architecture:
    arch, card = architectures.named(wanted), architectures.number_of(card_arch)
    if arch.number > card or (arch.target != arch.name and arch.number != card):
        raise UnsupportedError(f"{card_arch} cannot run the kernels of {arch.name}")
    return arch


@functools.cache
def _with_includes(name: str) -> Mapping[str, str]:
    sources = {name: (resources.files(__package__) / "cuda" / name).read_text()}
    for header in re.findall(r'^#include "(.+)"', sources[name], re.MULTILINE):
        sources |= _with_includes(header)
    return sources
