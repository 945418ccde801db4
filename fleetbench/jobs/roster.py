"""What a run through holds still has to measure on each node.

The plan was made before any node joined. As each arrives, its real cards take the place of the
presumed ones, here and in the store.
"""

import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from fleetbench.agent import planning
from fleetbench.aggregator.store.writer import RunWriter
from fleetbench.jobs import missing_devices, settings
from fleetbench.jobs.missing_devices import Memory
from fleetbench.jobs.request import Request
from fleetbench.jobs.suspects import only_suspects
from fleetbench.schemas.device import UNSEEN, Device, Node
from fleetbench.schemas.plan import Plan, Result, Target


class Roster:
    """Nodes go by the scheduler's names. Any thread may call it."""

    def __init__(
        self,
        plan: Plan,
        presumed: Sequence[Node],
        request: Request,
        memory: Memory,
        writer: RunWriter,
    ) -> None:
        self._request, self._memory, self._writer = request, memory, writer
        self._is_resumed = request.options.resume is not None
        self._presumed = {node.key: node for node in presumed}
        self._keys = {node.name: node.key for node in presumed}
        self._left: defaultdict[str, dict[str, Target]] = defaultdict(dict)
        """By node and device id, with the cases that have no result yet."""
        for target in plan:
            if target.cases and not target.device.fault:
                self._left[target.node.key][target.device_id] = target
                self._presumed[target.node.key] = target.node  # with the labels of --expect
        self._planned_on = {target.device_id: target.node.key for target in plan}
        self._arrived_on: dict[str, str] = {}
        self._described = {t.sku.name for t in plan if t.sku and t.device.abilities}
        """The SKUs that the run's settings describe."""
        self._lock = threading.Lock()

    @property
    def nodes(self) -> list[str]:
        with self._lock:
            return [node for node, left in self._left.items() if left]

    def left_on(self, node: str) -> Plan:
        with self._lock:
            return tuple(self._left[node].values())

    def arrive(self, key: str, found: Node, given: int, is_whole: bool) -> Plan:
        """The chosen cards of a node, each with the cases that it still owes, if any.

        Its hold has `given` GPUs, which may be all that the node offers.
        """
        presumed = self._presumed[key]
        node = replace(found, name=presumed.name, labels=presumed.labels)
        known = [card for card in presumed.devices if card.backend != UNSEEN]
        # A site may keep a card from its scheduler, and so out of our sight.
        sees_all = is_whole and given >= len(known)
        real = planning.candidates([node], self._request.catalogue)
        if sees_all:
            listed = {target.device_id for target in real}
            real = [
                target  # a card that has turned up on another node has not vanished
                for target in missing_devices.on_one_node(real, node, self._request, self._memory)
                if target.device_id in listed or self._arrived_on.get(target.device_id, key) == key
            ]
        new = [target for target in real if self._arrived_on.get(target.device_id) != key]
        chosen = self._request.selection.admitted(real) | {t.device_id for t in self.left_on(key)}
        due = {
            t.device_id: t for t in self._due(key, [t for t in new if t.device_id in chosen], known)
        }
        with self._lock:
            left = self._left[key]
            before = _displaced(left, real, new, known, sees_all)
            for target in before:
                del left[target.device_id]
            for device_id in (target.device_id for target in new):
                self._arrived_on[device_id] = key
                if moved := self._left[self._planned_on.get(device_id, key)].pop(device_id, None):
                    before.append(moved)
            left |= due
            self._writer.replan(before, tuple(due.values()))
            self._describe(due.values())
            owed = {device_id: target.cases for device_id, target in left.items()}
        return tuple(
            replace(t, cases=owed.get(t.device_id, ())) for t in real if t.device_id in chosen
        )

    def exchange(self, before: Plan, after: Plan) -> None:
        """Puts other cases in the place of all that these cards owe."""
        with self._lock:
            for target in before:
                self._left[self._keys[target.node.name]].pop(target.device_id, None)
            for target in (target for target in after if target.cases):
                self._left[self._keys[target.node.name]][target.device_id] = target
            self._writer.replan(before, after)

    def strike(self, results: Iterable[Result]) -> None:
        """These have been stored."""
        with self._lock:
            for target, case, _ in results:
                left = self._left[self._keys.get(target.node.name, "")]
                planned = left.pop(target.device_id, None)
                if planned and (cases := tuple(each for each in planned.cases if each != case)):
                    left[target.device_id] = replace(planned, cases=cases)

    def put_back(self, plan: Plan) -> None:
        """For another hold to measure again."""
        with self._lock:
            for target in plan:
                left = self._left[self._keys[target.node.name]]
                more = left[target.device_id].cases if target.device_id in left else ()
                left[target.device_id] = replace(target, cases=(*target.cases, *more))

    def _due(self, key: str, chosen: Sequence[Target], known: Sequence[Device]) -> Plan:
        """Of cards that arrive for the first time."""
        request, left = self._request, {t.device_id: t for t in self.left_on(key)}
        if request.options.suspects and not self._is_resumed:
            with request.database() as database:  # a new card changes what its neighbours owe
                return only_suspects(chosen, request, database)
        known_ids = {card.uuid for card in known}
        plan: list[Target] = []
        for target in chosen:
            planned = left.get(target.device_id)
            # Even a card that --stale has left out is a finding, if it has a fault today.
            is_news = target.device_id not in known_ids or (
                target.device.fault and not self._is_resumed
            )
            if planned and planned.sku and self._is_resumed:
                plan.append(replace(target, cases=planned.cases))
            elif planned or is_news:
                plan += planning.assign([target], request.cases)
        return tuple(plan)

    def _describe(self, targets: Iterable[Target]) -> None:
        """So that the next run can plan for such a card before it arrives."""
        for target in targets:
            if target.sku and not target.device.fault and target.sku.name not in self._described:
                self._described.add(target.sku.name)
                self._writer.add_settings(target.sku.name, settings.models([target]))


def _displaced(
    left: Mapping[str, Target],
    real: Sequence[Target],
    new: Sequence[Target],
    known: Sequence[Device],
    sees_all: bool,
) -> list[Target]:
    """The presumed cards that the `new` ones replace, or that turn out not to be there."""
    ids, expected = {t.device_id for t in real}, {*left, *(card.uuid for card in known)}
    same = [left[t.device_id] for t in new if t.device_id in left]
    absent = [t for t in left.values() if t.device_id not in ids]
    if sees_all:
        return same + absent
    slots = [t.device.pci_bus_id for t in new if t.device_id not in expected]
    swapped = [t for t in absent if t.device.pci_bus_id and t.device.pci_bus_id in slots]
    unseen = [t for t in absent if t.device.backend == UNSEEN]
    unseen.sort(key=lambda target: -target.device.index)
    return same + swapped + unseen[: len(slots) - len(swapped)]
