"""Gives the GPUs of a plan their partners. It is pure, like the rest of planning.

Like nodes stand in a ring, in the order of their names, and meet each neighbour in a round of its
own. So every node has two partners, a bad one is the only one to fail with both, and a fleet that
is split shows it: some neighbours must be on different sides.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from fleetbench.agent.links.steps import NodeKey, node_key
from fleetbench.schemas.case import Case, Scope
from fleetbench.schemas.ops.links import Gpu, LinkCase, Place
from fleetbench.schemas.plan import Plan, Target

Nodes = Mapping[NodeKey, Sequence[Target]]
Placed = Iterable[tuple[str, LinkCase]]
"""Cases, each with the id of its device."""

_ALONE = {
    Scope.NODE: "no other GPU of the node takes part",
    Scope.PAIR: "no other node with the same kind of GPUs takes part",
}


def with_partners(plan: Plan, chosen: Sequence[Target], is_named: bool) -> Plan:
    """Turns each link case into the steps that its GPU takes part in, after its other cases.

    `--stale` and `--suspects` may have left only some of the `chosen` devices in the plan. The rest
    of their nodes then join them, and so do the neighbours of those nodes. `is_named` says whether
    the user asked for the operations by name.
    """
    wanted: dict[str, tuple[LinkCase, list[Target]]] = {}
    for target in plan:
        for case in target.cases:
            if isinstance(case, LinkCase):  # by id, as suspects may have one case on several seeds
                wanted.setdefault(case.id, (case, []))[1].append(target)
    if not wanted:
        return plan
    placed: list[tuple[str, LinkCase]] = []
    for case, targets in wanted.values():
        able = by_node(t for t in chosen if _has_room(t, case) and not _refusal(t, is_named))
        due = {node_key(target) for target in targets if not target.device.fault}
        steps = list(_first_rounds(case, able, due))
        paired = {device_id for device_id, _ in steps}
        placed += steps
        for target in targets:
            if target.device_id not in paired:
                refusal = _refusal(target, is_named) or _ALONE[case.scope]
                index = None if target.device.fault else target.device.index
                placed.append((target.device_id, case.at(Place(index, refusal=refusal))))
    rest = {
        t.device_id: replace(t, cases=tuple(c for c in t.cases if not isinstance(c, LinkCase)))
        for t in plan
    }
    return extended(rest, chosen, placed)


def extended(plan: Mapping[str, Target], known: Iterable[Target], placed: Placed) -> Plan:
    """The plan, by device id, with these cases too. A copy's destination may be in it with none."""
    added: defaultdict[str, list[Case]] = defaultdict(list)
    partners: set[str] = set()
    for device_id, case in placed:
        added[device_id].append(case)
        partners.update(case.partner_ids)
    needed = (partners | added.keys()) - plan.keys()
    others = (replace(target, cases=()) for target in known if target.device_id in needed)
    targets = (*plan.values(), *others)
    return tuple(replace(t, cases=(*t.cases, *added[t.device_id])) for t in targets)


def steps_among(case: LinkCase, nodes: Iterable[Sequence[Target]], round: int) -> Placed:
    """Of one node alone, or of two together."""
    gpus = [[_as_gpu(target) for target in node] for node in nodes]
    return [(device_id, case.at(place)) for device_id, place in case.places(gpus, round)]


def by_node(targets: Iterable[Target]) -> Nodes:
    """Nodes are in the order of their names, with gpu2 before gpu10, and GPUs in that of index."""
    nodes: defaultdict[NodeKey, list[Target]] = defaultdict(list)
    for target in sorted(targets, key=lambda target: target.device.index):
        nodes[node_key(target)].append(target)
    return {key: nodes[key] for key in sorted(nodes, key=lambda key: (_naturally(key[0]), key))}


def like_nodes(nodes: Nodes) -> list[list[NodeKey]]:
    """Those that may be paired. A slower partner would look like a fault, or hide one."""
    kinds: defaultdict[object, list[NodeKey]] = defaultdict(list)
    for key, targets in nodes.items():
        kinds[frozenset((t.device.backend, t.sku and t.sku.name) for t in targets)].append(key)
    return list(kinds.values())


def ring(nodes: Sequence[NodeKey]) -> Iterator[tuple[int, NodeKey, NodeKey]]:
    """Each pair, with its round. An odd count would need a third round to close, and stays open."""
    is_closed = len(nodes) > 2 and len(nodes) % 2 == 0
    for at in range(len(nodes) if is_closed else len(nodes) - 1):
        yield 1 + at % 2, nodes[at], nodes[(at + 1) % len(nodes)]


def _first_rounds(case: LinkCase, able: Nodes, due: set[NodeKey]) -> Placed:
    if case.scope is Scope.NODE:
        for node in filter(due.__contains__, able):
            yield from steps_among(case, [able[node]], 1)
        return
    pairs = (pair for alike in like_nodes(able) for pair in ring(alike))
    for round, one, other in sorted(pairs, key=lambda pair: pair[0]):
        if one in due or other in due:
            yield from steps_among(case, [able[one], able[other]], round)


def _refusal(target: Target, is_named: bool) -> str | None:
    device = target.device
    if device.fault:
        return str(device.fault)
    if device.is_cpu:
        return "a CPU has no links to test"
    if (device.uuid or "").startswith("MIG-"):
        return "a MIG slice has no links to other GPUs"
    if device.vendor == "amd" and not is_named:
        return "traffic between AMD GPUs has hung hosts, so it runs only when --op names it"
    return None


def _has_room(target: Target, case: LinkCase) -> bool:
    return case.footprint < (target.device.memory_bytes or case.footprint + 1)


def _as_gpu(target: Target) -> Gpu:
    slots = 1 + max(device.index for device in (target.device, *target.node.devices))
    return Gpu(target.device_id, target.node.name, target.device.index, slots)


def _naturally(name: str) -> str:
    return re.sub(r"[0-9]+", lambda number: number[0].zfill(12), name)
