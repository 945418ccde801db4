"""Tuning files, as `kernels tune` writes them: configurations for a type, or for one shape."""

import dataclasses
from pathlib import Path
from typing import Any

from fleetbench.kernels import architectures
from fleetbench.kernels.architectures import Ability, config_from
from fleetbench.kernels.families import Config
from fleetbench.kernels.kernel import Tuning, TuningKey
from fleetbench.plumbing.errors import InputError, UnsupportedError, unknown
from fleetbench.plumbing.text import parse_toml, read_text
from fleetbench.schemas import ops
from fleetbench.schemas.ops.gemm import Shape
from fleetbench.schemas.suite import cases

_WHERE = ("arch", "op", "dtype", "pipe")


def read_tuning(path: Path) -> Tuning:
    return parse_tuning(read_text(path, "tuning file"), path)


def parse_tuning(text: str, path: object) -> Tuning:
    document = _lowered(parse_toml(text, path))
    tables = document.pop("kernel", None)
    if document:
        raise InputError(f"{path}: {unknown('key', next(iter(document)), ['kernel'])}")
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise InputError(f"{path} holds no [[kernel]] table")
    tuning: dict[TuningKey, Config] = {}
    for number, table in enumerate(tables, 1):
        try:
            key, config = _entry(_lowered(table))
            if tuning.setdefault(key, config) != config:
                raise InputError("an earlier entry is for the same architecture, type and shape")
        except (InputError, UnsupportedError) as error:
            raise InputError(f"{path}, kernel {number}: {error}") from None
    return tuning


def format_tuning(tuning: Tuning) -> str:
    lines = [
        "# Use with `fleetbench submit --tuning FILE`. Tuned kernels have their own kernel_id."
    ]
    for (arch, types, ability, shape), config in tuning.items():
        where = zip(_WHERE, (arch, ability.op, types, ability.pipe), strict=True)
        lines += ["", "[[kernel]]", *(f'{key} = "{value}"' for key, value in where)]
        lines += [f'shape = "{shape}"'] if shape else []
        lines += [f'family = "{config.family}"']
        lines += [f"{key} = {value}" for key, value in dataclasses.asdict(config).items()]
    return "\n".join(lines) + "\n"


def _entry(table: dict[str, Any]) -> tuple[TuningKey, Config]:
    if missing := [key for key in _WHERE if not isinstance(table.get(key), str)]:
        raise InputError(f"{missing[0]} must be given, in quotes")
    name, op, dtype, pipe = (table.pop(key) for key in _WHERE)
    name = architectures.canonical(name)
    is_typed = "dtype" in ops.named(op).parameter_fields()
    case, *_ = cases(op=op, dtype=dtype, pipe=pipe) if is_typed else cases(op=op)
    arch, ability = architectures.for_card(name), Ability.needed_by(case)
    is_shaped = "shape" in table and "shape" in case.parameter_fields()
    shape = Shape.parse(str(table.pop("shape"))) if is_shaped else None
    config = config_from(table)
    if ability not in arch.configs:
        raise InputError(f"{name} has no kernel for {case.dtype} on the {pipe} pipe")
    if config.family != arch.configs[ability].family:
        raise InputError(
            f"{name} runs this with {arch.configs[ability].family}, not {config.family}"
        )
    if not arch.admits(config, case.dtype):
        raise InputError(f"{config.family} cannot be built for {name} with {config}")
    return TuningKey(name, case.types, ability, shape), config


def _lowered(table: dict[str, Any]) -> dict[str, Any]:
    return {k.lower(): v.strip().lower() if isinstance(v, str) else v for k, v in table.items()}
