"""Crosses devices with cases. It is pure: the same inventory always gives the same plan.

Sizes follow a device's total memory, never its free memory, so that its case ids never change.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from fleetbench.agent.ops import procedure_of
from fleetbench.agent.selection import Selection
from fleetbench.kernels import architectures
from fleetbench.plumbing.errors import InputError
from fleetbench.plumbing.text import format_bytes
from fleetbench.schemas.case import Case, Impl
from fleetbench.schemas.device import Device, Node
from fleetbench.schemas.plan import Plan, Target
from fleetbench.schemas.skus import Catalogue

_DEFAULT_SHARE = 0.5
_LARGEST_SHARE = 0.9  # the rest is for the context and the driver


def plan(
    nodes: Sequence[Node], cases: Iterable[Case], catalogue: Catalogue, selection: Selection
) -> Plan:
    """Raises InputError for a choice that matches nothing, or a case that a device cannot hold."""
    return assign(selection.apply(nodes, candidates(nodes, catalogue)).targets, cases)


def assign(chosen: Iterable[Target], cases: Iterable[Case]) -> Plan:
    """Gives each device the cases, with their pipes and sizes filled in."""
    wanted = [_with_known_arch(case) for case in cases]
    by_kind: dict[object, tuple[Case, ...]] = {}
    targets = []
    for target in chosen:
        d = target.device
        kind = (d.is_cpu, d.memory_bytes, d.abilities, d.own_impl, d.vendor_impl, bool(d.fault))
        if kind not in by_kind:
            by_kind[kind] = _cases_for(target, wanted)
        targets.append(Target(target.node, d, target.sku, by_kind[kind]))
    return tuple(targets)


def candidates(nodes: Sequence[Node], catalogue: Catalogue) -> list[Target]:
    """Each device once. Ray nodes on one machine all list its GPUs; a usable listing wins."""
    names = {device.name for node in nodes for device in node.devices if device.name}
    skus = {name: catalogue.identify(name) for name in names}
    found: dict[str, Target] = {}
    for node in nodes:
        for device in node.devices:
            target = Target(node, device, skus.get(device.name or ""), ())
            earlier = found.get(target.device_id)
            if earlier is None or (earlier.device.fault and not device.fault):
                found[target.device_id] = target
    return list(found.values())


def _with_known_arch(case: Case) -> Case:
    if case.kernel_arch is None:
        return case
    return replace(case, kernel_arch=architectures.named(case.kernel_arch).name)


def _cases_for(target: Target, wanted: Iterable[Case]) -> tuple[Case, ...]:
    planned: dict[tuple[str, str], Case] = {}
    for case in wanted:
        case = _sized(case, target.device)
        procedure_of(case).check_plan(case)
        _check_fit(case, target)
        key = (case.id, target.impl_of(case))
        # Cases that would give the same row run once: on the CPU, both impls are NumPy.
        if key not in planned or planned[key].impl is Impl.VENDOR:
            planned[key] = case
    return tuple(planned.values())


def _sized(case: Case, device: Device) -> Case:
    """The first size that leaves the device room to spare, or else the smallest."""
    sizes = list(case.sizes(device))
    return next((size for size in sizes if _fits(size, device, _DEFAULT_SHARE)), sizes[-1])


def _check_fit(case: Case, target: Target) -> None:
    device = target.device
    if device.fault or _fits(case, device, _LARGEST_SHARE):
        return
    card = target.sku.name if target.sku else target.device_id
    raise InputError(
        f"{case.id} needs {format_bytes(case.footprint)}, and may use {_LARGEST_SHARE:.0%} of "
        f"the {format_bytes(device.memory_bytes or 0)} of {card} on {target.node.name}; "
        "choose a smaller size"
    )


def _fits(case: Case, device: Device, share: float) -> bool:
    return not device.memory_bytes or case.footprint <= share * device.memory_bytes
