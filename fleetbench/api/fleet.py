"""What measuring and diagnosing share: the choice of devices, and where to look for them."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from fleetbench.agent import backends
from fleetbench.agent.executor import Executor
from fleetbench.agent.selection import Selection
from fleetbench.schemas.catalogue import Catalogue
from fleetbench.schemas.device import CPU, Node
from fleetbench.schemas.errors import InputError, unknown

Names = str | Iterable[str] | None


def select(all_nodes: bool, node: Names, exclude: Names, sku: Names, gpu: Names) -> Selection:
    nodes, excluded, skus, gpus = map(_names, (node, exclude, sku, gpu))
    if not (all_nodes or nodes or excluded or skus or gpus):
        raise InputError("choose what to measure: --all-nodes, --node, --exclude, --sku or --gpu")
    return Selection(all_nodes, nodes, excluded, skus, gpus)


def load_catalogue(additions: str | os.PathLike[str] | None) -> Catalogue:
    additions = additions or os.environ.get("FLEETBENCH_SKUS")
    return Catalogue(Path(additions) if additions else None)


def check_backend(name: str | None) -> str | None:
    if name is None:
        return None
    known = backends.registered()
    for spelling in (name, name.strip().lower()):
        if spelling in known:
            return spelling
    raise unknown("back end", name, known)


def this_machine() -> Executor:
    from fleetbench.agent.local import LocalExecutor

    return LocalExecutor()


def cluster(address: str | None) -> Executor:
    from fleetbench.agent.cluster import ClusterExecutor

    return ClusterExecutor(address)


def fell_back_to_cpu(nodes: Sequence[Node], backend: str | None) -> bool:
    return backend != CPU and any(device.is_cpu for node in nodes for device in node.devices)


def _names(given: Names) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given or ())
