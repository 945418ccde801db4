"""Runs with made-up outcomes, written as a real run writes them."""

from datetime import UTC, datetime, timedelta

from fleetbench.aggregator import user_query
from fleetbench.aggregator.database import Database
from fleetbench.aggregator.store.files import Store
from fleetbench.aggregator.store.writer import RunWriter
from fleetbench.schemas.device import Device, Node
from fleetbench.schemas.plan import Result, Target
from fleetbench.schemas.result import Outcome, Rates, Status
from fleetbench.schemas.skus import Catalogue
from fleetbench.schemas.suite import cases
from tests import standin

(BF16,) = cases(dtype="bf16", pipe="matrix", shape="8192x8192x8192")
(FP64,) = cases(dtype="fp64", pipe="vector", shape="4096x4096x4096")
(ADAM,) = cases(op="adam", pipe="vector", elements=2**27)
_CATALOGUE = Catalogue()


def gpu(model="A100", index=0, node="n1", work=(BF16,), labels=None):
    device = standin.card(model, index, node)
    sku = _CATALOGUE.identify(device.name)
    return Target(Node(node, (device,), labels or {}), device, sku, tuple(work))


def placeholder(node="n1", work=(BF16,)):
    device = Device("standin", 0)
    return Target(Node(node, (device,)), device, None, tuple(work))


def ok(tflops=None, days_ago=0, **rates):
    measured_at = datetime.now(UTC) - timedelta(days=days_ago)
    return Outcome(Status.OK, rates=Rates(tflops, **rates), measured_at=measured_at)


def outcome(status, reason=None):
    return Outcome(Status(status), reason)


def record(folder, *answers, tag=None, publish=True):
    """Each answer is a target, then an outcome for each case, as far as it got."""
    writer = RunWriter(Store(folder), tag)
    writer.begin(tuple(target for target, *_ in answers), {})
    for target, *outcomes in answers:
        writer.add(Result(target, *pair) for pair in zip(target.cases, outcomes, strict=False))
    writer.flush()
    if publish:
        writer.publish()
    return writer


def select(folder, sql):
    with Database(Store(folder)) as database:
        return user_query.select(database, sql)


def column(folder, sql):
    return [next(iter(row.values())) for row in select(folder, sql)]


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
