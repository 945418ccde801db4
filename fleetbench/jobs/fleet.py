"""What measuring and diagnosing share: the choice of devices, and where to look for them."""

from collections import defaultdict
from collections.abc import Sequence

from fleetbench.agent.selection import Selection
from fleetbench.notify.progress import Progress
from fleetbench.plumbing.errors import InputError
from fleetbench.plumbing.names import Names, as_names
from fleetbench.plumbing.text import abridge, plural
from fleetbench.schemas.device import CPU, Node
from fleetbench.schemas.plan import Plan


def select(
    all_nodes: bool, node: Names, exclude: Names, sku: Names, gpu: Names, label: Names
) -> Selection:
    nodes, excluded, skus, gpus, labels = map(as_names, (node, exclude, sku, gpu, label))
    if not (all_nodes or nodes or excluded or skus or gpus or labels):
        raise InputError(
            "choose what to measure: --all-nodes, --node, --label, --exclude, --sku or --gpu"
        )
    return Selection(nodes, excluded, skus, gpus, labels, all_nodes)


def no_gpu(nodes: Sequence[Node]) -> str:
    return (
        f"no GPU was found on {plural(len(nodes), 'node')}; "
        "add nodes that have GPUs, or measure CPUs with --backend cpu"
    )


def announce(place: str, targets: Plan, backend: str | None, progress: Progress) -> None:
    """Called once the plan stands, so that bad input gets its one line and no other."""
    progress.message(f"Using {place}.")
    if backend != CPU and any(target.device.is_cpu for target in targets):
        why = "SYCL has no GPU to drive here" if backend == "sycl" else "No GPU was found"
        progress.message(f"{why}, so fleetbench measures the CPU.")
    noted: defaultdict[str, set[str]] = defaultdict(set)
    for target in targets:
        if target.device.note:
            noted[target.device.note].add(target.node.name)
    for note, names in noted.items():
        progress.message(f"{note}: {abridge(sorted(names), 8)}.")
