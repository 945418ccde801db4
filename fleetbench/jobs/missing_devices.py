"""Devices that should be here and are not, by the store's memory and by `--expect`.

Each becomes a target with a fault, so that it is chosen, planned and counted as any other.
"""

import dataclasses
import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from fleetbench.aggregator.database import Database
from fleetbench.jobs import settings
from fleetbench.jobs.expected_inventory import Expected
from fleetbench.jobs.labels import Labels
from fleetbench.jobs.request import Request
from fleetbench.schemas.device import CPU, Device, Fault, Node
from fleetbench.schemas.plan import Target
from fleetbench.schemas.result import ReasonCode, Status
from fleetbench.schemas.skus import Catalogue, Sku

Known = dict[str, Any]

_RETIRE = "or `fleetbench retire` it if it is gone for good"
_VANISHED = Fault(
    "the node no longer lists this device", f"check its bus and dmesg, {_RETIRE}", Status.LOST
)
_NODE_GONE = Fault(
    "the node has left the cluster",
    f"start Ray there, {_RETIRE}",
    Status.LOST,
    ReasonCode.NODE_GONE,
)
_NOT_JOINED = Fault(
    "the node is expected, and has not joined the cluster",
    "start Ray there, or take it out of the --expect file",
    Status.LOST,
    ReasonCode.NODE_GONE,
)
_VENDOR_OF = {"cuda": "nvidia", "hip": "amd"}


class Memory:
    """What the store knows of the fleet's cards. It is read at once, and outlasts the database."""

    def __init__(self, request: Request, past: Database | None) -> None:
        self.settings_of = settings.reader(request.store)
        self.known = known_devices(past) if past else []
        self.labels = Labels(request.expectation, past, self.settings_of)
        self.asked_by_gates = _asked_by_gates(past) if past else {}
        self._model = functools.cache(self._read_model)

    def device(self, row: Known, twin: Device | None = None) -> Device:
        """A known card, with what planning needs. `twin` is a working one of its SKU."""
        bare = Device(CPU if row["vendor"] == CPU else "", 0, row["sku"])
        return dataclasses.replace(
            twin or self._model(row["run_id"], row["sku"]) or bare,
            uuid=row["device_id"],
            vendor=row["vendor"],
            pci_bus_id=row["pci_bus_id"],
            serial=None,
            part_number=None,
            machine_serial=None,
            vbios=None,
            driver_version=None,
        )

    def _read_model(self, run_id: str, sku: str) -> Device | None:
        planned = settings.device(self.settings_of(run_id), sku)
        return planned or settings.device(self.settings_of(run_id, sku), sku)


def on_one_node(
    found: Sequence[Target], node: Node, request: Request, memory: Memory
) -> list[Target]:
    """`found`, and what this node lacks."""
    targets = with_vanished(found, [node], request, memory, departed=())
    if line := request.expectation.get(node.name.casefold()):
        own = dataclasses.replace(request, expectation={node.name.casefold(): line})
        targets = with_expected(targets, [node], own)
    return with_gates_met(targets, memory)


def with_vanished(
    found: Sequence[Target],
    nodes: Sequence[Node],
    request: Request,
    memory: Memory,
    departed: Collection[str],
) -> list[Target]:
    """`found`, and the devices that the store knows on these or departed nodes, and none lists."""
    here = {node.name: node for node in nodes}
    known = [row for row in memory.known if row["node"] in here or row["node"] in departed]
    swapped = {(t.node.name, t.device.pci_bus_id) for t in newcomers(found, known)}
    twins = {t.sku.name: t.device for t in found if t.sku and not t.device.fault}
    nameless: defaultdict[str, list[Target]] = defaultdict(list)
    for target in found:
        if not target.sku and not target.device.uuid:
            nameless[target.node.name].append(target)
    # A node that could not list its cards at all has not said that any is gone.
    unlisted_because = {
        name: fault
        for name, some in nameless.items()
        if len(some) == len(here[name].devices)
        and (fault := some[0].device.fault)
        and not some[0].device.pci_bus_id
    }
    absent, replaced = [], set()
    for row in _unlisted(found, request.options.backend, known):
        if row["node"] in departed:
            node = memory.labels.apply(Node(row["node"], ()), sees_cluster=False)
            fault = _NODE_GONE
        elif (row["node"], row["pci_bus_id"]) in swapped:
            continue
        elif stand_in := _take_stand_in(nameless[row["node"]], row):
            # The node knows that a card is amiss, and the store knows which.
            replaced.add(stand_in.device_id)
            node, fault = stand_in.node, stand_in.device.fault or _VANISHED
        else:
            node, fault = here[row["node"]], unlisted_because.get(row["node"], _VANISHED)
        device = dataclasses.replace(memory.device(row, twins.get(row["sku"])), fault=fault)
        absent.append(Target(node, device, Sku(row["sku"]), ()))
    return [*(target for target in found if target.device_id not in replaced), *absent]


def with_expected(
    targets: Sequence[Target], nodes: Sequence[Node], request: Request
) -> list[Target]:
    """`targets`, and a placeholder for each expected GPU that none of them accounts for."""
    here = {node.name.casefold(): node for node in nodes}
    by_node: defaultdict[str, list[Target]] = defaultdict(list)
    for target in targets:
        by_node[target.node.name.casefold()].append(target)
    for name, expected in request.expectation.items():
        held = by_node[name]
        unknown = Node(expected.node, (), expected.labels, file_labels=tuple(expected.labels))
        node = here.get(name) or (held[0].node if held else unknown)
        lacking = list(_lacking(node, held, expected, request.catalogue, has_joined=name in here))
        if lacking or any(target.device.fault for target in held):
            held += lacking
        else:  # the store can then end a finding that an earlier, wrong --expect file caused
            whole = dataclasses.replace(node, is_whole=True)
            held[:] = (dataclasses.replace(target, node=whole) for target in held)
    return [target for held in by_node.values() for target in held]


def with_gates_met(targets: Sequence[Target], memory: Memory) -> list[Target]:
    """Marks as whole each node that again has as many GPUs as its gate asked for.

    A gate cannot say which card it misses, so the store may know the one that comes back.
    """
    if not memory.asked_by_gates:
        return list(targets)
    counts = Counter(target.node.name for target in targets if not target.device.is_cpu)
    whole = {node for node, gpus in memory.asked_by_gates.items() if counts[node] >= gpus}
    whole -= {target.node.name for target in targets if target.device.fault}
    return [
        dataclasses.replace(t, node=dataclasses.replace(t.node, is_whole=True))
        if t.node.name in whole
        else t
        for t in targets
    ]


def _asked_by_gates(database: Database) -> dict[str, int]:
    """How many GPUs the gate expected, on each node where only a gate has missed one."""
    if not database.fetch("FROM device_status WHERE sku IS NULL LIMIT 1"):
        return {}
    asked = database.fetch(
        """WITH runs AS (
               SELECT node, count(DISTINCT results.device_id) AS gpus, any_value(tag) AS tag
               FROM (FROM device_status WHERE sku IS NULL AND state = 'absent')
               JOIN results USING (node, run_id) GROUP BY node, run_id
           )
           SELECT node, max(gpus) AS gpus FROM runs
           GROUP BY node HAVING bool_and(tag IS NOT DISTINCT FROM 'gate')"""
    )
    return {row["node"]: row["gpus"] for row in asked}


def _lacking(
    node: Node,
    held: Sequence[Target],
    expected: Expected,
    catalogue: Catalogue,
    has_joined: bool,
) -> Iterator[Target]:
    gpus = [target for target in held if not target.device.is_cpu]
    # A card that cannot say what it is may be any, and so is used last.
    unclaimed = sorted(gpus, key=lambda target: not target.sku)
    taken = {target.device_id for target in held}
    free = (i for i in itertools.count() if Device("", i).id_on(node.name) not in taken)
    for cards in sorted(expected.cards, key=lambda cards: -len(cards.sku or "")):
        fitting = [target for target in unclaimed if cards.fits(target, catalogue)][: cards.count]
        claimed = {target.device_id for target in fitting}
        unclaimed = [target for target in unclaimed if target.device_id not in claimed]
        for _ in range(cards.count - len(fitting)):
            cause = f"expected {cards}, and the node has {_census(gpus)}"
            fault = Fault(cause, "check the node, or correct the --expect file", Status.LOST)
            # With no SKU, its rows leave the reports once the node is whole. `--sku` sees the name.
            device = Device("", next(free), cards.sku, fault=fault if has_joined else _NOT_JOINED)
            yield Target(node, device, None, ())


def _census(gpus: Sequence[Target]) -> str:
    present = (t for t in gpus if not (t.device.fault and t.device.fault.status is Status.LOST))
    counts = Counter(target.sku.name if target.sku else "unknown" for target in present)
    return " and ".join(f"{count} x {sku}" for sku, count in sorted(counts.items())) or "none"


def known_devices(database: Database) -> list[Known]:
    return database.fetch(
        """SELECT device_id, node, sku, vendor, pci_bus_id, run_id FROM device_status
           WHERE source = 'fleetbench' AND state <> 'retired' AND sku IS NOT NULL
           ORDER BY node, pci_bus_id, device_id"""
    )


def newcomers(found: Sequence[Target], known: Sequence[Known]) -> list[Target]:
    """The working cards that are new to their node. One that was in the same slot is replaced."""
    placed = {(row["node"], row["device_id"]) for row in known}
    return [
        target
        for target in found
        if target.device.pci_bus_id
        and not target.device.fault
        and (target.node.name, target.device_id) not in placed
    ]


def _unlisted(found: Sequence[Target], backend: str | None, known: Sequence[Known]) -> list[Known]:
    """The known devices that the back end would list, and that are on no node."""
    ids = {target.device_id for target in found}
    vendors = {target.device.vendor for target in found} | {_VENDOR_OF.get(backend or "", backend)}
    return [
        row
        for row in known
        if row["device_id"] not in ids
        and (row["vendor"] in vendors if backend else row["vendor"] != CPU)
    ]


def departed_nodes(
    found: Sequence[Target],
    nodes: Sequence[Node],
    request: Request,
    memory: Memory,
    database: Database,
) -> set[str]:
    """The absent ones that, when they last answered, were in a cluster with one that is here."""
    here = {node.name for node in nodes}
    names = {row["node"] for row in _unlisted(found, request.options.backend, memory.known)} - here
    if not names:
        return set()
    runs = database.fetch(
        """WITH last_answer AS (
               SELECT node, arg_max(run_id, place) AS run_id FROM counted
               WHERE node IN (SELECT unnest($names)) AND source = 'fleetbench' AND status <> 'lost'
               GROUP BY node
           ),
           company AS (
               SELECT run_id, list(DISTINCT node) AS company FROM results
               WHERE run_id IN (SELECT run_id FROM last_answer) AND status <> 'lost'
               GROUP BY run_id
           )
           SELECT run_id, nodes, company
           FROM (SELECT run_id, list(node) AS nodes FROM last_answer GROUP BY run_id)
           JOIN company USING (run_id)""",
        names=list(names),
    )
    # A run may have measured a part of its cluster, and its settings name the whole.
    return {
        name
        for run in runs
        if here & {*run["company"], *memory.settings_of(run["run_id"]).get("nodes", ())}
        for name in run["nodes"]
    }


def _take_stand_in(nameless: list[Target], row: Known) -> Target | None:
    for address in (row["pci_bus_id"], None):
        for place, target in enumerate(nameless):
            if target.device.pci_bus_id == address:
                return nameless.pop(place)
    return None
