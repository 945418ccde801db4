"""The registry of operations, and the making of a case from its parameters."""

import dataclasses
import functools
import os
import typing
from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from fleetbench.plumbing.errors import InputError, RunError, describe, unknown
from fleetbench.plumbing.plugins import plugins
from fleetbench.schemas.case import Case, Impl
from fleetbench.schemas.ops.adam import Adam
from fleetbench.schemas.ops.alu import Alu
from fleetbench.schemas.ops.gemm import Gemm
from fleetbench.schemas.ops.health import Health
from fleetbench.schemas.ops.host_copy import HostCopy
from fleetbench.schemas.ops.links import AllReduce, AllToAll, PeerCopy
from fleetbench.schemas.ops.memory import Memory
from fleetbench.schemas.parameters import Parameter, word

_BUILT_IN: tuple[type[Case], ...] = (
    *(Gemm, Adam, Memory, HostCopy, Alu, Health),
    *(PeerCopy, AllReduce, AllToAll),
)
DEFAULT = _BUILT_IN[0]
"""The operation of a case that names none."""


def operations() -> Mapping[str, type[Case]]:
    """The built-in operations and the plug-ins, by name."""
    return _load(os.environ.get("FLEETBENCH_OPERATIONS"))


@functools.cache
def _load(listed: str | None) -> Mapping[str, type[Case]]:
    """`listed` is only the cache's key: searching the installed packages is slow."""
    found: dict[str, type[Case]] = {kind.op: kind for kind in _BUILT_IN}
    for name, target in plugins("operations").items():
        try:
            found[name] = resolve_name(target)
            own_name = found[name].op
        except Exception as error:
            raise RunError(f"the operation {name} cannot be loaded: {describe(error)}") from error
        if own_name != name:
            raise RunError(f"{target} is registered as {name}, and calls itself {own_name}")
    return found


def named(op: object, key: str = "op") -> type[Case]:
    if kind := operations().get(word(op, key)):
        return kind
    raise unknown(key, op, operations())


def parameters() -> dict[str, Parameter]:
    """Every parameter of every operation: `op`, the operations' own, then those that all take."""
    *first, last = operations()
    choose = Parameter("OP", f"{', '.join(first)} or {last}, in place of a suite.", named, True)
    shared = Case.parameter_fields()
    fields = [pair for kind in operations().values() for pair in kind.parameter_fields().items()]
    own = {key: field for key, field in fields if key not in shared}
    return {"op": choose} | {key: f.metadata["parameter"] for key, f in (own | shared).items()}


def make_case(values: Mapping[str, Any]) -> Case:
    """The case with these parameters, each already parsed by its `Parameter`."""
    own = dict(values)
    kind: type[Case] = own.pop("op", DEFAULT)
    for key in sorted(own.keys() - kind.parameter_fields().keys()):
        takers = [op for op, other in operations().items() if key in other.parameter_fields()]
        raise InputError(f"{key} applies to {' and '.join(takers)}, not to {kind.op}")
    return kind.from_parameters(own)


def case_of(row: Mapping[str, Any]) -> Case | None:
    """The case of a stored result, on the same data. None if the row does not say all of it."""
    try:
        given = named(row["op"]).parameters_of(row) | {"op": row["op"], "name": row["case_name"]}
        is_own = row["impl"] in (Impl.FLEETBENCH, "numpy")
        given["impl"] = Impl.FLEETBENCH if is_own else Impl.VENDOR
        given["kernel_arch"] = row["kernel_arch"] if row["borrowed"] else None
        known = parameters()
        return make_case({k: known[k].parse(v, k) for k, v in given.items() if v is not None})
    except InputError:
        return None


def to_json(case: Case) -> dict[str, Any]:
    return {"op": case.op, **vars(case)}


def from_json(stored: Mapping[str, Any]) -> Case:
    """Keys that the operation has no field for are ignored: format 1 stores them for all."""
    kind = named(stored["op"])
    hints = typing.get_type_hints(kind)

    def restore(name: str, value: Any) -> Any:
        make, *_ = typing.get_args(hints[name]) or [hints[name]]  # the X of `X | None`
        return make(*value) if isinstance(value, list) else make(value)

    names = [field.name for field in dataclasses.fields(kind) if stored.get(field.name) is not None]
    return kind(**{name: restore(name, stored[name]) for name in names})
