"""Made-up link results, as the links suite stores them. Each fleet is a SKU of its own."""

import itertools

import pyarrow as pa

from fleetbench.aggregator.store import parquet
from fleetbench.aggregator.store.files import Store
from fleetbench.schemas.arrow import SCHEMA
from fleetbench.schemas.ops.links import AllReduce, AllToAll, PeerCopy, Place
from tests.aggregator.history import USUAL, day, run_id

TONIGHT = 79
NVLINK = {"link_kind": "nvlink", "transport": "NVSwitch"}
INFINIBAND = {"link_kind": "infiniband", "transport": "NET/IB", "gpu_direct": True}
SOCKETS = {"link_kind": "socket", "transport": "NET/Socket", "gpu_direct": False}
WRONG = {"status": "wrong", "reason": "1 word differs"}
HANG = {"status": "timeout", "reason": "no end in 60 s"}
GONE = {"status": "lost", "reason_code": "node_gone", "reason": "its node left"}
PARTNER_FAILED = {"status": "error", "reason_code": "partner_failed"}


def sound(*_):
    return {}


def slow(share=0.5):
    return {"share": share}


class LinkFleet:
    """A `fault` gives what differs from a sound row: columns, or the `share` of its rate."""

    def __init__(self, name, nodes=8, gpus=8, sku=None):
        self.name, self.nodes, self.gpus, self.rows = name, nodes, gpus, []
        self.night, self.same = TONIGHT, {"sku": sku or name}

    def node(self, node):
        return f"{self.name}-{node}"

    def gpu(self, node, gpu):
        return f"{self.node(node)}/{gpu}"

    def on(self, night):
        self.night = night
        return self

    def compute(self):
        for node, gpu in itertools.product(range(self.nodes), range(self.gpus)):
            self.rows.append(USUAL | self._identity(node, gpu) | {"tflops": 100.0})
        return self

    def copies(self, fault=sound, nodes=None, rounds=(1,)):
        """`fault(node, source, destination, round)`"""
        for node, round in itertools.product(nodes or range(self.nodes), rounds):
            for gpu, other in itertools.permutations(range(self.gpus), 2):
                place = Place(gpu, (self.gpu(node, other),), None, (other - gpu) % self.gpus, round)
                self._add(PeerCopy, node, place, 370, NVLINK | fault(node, gpu, other, round))
        return self

    def reduces(self, fault=sound, nodes=None, rounds=(1,)):
        """`fault(node)`"""
        for node, round in itertools.product(nodes or range(self.nodes), rounds):
            for gpu in range(self.gpus):
                others = tuple(self.gpu(node, each) for each in range(self.gpus) if each != gpu)
                self._add(
                    AllReduce, node, Place(gpu, others, round=round), 470, NVLINK | fault(node)
                )
        return self

    def pairs(self, fault=sound, more=(), ring=True):
        """Each node with its two neighbours, and then the pairs in `more`.

        `fault(node, partner, rail)` has None as the rail of a whole pair.
        """
        last = self.nodes - self.nodes % 2 if ring else 0
        rounds = [(1 + first % 2, first, (first + 1) % self.nodes) for first in range(last)]
        rounds = rounds[:1] if self.nodes == 2 else rounds
        for round, *pair in [*rounds, *((3 + at, *pair) for at, pair in enumerate(more))]:
            for (node, partner), gpu in itertools.product((pair, pair[::-1]), range(self.gpus)):
                everyone = (self.gpu(*each) for each in itertools.product(pair, range(self.gpus)))
                whole = tuple(each for each in everyone if each != self.gpu(node, gpu))
                steps = [(gpu, (self.gpu(partner, gpu),), 48), (None, whole, 92)]
                for rail, others, rate in steps[: self.gpus]:
                    place = Place(gpu, others, self.node(partner), round=round)
                    self._add(AllToAll, node, place, rate, INFINIBAND | fault(node, partner, rail))
        return self

    def _identity(self, node, gpu):
        return self.same | {
            "run_id": run_id(self.night),
            "measured_at": day(self.night),
            "node": self.node(node),
            "device_id": self.gpu(node, gpu),
            "pci_bus_id": f"0000:{gpu + 1:02x}:00.0",
        }

    def _add(self, operation, node, place, rate, columns):
        case = operation(link_bytes=2**28, place=place)
        row = {"schema_version": 1, "method_version": 1, "source": "fleetbench", "status": "ok"}
        row |= case.columns() | {"impl": "fleetbench"} | self._identity(node, place.gpu_index)
        row |= columns
        if row["status"] == "ok":
            row["gb_per_s"] = rate * row.get("share", 1) * (1 - len(self.rows) % 7 / 500)
        self.rows.append(row)


def save(folder, *fleets):
    """Stores the rows that the fleets have gained since it was last called."""
    table = pa.Table.from_pylist([row for fleet in fleets for row in fleet.rows], SCHEMA)
    number = len(list(folder.glob("results/*")))
    Store(folder).create(f"results/{number}.parquet", parquet.encode(table))
    for fleet in fleets:
        fleet.rows.clear()
    return folder


def bad_nodes(*nodes, columns=None, rail=...):
    """A fault of each pair that holds one of these nodes, on one rail or on all."""

    def fault(node, partner, own_rail):
        is_hit = {node, partner} & set(nodes) and (rail is ... or own_rail in (rail, None))
        return (columns or slow()) if is_hit else {}

    return fault


def bad_gpu(node, gpu, columns=None):
    return lambda own, *path: (columns or slow()) if own == node and gpu in path[:2] else {}


def split(*group):
    return lambda node, partner, _: slow(0.25) if (node in group) != (partner in group) else {}
