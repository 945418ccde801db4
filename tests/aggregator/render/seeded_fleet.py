"""A made-up fleet of 1,600 GPUs in 25 racks, with three weeks of nights and the usual troubles."""

import numpy as np
import pyarrow as pa

from fleetbench.aggregator.store import parquet
from fleetbench.aggregator.store.files import INCIDENTS, Store
from fleetbench.schemas.arrow import INCIDENT_LOG_SCHEMA
from tests.aggregator.history import History, day

NIGHTS = range(61, 81)
LAST = NIGHTS[-1]
RATES = {"H100-SXM": 690.0, "H200-SXM": 669.3, "L40S": 200.0, "L4": 55.0}
CASE = "gemm-bf16-8192x8192x8192-tn"
SECOND_CASE = "gemm-fp16-8192x8192x8192-tn"
HOT = range(8 * 17, 8 * 21, 2)  # half the cards of four nodes in one rack
HUNG, WRONG, CAPPED, WEAK = 8 * 2 + 3, 8 * 70 + 5, 8 * 9 + 1, 8 * 120
SLOW_AND_SICK, WARNED = 8 * 55 + 6, 8 * 60 + 1
BUSY, LOST, SKIPPED = range(8 * 30, 8 * 31), range(8 * 101, 8 * 102), range(8 * 44, 8 * 46)
PARTLY_BUSY, OVERDUE = 8 * 33 + 2, range(8 * 150, 8 * 152)
NEW_DRIVER = range(8 * 176, 8 * 200)
# The night on which each hung, and that on which it passed again.
REPAIRED = {42: (63, 64), 300: (68, 71), 301: (69, 70), 900: (75, 77)}


def node_of(gpu):
    return f"gpu{gpu // 8}"


def name_of(gpu):
    return f"{node_of(gpu)}/{gpu % 8}"


def id_of(gpu):
    return f"GPU-{gpu * 2654435761 % 2**32:08x}-0000-4000-8000-{gpu:012x}"


def serial_of(gpu):
    return f"1652{gpu:09}"


def sku_of(gpu):
    return list(RATES)[np.searchsorted([96, 144, 176], gpu // 8, side="right")]


def write_fleet(folder):
    past, rng = History(folder, noise=0.002), np.random.default_rng(1)
    for gpu, level in enumerate(rng.normal(1, 0.008, 1600)):
        _add_gpu(past, gpu, RATES[sku_of(gpu)] * level, rng)
    _log_repairs(folder)
    return past.save()


def _card(gpu):
    return {
        "device_id": id_of(gpu), "node": node_of(gpu), "sku": sku_of(gpu), "case_id": CASE,
        "pci_bus_id": f"0000:{0x18 + 0x10 * (gpu % 8):02x}:00.0", "serial": serial_of(gpu),
    }  # fmt: skip


def _add_gpu(past, gpu, rate, rng):
    card = _card(gpu) | {
        "labels": {"rack": f"r{gpu // 64 + 1}"}, "pcie_gen": 5, "pcie_width": 16,
        "temperature_c": float(rng.integers(58, 64)), "remapped_rows": 0, "xids": [],
        "vbios": "96.00.99.00.0D", "ecc_enabled": True,
    }  # fmt: skip

    def add(nights, share=1.0, **columns):
        past.add(gpu, nights, rate * share, **card | columns)

    nights = NIGHTS[:-2] if gpu in SKIPPED else NIGHTS[:-10] if gpu in OVERDUE else NIGHTS
    add(nights)
    if gpu in HOT:
        heat = gpu % 5
        add(NIGHTS[-5:], 0.88 - heat / 100, temperature_c=85.0 + heat, clock_mhz=1200.0)
    if gpu in NEW_DRIVER:
        add(NIGHTS[-3:], 0.97, driver_version="580")
    if gpu in BUSY:
        add(LAST, status="busy", reason="another process holds it")
    if gpu in LOST:
        add(LAST, status="lost", reason="the node did not answer")
    if gpu // 8 == PARTLY_BUSY // 8:
        add(NIGHTS[-3:], 0.95, case_id=SECOND_CASE, dtype="fp16")
    if gpu == PARTLY_BUSY:
        add(LAST, case_id=SECOND_CASE, dtype="fp16", status="busy", reason="a job began")
    if gpu in REPAIRED:
        add(range(*REPAIRED[gpu]), status="timeout", reason="no answer within 120 s")
    if gpu == HUNG:
        add(NIGHTS[-4:], status="timeout", reason="no answer within 120 s")
    if gpu == WRONG:
        add(NIGHTS[-2], status="wrong", reason="3 elements differ, on SM 17")
    if gpu == CAPPED:
        add(NIGHTS[-2:], 0.8, power_limit_w=450.0, clock_mhz=1100.0)
    if gpu == WEAK:
        add(LAST, pcie_width=8)
    if gpu == SLOW_AND_SICK:
        add(NIGHTS[-6:], 0.9)
        add(LAST, 0.9, remap_pending=True, remapped_rows=1)
    if gpu == WARNED:
        add(LAST, rows_remapped_for_corrected=14, remapped_rows=14)
    for tokens, share in ((16, 0.06), (128, 0.45), (2048, 0.97)) if gpu % 64 == 63 else ():
        layer = {"case_id": f"gemm-bf16-6144x{tokens}x4096-tn", "case_name": "8B qkv"}
        add(nights[-1], share, **layer, driver_version="580" if gpu in NEW_DRIVER else "570")


def _log_repairs(folder):
    """As the runs of those nights would have logged them."""
    hang = {
        "schema_version": 1, "topic": "failure", "kind": "failure", "action": "reset",
        "cause_code": "timeout", "cause": "timeout: no answer within 120 s",
    }  # fmt: skip
    events = [
        _card(gpu) | hang | {"logged_at": day(night), "happened_at": day(night)} | event
        for gpu, nights in REPAIRED.items()
        for night, event in zip(
            nights, ({"event": "open"}, {"event": "close", "closed_by": "passed"}), strict=True
        )
    ]
    table = pa.Table.from_pylist(events, INCIDENT_LOG_SCHEMA)
    Store(folder).create(f"{INCIDENTS}/made-up.parquet", parquet.encode(table))
