"""Sorts a plan's link cases into steps, and those into the meetings of one node or two."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from fleetbench.agent.result_tracker import CaseResult, Work
from fleetbench.schemas.device import Device, Node
from fleetbench.schemas.ops.links import LinkCase
from fleetbench.schemas.plan import Target
from fleetbench.schemas.result import Outcome, ReasonCode, Status

NodeKey = tuple[str, str]
"""Several Ray nodes may share a machine's name, and one process cannot drive the GPUs of two."""


def node_key(target: Target) -> NodeKey:
    return target.node.name, target.node.key


@dataclass
class Step:
    """One copy, or one collective."""

    case: LinkCase
    members: tuple[str, ...]
    """Device ids, by rank."""
    rows: dict[str, tuple[int, int]] = field(default_factory=dict)
    """The indices of each row's target and case, by device id."""


class Part(NamedTuple):
    """One node's share of a meeting."""

    node: Node
    devices: dict[str, Device]
    is_alone: bool


@dataclass
class Meeting:
    """The steps that one node runs alone, or two run together, in one round."""

    parts: dict[NodeKey, Part] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)


def without_links(work: Work) -> Work:
    """The rest of the work. Link cases come last in a plan, so the others keep their indices."""
    rest = {}
    for at, target in work.items():
        if cases := tuple(case for case in target.cases if not isinstance(case, LinkCase)):
            rest[at] = target if len(cases) == len(target.cases) else replace(target, cases=cases)
    return rest


def without_partners(work: Work) -> list[CaseResult]:
    """The results of the link cases that cannot run."""
    here, results = _usable(work).keys(), []
    for at, place, case in _link_cases(work):
        if not case.partner_ids:
            reason = (case.place and case.place.refusal) or "the run gave the GPU no partner"
            outcome = Outcome(Status.UNSUPPORTED, reason, reason_code=ReasonCode.NO_PARTNER)
            results.append(CaseResult(at, place, outcome))
        elif not here >= set(case.partner_ids):
            reason = "a partner was not there, or could not be used"
            outcome = Outcome(Status.ERROR, reason, reason_code=ReasonCode.PARTNER_FAILED)
            results.append(CaseResult(at, place, outcome))
    return results


def meetings(work: Work) -> list[Meeting]:
    """In the order in which each node is to take them."""
    if not (cases := list(_link_cases(work))):
        return []
    targets = _usable(work)
    steps: dict[tuple[str, tuple[str, ...]], Step] = {}
    for at, place, case in cases:
        members = (work[at].device_id, *case.partner_ids)
        if case.partner_ids and all(name in targets for name in members):
            if case.is_collective:
                members = tuple(sorted(members, key=lambda name: _seat(targets[name])))
            step = steps.setdefault((case.id, members), Step(case, members))
            step.rows[work[at].device_id] = at, place
    found: dict[tuple[int, int, frozenset[NodeKey]], Meeting] = {}
    for step in sorted(steps.values(), key=_smallest_first):
        nodes = frozenset(node_key(targets[name]) for name in step.members)
        meeting = found.setdefault((step.case.round, len(nodes), nodes), Meeting())
        meeting.steps.append(step)
        for target in map(targets.__getitem__, step.members):
            part = meeting.parts.setdefault(
                node_key(target), Part(target.node, {}, len(nodes) == 1)
            )
            part.devices[target.device_id] = target.device
    return [found[key] for key in sorted(found, key=lambda key: key[:2])]


def _usable(work: Work) -> dict[str, Target]:
    return {target.device_id: target for target in work.values() if not target.device.fault}


def _link_cases(work: Work) -> Iterator[tuple[int, int, LinkCase]]:
    for at, target in work.items():
        for place, case in enumerate(target.cases):
            if isinstance(case, LinkCase) and not target.device.fault:
                yield at, place, case


def _seat(target: Target) -> tuple[NodeKey, int]:
    return node_key(target), target.device.index


def _smallest_first(step: Step) -> tuple[int, ...]:
    """A small step that hangs names a GPU or a NIC, so those come before the whole."""
    assert step.case.place
    place = step.case.place
    return step.case.is_collective, len(step.members), place.shift or 0, place.gpu_index or 0
