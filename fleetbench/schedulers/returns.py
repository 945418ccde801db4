"""What a node that was taken out must do before it returns.

The views say whether a device fails. This adds that each GPU of the node has since passed the cases
that failed there, and all of `standard`; and that a second drain for one GPU waits for `accept`.
"""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from fleetbench.agent import planning
from fleetbench.aggregator.database import Database
from fleetbench.plumbing.errors import InputError
from fleetbench.schedulers import names
from fleetbench.schemas import ops
from fleetbench.schemas.case import DEFAULT_SEED, Case, Impl, Scope
from fleetbench.schemas.device import Device, Node
from fleetbench.schemas.ops.links import LinkCase
from fleetbench.schemas.plan import Target
from fleetbench.schemas.suite import seeded_cases

Row = dict[str, Any]
Key = tuple[str, bool]
"""A case's id, and whether it is run by a vendor's library. A link case goes by its operation."""

_OUTAGES = """
    SELECT node, action, scheduler, device_id, run_id, reason, began_at FROM outages
    WHERE ended_at IS NULL ORDER BY began_at"""
_LAST_ANSWERS = """
    SELECT node, device_id, case_id, impl, arg_max(status, place) AS status,
        arg_max(memory_bytes, place) AS memory_bytes, max(place) AS place
    FROM counted
    WHERE node IN $nodes AND source = 'fleetbench' AND NOT is_missing(status)
    GROUP BY node, device_id, case_id, impl ORDER BY place DESC"""
_LAST_SWAPS = """
    WITH arrivals AS (
        SELECT node, min(place) AS place FROM counted
        WHERE node IN $nodes AND device_id IN (SELECT replaced_by FROM devices)
        GROUP BY node, device_id
    )
    SELECT node, max(place) AS place FROM arrivals GROUP BY node"""
# Where it can, the very result of the finding, as a wrong result may need its data to recur.
_FAILED_RESULTS = """
    SELECT DISTINCT ON (found.node, case_id, impl, close_logged_at)
        found.node AS failed_on, close_logged_at, counted.*
    FROM incident_findings AS found JOIN counted USING (device_id, case_id, impl)
    WHERE found.node IN $nodes AND counted.node IN $nodes AND source = 'fleetbench'
    ORDER BY counted.run_id = found.run_id DESC, place DESC"""

_LINK_PASSES = """
    SELECT device_id, op, max(place) AS place
    FROM (SELECT *, unnest(device_ids) AS device_id FROM link_checks)
    WHERE is_good AND source = 'fleetbench' AND list_has_any(nodes, $nodes) GROUP BY ALL"""


class Outage(NamedTuple):
    """A row of the view `outages` that has not ended."""

    node: str
    action: str
    scheduler: str | None
    device_id: str | None
    run_id: str
    """What the node did up to this run does not count towards its return."""
    reason: str
    began_at: datetime


class ReturnPolicy:
    """Nodes go by the store's names."""

    def __init__(self, database: Database, seed: int = DEFAULT_SEED) -> None:
        """`seed` is for the data of `standard`, if its cases are to be run."""
        self._database = database
        self._standard = seeded_cases(seed, "standard", {})
        self.outages: dict[str, list[Outage]] = {}
        """Of each node that is out as far as the store knows, the earliest first."""
        if outages := [Outage(**row) for row in database.fetch(_OUTAGES)]:
            self._load(outages)

    def gpus(self, node: str) -> list[Row]:
        """Those that should be there."""
        return [row for row in self._devices[node] if row["state"] != "retired"]

    def repeat_drains(self, outage: Outage) -> list[Row]:
        """The GPUs for which the node awaits `accept`."""
        key = (outage.node, outage.run_id)
        return [row for row in self._repeats if (row["node"], row["run_id"]) == key]

    def needs_partners(self, node: str) -> bool:
        """Whether it failed a case that takes a second node."""
        return any(case.scope is Scope.PAIR for case in self._failed_cases(node))

    def required(self, target: Target) -> tuple[Case, ...]:
        """The failed cases that fit the device, on their own data, and then `standard`."""
        planned: dict[Key, Case] = {}
        for case in (*self._failed_cases(target.node.name), *self._standard):
            with contextlib.suppress(InputError):  # it was sized for a larger card
                (own,) = planning.assign([target], [case])[0].cases
                planned.setdefault(_key(own, target), own)
        return tuple(planned.values())

    def untested(self, target: Target) -> tuple[Case, ...]:
        """Those of the required cases that the device has not passed since its node went out."""
        passed = self._passes(target.node.name, target.device_id)
        return tuple(case for case in self.required(target) if _key(case, target) not in passed)

    def lacks(self, node: str) -> Iterator[tuple[str, Sequence[Case]]]:
        """Each GPU that is not ready, with its untested cases."""
        for gpu in self.gpus(node):
            # A case's size, and so its id, depends on the card's memory.
            sizes = (row["memory_bytes"] for row in self._answers_on(node, gpu["device_id"]))
            memory_bytes = next(filter(None, sizes), None)
            card = Device(
                "", 0, uuid=gpu["device_id"], vendor=gpu["vendor"], memory_bytes=memory_bytes
            )
            if untested := self.untested(Target(Node(node, ()), card, None, ())):
                yield gpu["device_id"], untested

    def _load(self, outages: Sequence[Outage]) -> None:
        fetch = self._database.fetch
        devices = fetch("FROM devices WHERE node NOT NULL ORDER BY pci_bus_id, device_id")
        # Release 0.1.0 recorded the scheduler's name for a node.
        stored = names.match({each.node for each in outages}, {row["node"] for row in devices})
        for outage in outages:
            self.outages.setdefault(stored.get(outage.node, outage.node), []).append(outage)
        nodes = list(self.outages)
        self._devices = _by([row for row in devices if row["source"] == "fleetbench"], "node")
        self._answers = _by(fetch(_LAST_ANSWERS, nodes=nodes), "device_id")
        self._failed = _by(fetch(_FAILED_RESULTS, nodes=nodes), "failed_on")
        has_links = any(row["link_round"] for rows in self._failed.values() for row in rows)
        self._link_passes = _by(fetch(_LINK_PASSES, nodes=nodes) if has_links else [], "device_id")
        self._places = {row["run_id"]: row["place"] for row in fetch("FROM run_order")}
        self._swapped_at = {row["node"]: row["place"] for row in fetch(_LAST_SWAPS, nodes=nodes)}
        self._repeats = fetch("FROM repeat_drains ORDER BY device_id")

    def _failed_cases(self, node: str) -> list[Case]:
        began_at = self.outages[node][-1].began_at
        rows = self._failed[node]
        rows = [r for r in rows if not r["close_logged_at"] or r["close_logged_at"] > began_at]
        return [case for row in rows for case in repeat_of(row)]

    def _passes(self, node: str, device_id: str) -> set[Key]:
        gpu = next((row for row in self.gpus(node) if row["device_id"] == device_id), None)
        if not gpu or gpu["state"] != "present" or gpu["stale"]:
            return set()
        first_place = self._first_place(node)
        links = (row for row in self._link_passes[device_id] if row["place"] >= first_place)
        return {(row["op"], False) for row in links} | {
            (row["case_id"], row["impl"] not in (Impl.FLEETBENCH, "numpy"))
            for row in self._answers_on(node, device_id)
            if row["place"] >= first_place and row["status"] in ("ok", "unsupported")
        }

    def _first_place(self, node: str) -> int:
        """Of the first run that counts. Swapping a card disturbs its neighbours, so they rerun."""
        run_id = self.outages[node][-1].run_id
        # Ids begin with their time, which places a run that has since been deleted.
        earlier = (place for other, place in self._places.items() if other < run_id)
        drained_at = self._places.get(run_id) or max(earlier, default=0)
        return int(max(drained_at + 1, self._swapped_at.get(node, 0)))

    def _answers_on(self, node: str, device_id: str) -> list[Row]:
        return [row for row in self._answers[device_id] if row["node"] == node]


def _key(case: Case, target: Target) -> Key:
    if isinstance(case, LinkCase):
        return case.op, False
    return case.id, case.impl is Impl.VENDOR and not target.device.is_cpu


def repeat_of(row: Row) -> list[Case]:
    """The case of a stored result, if it can be run again. A link case is repeated whole."""
    case = ops.case_of(row)
    return [case] if case and (isinstance(case, LinkCase) or case.id == row["case_id"]) else []


def _by(rows: Sequence[Row], column: str) -> defaultdict[str, list[Row]]:
    groups: defaultdict[str, list[Row]] = defaultdict(list)
    for row in rows:
        groups[row[column]].append(row)
    return groups
