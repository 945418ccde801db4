"""A fleet's past, written straight into a store."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa

from fleetbench.aggregator.store import parquet
from fleetbench.aggregator.store.files import Store
from fleetbench.schemas.arrow import SCHEMA

START = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=80)
USUAL = {
    "schema_version": 1, "method_version": 1, "source": "fleetbench", "sku": "H100",
    "vendor": "nvidia", "arch": "sm_90", "driver_version": "570", "case_id": "gemm-bf16",
    "op": "gemm", "dtype": "bf16", "out_dtype": "bf16", "pipe": "matrix", "m": 64, "n": 64, "k": 32,
    "impl": "fleetbench", "kernel_id": "k1", "borrowed": False, "status": "ok",
    "clock_mhz": 1400.0, "temperature_c": 60.0, "power_limit_w": 700.0, "ecc_corrected": 0,
    "ecc_uncorrected": 0, "throttle_reasons": [], "input_digest": "in", "output_digest": "out",
}  # fmt: skip


def day(number):
    return START + timedelta(days=number)


def run_id(number):
    return f"{day(number):%Y%m%d-%H%M%S}-000000"


class History:
    """`add(devices, days, rate, **columns)` gives each device a row a day. A later row wins."""

    def __init__(self, folder, noise=0.001):
        self.folder, self._noise = folder, noise
        self._rng, self._rows = np.random.default_rng(0), {}
        self._files = len(list(Path(folder).glob("results/*")))

    def add(self, devices, days, rate=100.0, **columns):
        for device in _each(devices):
            for number in _each(days):
                row = {
                    **USUAL,
                    "run_id": run_id(number),
                    "measured_at": day(number),
                    "node": f"n{device // 4}",
                    "device_id": f"GPU-{device}x",
                    **columns,
                }
                if row["status"] == "ok" and rate is not None:
                    row["tflops"] = rate * self._rng.normal(1, self._noise)
                elif row["status"] != "ok":
                    row |= {"input_digest": None, "output_digest": None}
                self._rows[number, row["device_id"], row["case_id"], row["impl"]] = row
        return self

    def save(self):
        """Writes what has been added since it was last called."""
        if self._rows:
            table = pa.Table.from_pylist(list(self._rows.values()), SCHEMA)
            Store(self.folder).create(f"results/{self._files}.parquet", parquet.encode(table))
            self._rows, self._files = {}, self._files + 1
        return self.folder


def _each(given):
    return [given] if isinstance(given, int) else given
