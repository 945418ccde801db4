"""What hourly runs of `--op health` cost a store and `report findings`, before and after `prune`.

python benchmarks/hourly_readings.py FOLDER [--nodes 1250] [--days 7]

The fleet is made up, and is tested once a week. Three GPUs in ten have applications' Xids in their
logs, and gain one every few days. On one in twenty, the count of thermal slowdown grows each hour.
"""

import argparse
import resource
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import seeded_fleet
from reports import HERE, measure

import fleetbench
from fleetbench.aggregator.store import parquet, snapshot
from fleetbench.aggregator.store.files import Store

IDENTITY = "device_id, node, labels, serial, pci_bus_id, sku, arch, driver_version"
ZEROS = (
    *("hw_thermal_s", "power_brake_s", "pcie_replays_since_load", "nvlink_replays", "full_banks"),
    *("nvlink_recoveries", "nvlink_crc_errors", "ecc_corrected_lifetime", "remapped_rows"),
    *("ecc_uncorrected_lifetime", "ecc_uncorrected_since_load"),
)
SAME = dict.fromkeys(ZEROS, 0) | {
    "schema_version": 1, "method_version": 1, "source": "fleetbench", "vendor": "nvidia",
    "op": "health", "case_id": "health", "impl": "fleetbench", "status": "ok", "borrowed": False,
    "power_limit_w": 700.0, "pcie_gen": 5, "pcie_width": 16, "ecc_enabled": True,
    "remap_pending": False, "remap_failed": False, "recovery_action": "none",
    "sensor_error": "none", "throttle_reasons": ["sw_power_cap"], "ports": ["mlx5_0/1"],
    "port_gbps": [400.0], "port_downs": [0], "port_errors": [0], "port_symbol_errors": [0],
}  # fmt: skip


def write_readings(folder: Path, days: int) -> None:
    rng, store = np.random.default_rng(0), Store(folder)
    rows = fleetbench.query(f"SELECT DISTINCT ON (device_id) {IDENTITY} FROM results", folder)
    types = pa.schema(map(seeded_fleet.SCHEMA.field, rows.columns))
    fleet = pa.Table.from_pylist(rows, types)
    count, first = len(fleet), datetime.now(UTC) - timedelta(days=days)
    has_xids, is_warm = rng.random(count) < 0.3, rng.random(count) < 0.05
    xids = has_xids.astype(np.int32)
    for hour in range(24 * days):
        at = first + timedelta(hours=hour, minutes=30)
        xids += has_xids & (rng.random(count) < 0.01)
        offsets = np.concatenate([[0], np.cumsum(xids)]).astype(np.int32)
        times = int(first.timestamp()) + np.arange(offsets[-1]) - np.repeat(offsets[:-1], xids)
        columns = dict(zip(fleet.column_names, fleet.columns, strict=True)) | {
            "measured_at": pa.array(((at.timestamp() + 60 * rng.random(count)) * 1e6).astype(int)),
            "logged_events": pa.ListArray.from_arrays(offsets, pa.repeat("xid_13", offsets[-1])),
            "logged_times": pa.ListArray.from_arrays(offsets, times),
            "sw_thermal_s": pa.array(is_warm * 0.5 * hour),
            "temperature_c": pa.array(rng.integers(30, 75, count)),
            "clock_mhz": pa.array(15 * rng.integers(80, 132, count)),
            "power_w": pa.array(rng.integers(70_000, 700_000, count) / 1000),
        }
        run_id = f"{at:%Y%m%d-%H%M%S}-000001"
        name = f"results/{at:%Y/%m}/{run_id}.parquet"
        store.create(
            name, parquet.encode(seeded_fleet.complete(columns, SAME | {"run_id": run_id}))
        )
        snapshot.write_packs(store, name)


def show(what: str, store: Path) -> None:
    files = list(store.glob("results/**/*.parquet"))
    rows = sum(pa.parquet.read_metadata(file).num_rows for file in files)
    mb = sum(file.stat().st_size for file in files) / 1e6
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    _, gb = measure(HERE, "-m", "fleetbench.cli", "report", "findings", "--store", store)
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    print(f"{what:16}{rows:12,} rows {mb:6.0f} MB; findings: {seconds:5.1f} s of CPU, {gb:.2f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--nodes", type=int, default=1250)
    parser.add_argument("--days", type=int, default=7)
    given = parser.parse_args()
    store = given.folder.resolve() / f"hourly-{given.nodes}-nodes-{given.days}-days"
    shutil.rmtree(store, ignore_errors=True)
    seeded_fleet.write(str(store), given.nodes, 1 + given.days // 7, timedelta(days=7))
    show("tests alone", store)
    write_readings(store, given.days)
    show("with readings", store)
    prune = ["prune", "--older-than", "1d", "--only-health", "--store", store]
    subprocess.run([sys.executable, "-m", "fleetbench.cli", *prune], cwd=HERE, check=True)
    show("pruned", store)


if __name__ == "__main__":
    main()
