"""What nodes have and lack, found without measuring anything."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec

from fleetbench.agent.cluster import ClusterExecutor
from fleetbench.agent.local import LocalExecutor
from fleetbench.agent.planning import plan
from fleetbench.jobs import fleet
from fleetbench.notify.progress import Progress
from fleetbench.plumbing.names import Location, Names
from fleetbench.schemas.device import Fault, Node
from fleetbench.schemas.plan import Target
from fleetbench.schemas.result import Status
from fleetbench.schemas.skus import load_catalogue
from fleetbench.schemas.suite import cases

_NO_AMDSMI = (
    "`ray start` would count 0 GPUs here, as it finds AMD's only through amdsmi; "
    "cp -r /opt/rocm/share/amd_smi . && pip install ./amd_smi"
)


@dataclass(frozen=True)
class Diagnosis:
    nodes: tuple[Node, ...]
    """All that were found, whether chosen or not."""
    targets: tuple[Target, ...]
    """Every device that a run would expect, faulty ones too."""
    faults: Mapping[Fault, tuple[Target, ...]] = field(hash=False)
    advice: tuple[str, ...] = ()
    """What does not stop a run here, but would once this machine joins a cluster."""

    @property
    def ok(self) -> bool:
        """Whether a run would measure something, and meet no fault."""
        is_ready = any(not target.device.fault for target in self.targets)
        return is_ready and all(fault.status is Status.UNSUPPORTED for fault in self.faults)

    @property
    def rows(self) -> list[dict[str, object]]:
        """One for each device."""
        return [_row(target) for target in self.targets]


def doctor(
    *,
    all_nodes: bool = False,
    node: Names = None,
    exclude: Names = None,
    address: str | None = None,
    wheels: Location | None = None,
    backend: str | None = None,
    skus: Location | None = None,
    progress: Progress | None = None,
) -> Diagnosis:
    """Examines this machine, or a cluster if given an address or a choice of nodes."""
    is_cluster = all_nodes or node or exclude or address is not None
    selection = fleet.select(all_nodes or not (node or exclude), node, exclude, None, None, None)
    catalogue = load_catalogue(skus)
    with ClusterExecutor(address, wheels=wheels) if is_cluster else LocalExecutor() as executor:
        nodes = executor.inventory(backend)
    targets = plan(nodes, cases("quick"), catalogue, selection)
    fleet.announce(executor.description, targets, backend, progress or Progress())
    faults: dict[Fault, list[Target]] = {}
    for target in targets:
        if target.device.fault:
            faults.setdefault(target.device.fault, []).append(target)
    commonest_first = sorted(faults.items(), key=lambda item: -len(item[1]))
    grouped = {fault: tuple(found) for fault, found in commonest_first}
    has_amd = any(target.device.backend == "hip" for target in targets)
    is_uncounted = has_amd and not is_cluster and not find_spec("amdsmi")
    return Diagnosis(tuple(nodes), targets, grouped, (_NO_AMDSMI,) if is_uncounted else ())


def _row(target: Target) -> dict[str, object]:
    device, fault = target.device, target.device.fault
    return {
        "node": target.node.name,
        "device_id": target.device_id,
        "sku": target.sku.name if target.sku else None,
        "backend": device.backend,
        "arch": device.arch,
        "memory_bytes": device.memory_bytes,
        "pci_bus_id": device.pci_bus_id,
        "driver_version": device.driver_version,
        "status": str(fault.status if fault else Status.OK),
        "cause": fault.cause if fault else None,
        "cure": fault.cure if fault else None,
    }
