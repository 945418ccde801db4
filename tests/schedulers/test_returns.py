"""When a node returns, and what `--suspects` runs for it. tests/services walks the real thing."""

import time
from datetime import datetime, timedelta

import pyarrow as pa
import pytest

import fleetbench
from fleetbench.aggregator import decisions
from fleetbench.aggregator.store.files import open_store
from fleetbench.schedulers.base import NodeState
from fleetbench.schemas.result import Telemetry
from tests.schedulers.made_up import IN_SERVICE
from tests.scripted import Listener, column

pytestmark = pytest.mark.slow

SMALL = {"dtype": "bf16", "shape": "64x64x64"}
HANG, WRONG = ("timeout", "bf16-64x"), ("wrong", "bf16-64x")
STANDARD = len(fleetbench.cases())


@pytest.fixture
def drained(fleet):
    """Drains n1 for this fault of its second card."""

    def drain(fault):
        fleet.has("n1").faults["GPU-n1-1"] = fault
        fleet.submit(**SMALL)
        assert fleet.scheduler.out == ["n1"]
        return fleet

    return drain


def why_held(**options):
    ((_, step, reason, _),) = fleetbench.drain("slurm", **options).steps
    assert step == "hold"
    return reason


def incidents():
    rows = fleetbench.incidents().rows
    return [(row["kind"], row["closed_by"], bool(row["returned_at"])) for row in rows]


def test_a_swapped_cards_node_returns_once_every_gpu_has_passed_all(drained, hook):
    fleet = drained(WRONG)
    fleet.swap("n1", 1)
    fleet.submit(progress=(heard := Listener()), **SMALL)
    assert heard.messages[-1].removeprefix("Holding n1: ").removesuffix(".") == (
        f"GPU-n1-0, GPU-spare-0 must still pass {STANDARD} cases (`standard`, and any that failed):"
        " run `fleetbench submit --suspects --node n1 --drain slurm`"
    )
    fleet.submit(suspects=True, drain=None)
    assert len(fleet.ran) == 2 * STANDARD
    assert fleetbench.drain("slurm", dry_run=True, webhook=hook.url).steps[0].step == "return"
    assert (fleet.scheduler.out, hook.texts) == (["n1"], [])
    assert fleet.submit(suspects=True, webhook=hook.url).run_id is None
    assert (fleet.scheduler.out, "Returned n1: every GPU" in hook.texts[0]) == ([], True)
    assert incidents() == [("corruption", "swapped", True)]


def test_a_new_card_must_pass_the_case_that_failed(drained):
    fleet = drained(WRONG)
    fleet.swap("n1", 1)
    fleet.submit(progress=(heard := Listener()))
    assert heard.messages[-1].startswith(
        "Holding n1: GPU-n1-0, GPU-spare-0 must still pass gemm-bf16-64x64x64-tn: run"
    )
    fleet.submit(suspects=True)
    assert (len(fleet.ran), fleet.scheduler.out) == (2, [])
    seeds = fleetbench.query(
        "SELECT DISTINCT seed FROM results WHERE m = 64 AND op = 'gemm' "
        "AND case_id = 'gemm-bf16-64x64x64-tn'"
    )
    assert len(seeds) == 1


def was_drained(days_ago, monkeypatch):
    class Then(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) - timedelta(days=days_ago)

    step = pa.table({"kind": ["slurm"], "node": ["n1"], "device_id": ["GPU-n1-1"]})
    with monkeypatch.context() as patch:
        patch.setattr(decisions, "datetime", Then)
        for action in ("drain", "return"):
            decisions.record(open_store(None), action, [step], None, None)


def test_a_second_drain_for_one_gpu_within_30_days_awaits_accept(drained, monkeypatch):
    fleet = drained(HANG)
    fleet.faults.clear()
    fleet.submit(suspects=True, drain=None)
    was_drained(31, monkeypatch)
    assert fleetbench.drain("slurm", dry_run=True).held == 0
    was_drained(29, monkeypatch)
    assert why_held().startswith("it awaits `accept`, as it was drained for GPU-n1-1 on 20")
    fleetbench.accept(node="n1")
    assert fleetbench.drain("slurm").held == 0


def test_neither_another_store_nor_a_damaged_one_returns_a_node(drained, tmp_path):
    fleet = drained(HANG)
    fleet.faults.clear()
    fleet.submit(store=tmp_path / "other", progress=(heard := Listener()))
    assert "this store does not know why it was drained" in heard.messages[-1]
    (torn := tmp_path / "default-store" / "results" / "torn.parquet").write_text("PAR1")
    fleet.submit(suspects=True, progress=heard)
    assert heard.messages[-1].startswith("Holding n1: a damaged file")
    torn.unlink()
    assert fleetbench.drain("slurm").held == 0


def test_a_node_stays_ours_when_the_scheduler_replaces_our_reason(drained):
    fleet = drained(HANG)
    lost = NodeState(True, "gres/gpu count reported lower", is_reason_lost=True)
    fleet.scheduler.states["n1"] = lost._replace(unready="it is down")
    fleet.faults.clear()
    fleet.submit(suspects=True)
    assert why_held() == "it is down"
    fleet.scheduler.states["n1"] = lost
    assert (fleetbench.drain("slurm").held, fleet.scheduler.out) == (0, [])


@pytest.mark.parametrize("state", [IN_SERVICE, NodeState(True, "new fans")])
def test_a_node_that_someone_has_put_back_or_taken_over_is_no_longer_ours(drained, state):
    fleet = drained(HANG)
    fleet.scheduler.states["n1"] = state
    fleet.faults.clear()
    fleet.submit(**SMALL)
    fleet.scheduler.states["n1"] = NodeState(True, "Low RealMemory", is_reason_lost=True)
    assert (fleet.submit(suspects=True).run_id, fleet.scheduler.out) == (None, ["n1"])
    assert incidents() == [("failure", "passed", state is IN_SERVICE)]


@pytest.mark.parametrize(("fault", "kinds"), [("gone", ["missing"]), ("busy", [])])
def test_a_gates_failure_returns_though_no_command_saw_it_before_its_repair(fleet, fault, kinds):
    fleet.has("n1").submit(**SMALL)
    fleet.faults["GPU-n1-1"] = fault
    assert not fleet.prolog("n1").ok
    fleet.faults.clear()
    fleet.submit(suspects=True)
    assert fleet.scheduler.out == []
    assert incidents() == [(kind, "passed", True) for kind in kinds]


def test_the_gate_passes_the_events_that_a_return_has_cleared_until_a_reboot(fleet, monkeypatch):
    monkeypatch.setenv("FLEETBENCH_NODE", "n1")
    fleet.has("n1").sensors["GPU-n1-1"] = Telemetry(
        logged_events=("xid_54",), logged_times=(1,), ecc_uncorrected_since_load=2
    )
    assert not fleet.prolog("n1").ok
    fleet.submit(suspects=True)
    assert (fleet.scheduler.out, fleet.gate("n1").ok) == ([], True)
    monkeypatch.setattr(time, "clock_gettime", lambda _: 0)
    assert not fleet.gate("n1").ok


def test_a_reading_drains_a_busy_node_and_a_clean_one_does_not_return_it(fleet):
    fleet.has("n1").sensors["GPU-n1-1"] = Telemetry(remap_pending=True)
    fleet.submit(op="health")
    assert fleet.scheduler.out == ["n1"]
    fleet.sensors["GPU-n1-1"] = Telemetry(remap_pending=False)
    assert fleet.submit(op="health").ok
    assert fleet.scheduler.out == ["n1"]
    fleet.submit(suspects=True)
    assert fleet.scheduler.out == []


def test_a_gate_and_a_run_on_the_node_leave_it_in_its_rack(fleet, stand_in, tmp_path, monkeypatch):
    monkeypatch.setenv("FLEETBENCH_NODE", "n1")
    (order := tmp_path / "order.csv").write_text("node,gpus,rack\nn1,2,r1\nn2,2,r2\n")
    small = {"dtype": "bf16", "shape": "64x64x64"}
    fleet.has("n1", "n2").submit(expect=order, drain=None, **small)
    fleet.swap("n1", 1)
    fleet.faults["GPU-spare-0"] = ("wrong", "")
    assert not fleet.gate("n1").ok
    found = fleetbench.findings(label="rack=r1").rows
    assert {row["device_id"] for row in found} == {"GPU-spare-0"}

    stand_in("Made-up", "n1")
    fleetbench.run(**small)
    racks = "SELECT DISTINCT node || ' ' || coalesce(labels['rack'], '') FROM devices ORDER BY 1"
    assert column(racks) == ["n1 r1", "n2 r2"]
