"""What a run would do, and about how long it would take."""

import heapq
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from fleetbench.agent.backends.base import Windows
from fleetbench.agent.executor import Options, seconds_until
from fleetbench.agent.links.pairing import with_partners
from fleetbench.agent.links.steps import meetings
from fleetbench.plumbing.text import format_duration, plural
from fleetbench.schemas.case import Case, Scope
from fleetbench.schemas.ops.links import LinkCase
from fleetbench.schemas.plan import Plan, Target

COLUMNS = ("node", "device_id", "sku", "cases", "estimated_s", "status", "reason")

# Beside the load itself. They fit the runs in benchmarks/h100-store.
_START_S, _CHECK_S = 5.0, 1.0
_USUAL_SHARE_OF_PEAK = 0.6
# Link cases are mostly set-up. These are generous guesses, as none has run between two real GPUs.
_CONTEXT_S, _COPY_S, _COLLECTIVE_S, _RANK_S = 1.0, 0.15, 2.0, 0.4


@dataclass(frozen=True)
class Preview:
    devices: list[dict[str, Any]] = field(hash=False)
    """In the plan's order. `status` is `pending`, unless the device is faulty or lost."""
    max_nodes: int
    estimated_s: float
    """If no GPU is busy and none hangs."""
    fits_deadline: bool


def preview(plan: Plan, options: Options) -> Preview:
    devices, link_s = [], _link_s(plan)
    for target in (target for target in plan if target.cases):
        fault, sku = target.device.fault, target.sku.name if target.sku else None
        cases = [f"{c.id} {target.impl_of(c)}".removesuffix(" fleetbench") for c in target.cases]
        outcome = (str(fault.status), str(fault)) if fault else ("pending", None)
        values = (
            target.node.name,
            target.device_id,
            sku,
            cases,
            round(_device_s(target) + link_s[target.node.name]),
            *outcome,
        )
        devices.append(dict(zip(COLUMNS, values, strict=True)))
    total_s = max(_ends_s(plan, options), default=0.0)
    only_links = not any(map(_device_s, plan))
    max_nodes = options.max_link_nodes if only_links else options.max_nodes
    return Preview(devices, max_nodes, total_s, total_s <= seconds_until(options.deadline_at))


def shortfall(plan: Plan, options: Options) -> str | None:
    """What to say at the start of a run whose deadline cannot cover its plan."""
    if options.deadline_at is None:
        return None
    ends_s, left_s = _ends_s(plan, options), seconds_until(options.deadline_at)
    if not (late := sum(end_s > left_s for end_s in ends_s)):
        return None
    cure = "--max-nodes or --deadline" if len(ends_s) > options.max_nodes else "--deadline"
    return (
        f"This needs about {format_duration(max(ends_s))}, and the deadline leaves "
        f"{format_duration(left_s)}, so {late:,} of {plural(len(ends_s), 'node')} may not finish. "
        f"To cover all, raise {cure}."
    )


def longest_node_s(plan: Plan) -> float:
    return max(map(_device_s, plan), default=0.0) + max(_link_s(plan).values(), default=0.0)


def _ends_s(plan: Plan, options: Options) -> list[float]:
    """When each node is done. Link cases begin once all the others have ended."""
    node_s: defaultdict[str, float] = defaultdict(float)
    for target in plan:
        if not target.device.fault:
            node_s[target.node.name] = max(node_s[target.node.name], _device_s(target))
    ends_s = dict(zip(node_s, _in_turn(node_s, options.max_nodes), strict=True))
    links_at, link_s = max(ends_s.values(), default=0.0), _link_s(plan)
    for node, end_s in zip(link_s, _in_turn(link_s, options.max_link_nodes), strict=True):
        ends_s[node] = links_at + end_s
    return list(ends_s.values())


def _in_turn(node_s: Mapping[str, float], max_nodes: int) -> list[float]:
    """Each node starts as soon as there is room."""
    free_at, ends_s = [0.0] * min(max_nodes, len(node_s)), []
    for seconds in node_s.values():
        ends_s.append(free_at[0] + seconds)
        heapq.heapreplace(free_at, ends_s[-1])
    return ends_s


def _link_s(plan: Plan) -> defaultdict[str, float]:
    """Of each node's link cases, if none has to be tried again."""
    links = (case for target in plan for case in target.cases if isinstance(case, LinkCase))
    node_s: defaultdict[str, float] = defaultdict(float)
    if not (first := next(links, None)):
        return node_s
    placed = plan if first.place else with_partners(plan, plan, is_named=True)
    for meeting in meetings(dict(enumerate(placed))):
        steps_s = sum(
            _COLLECTIVE_S + _RANK_S * len(step.members) if step.case.is_collective else _COPY_S
            for step in meeting.steps
        )
        for part in meeting.parts.values():
            node_s[part.node.name] += _START_S + _CONTEXT_S * len(part.devices) + steps_s
    return node_s


def _device_s(target: Target) -> float:
    cases = [case for case in target.cases if case.scope is Scope.DEVICE]
    if target.device.fault or not cases:
        return 0.0
    return _START_S + sum(_case_s(target, case) for case in cases)


def _case_s(target: Target, case: Case) -> float:
    if case.is_passive or case.is_lacked_by(target.device):
        return 0.0
    windows = Windows().for_case(case)
    timed_s = case.burn_s or windows.timed_s
    if case.iterations and case.flops and (peak := target.peak(case)):
        timed_s = case.flops * case.iterations / (_USUAL_SHARE_OF_PEAK * peak * 1e12)
    return windows.warm_s + timed_s + _CHECK_S
