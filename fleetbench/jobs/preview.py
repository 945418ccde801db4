"""What a run would do, and about how long it would take."""

import heapq
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from fleetbench.agent.backends.base import Windows
from fleetbench.agent.executor import Options, seconds_until
from fleetbench.plumbing.text import format_duration, plural
from fleetbench.schemas.case import Case
from fleetbench.schemas.plan import Plan, Target

COLUMNS = ("node", "device_id", "sku", "cases", "estimated_s", "status", "reason")

# Beside the load itself. They fit the runs in benchmarks/h100-store.
_START_S, _CHECK_S = 5.0, 1.0
_USUAL_SHARE_OF_PEAK = 0.6


@dataclass(frozen=True)
class Preview:
    devices: list[dict[str, Any]] = field(hash=False)
    """In the plan's order. `status` is `pending`, unless the device is faulty or lost."""
    max_nodes: int
    estimated_s: float
    """If no GPU is busy and none hangs."""
    fits_deadline: bool


def preview(plan: Plan, options: Options) -> Preview:
    devices = []
    for target in plan:
        fault, sku = target.device.fault, target.sku.name if target.sku else None
        cases = [f"{c.id} {target.impl_of(c)}".removesuffix(" fleetbench") for c in target.cases]
        outcome = (str(fault.status), str(fault)) if fault else ("pending", None)
        values = (
            target.node.name,
            target.device_id,
            sku,
            cases,
            round(_device_s(target)),
            *outcome,
        )
        devices.append(dict(zip(COLUMNS, values, strict=True)))
    total_s = max(_ends_s(plan, options.max_nodes), default=0.0)
    return Preview(
        devices, options.max_nodes, total_s, total_s <= seconds_until(options.deadline_at)
    )


def shortfall(plan: Plan, options: Options) -> str | None:
    """What to say at the start of a run whose deadline cannot cover its plan."""
    if options.deadline_at is None:
        return None
    ends_s, left_s = _ends_s(plan, options.max_nodes), seconds_until(options.deadline_at)
    if not (late := sum(end_s > left_s for end_s in ends_s)):
        return None
    cure = "--max-nodes or --deadline" if len(ends_s) > options.max_nodes else "--deadline"
    return (
        f"This needs about {format_duration(max(ends_s))}, and the deadline leaves "
        f"{format_duration(left_s)}, so {late:,} of {plural(len(ends_s), 'node')} may not finish. "
        f"To cover all, raise {cure}."
    )


def longest_node_s(plan: Plan) -> float:
    return max(map(_device_s, plan), default=0.0)


def _ends_s(plan: Plan, max_nodes: int) -> list[float]:
    """When each node is done, if it starts as soon as there is room."""
    node_s: defaultdict[str, float] = defaultdict(float)
    for target in plan:
        if not target.device.fault:
            node_s[target.node.name] = max(node_s[target.node.name], _device_s(target))
    free_at, ends_s = [0.0] * min(max_nodes, len(node_s)), []
    for seconds in node_s.values():
        ends_s.append(free_at[0] + seconds)
        heapq.heapreplace(free_at, ends_s[-1])
    return ends_s


def _device_s(target: Target) -> float:
    if target.device.fault:
        return 0.0
    return _START_S + sum(_case_s(target, case) for case in target.cases)


def _case_s(target: Target, case: Case) -> float:
    if case.is_passive or case.is_lacked_by(target.device):
        return 0.0
    windows = Windows().for_case(case)
    timed_s = case.burn_s or windows.timed_s
    if case.iterations and case.flops and (peak := target.peak(case)):
        timed_s = case.flops * case.iterations / (_USUAL_SHARE_OF_PEAK * peak * 1e12)
    return windows.warm_s + timed_s + _CHECK_S
