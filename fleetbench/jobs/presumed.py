"""The inventory of nodes that have not joined yet, from what the scheduler and the store know."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from fleetbench.aggregator.database import peer_keys
from fleetbench.jobs.missing_devices import Known, Memory
from fleetbench.jobs.request import Request
from fleetbench.plumbing.errors import InputError
from fleetbench.schedulers import names
from fleetbench.schedulers.holds import Capacity
from fleetbench.schemas.device import CPU, UNSEEN, Access, Device, Node


def presumed_nodes(
    capacities: Mapping[str, Capacity], memory: Memory, request: Request
) -> list[Node]:
    """A node keeps the name that the store has for it, and its key is the scheduler's name."""
    if not capacities:
        raise InputError(f"{request.options.via} counts no GPU on any node")
    known: defaultdict[str, list[Known]] = defaultdict(list)
    for row in memory.known:
        if row["vendor"] != CPU:
            known[row["node"]].append(row)
    stored_names = {theirs: ours for ours, theirs in names.match(known, capacities).items()}
    asked = " ".join((*request.selection.labels, *peer_keys(request.options.peer_by))).casefold()
    nodes = []
    for key, capacity in sorted(capacities.items()):
        rows = known[name := stored_names.get(key, key)]
        cards = [replace(memory.device(row), index=at) for at, row in enumerate(rows)]
        # Numbered from 0, so that those which are left of one run are the same in the next.
        cards += (Device(UNSEEN, at) for at in range(capacity.gpus - len(rows)))
        labels = memory.labels.from_cluster(name)
        if capacity.labels:  # Slurm has none
            labels = {
                label: value
                for label, value in capacity.labels.items()
                if _is_of_interest(label) or label in labels or label.casefold() in asked
            }
        nodes.append(Node(name, tuple(cards), labels, key, access=Access.HOLD))
    return nodes


def _is_of_interest(label: str) -> bool:
    """A Kubernetes node has a hundred labels, most of them its operators' own."""
    return "/" not in label or label.startswith("topology.")
