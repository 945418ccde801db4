"""What measuring and diagnosing share: the choice of devices, and where to look for them."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from fleetbench.agent.executor import Executor
from fleetbench.agent.selection import Selection
from fleetbench.api.progress import Progress
from fleetbench.schemas.catalogue import Catalogue
from fleetbench.schemas.device import CPU, Node
from fleetbench.schemas.errors import InputError
from fleetbench.schemas.text import plural

Names = str | Iterable[str] | None


def select(all_nodes: bool, node: Names, exclude: Names, sku: Names, gpu: Names) -> Selection:
    nodes, excluded, skus, gpus = map(_names, (node, exclude, sku, gpu))
    if not (all_nodes or nodes or excluded or skus or gpus):
        raise InputError("choose what to measure: --all-nodes, --node, --exclude, --sku or --gpu")
    return Selection(all_nodes, nodes, excluded, skus, gpus)


def load_catalogue(additions: str | os.PathLike[str] | None) -> Catalogue:
    additions = additions or os.environ.get("FLEETBENCH_SKUS")
    return Catalogue(Path(additions) if additions else None)


def no_gpu(nodes: Sequence[Node]) -> str:
    return (
        f"no GPU was found on {plural(len(nodes), 'node')}; "
        "add nodes that have GPUs, or measure CPUs with --backend cpu"
    )


def inventory(executor: Executor, backend: str | None, progress: Progress) -> list[Node]:
    progress.message(f"Using {executor.description}.")
    nodes = executor.inventory(backend)
    if backend != CPU and any(device.is_cpu for node in nodes for device in node.devices):
        progress.message("No GPU was found, so fleetbench measures the CPU.")
    return nodes


def _names(given: Names) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given or ())
