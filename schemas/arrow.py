"""The one Arrow schema of a result row. Every file has it, so that a column keeps its type even
where it holds only NULL. Nodes never import this module, as they need no PyArrow."""

import pyarrow as pa

KEY = ("run_id", "device_id", "case_id", "impl")

_TEXT, _REAL, _COUNT, _FLAG = pa.string(), pa.float64(), pa.int64(), pa.bool_()

SCHEMA = pa.schema(
    [
        # Run
        ("schema_version", pa.int32()),
        ("method_version", pa.int32()),
        ("run_id", _TEXT),
        ("tag", _TEXT),
        ("measured_at", pa.timestamp("us", tz="UTC")),
        ("source", _TEXT),
        # Device
        ("node", _TEXT),
        ("labels", pa.map_(_TEXT, _TEXT)),
        ("device_id", _TEXT),
        ("sku", _TEXT),
        ("vendor", _TEXT),
        ("arch", _TEXT),
        ("pci_bus_id", _TEXT),
        ("serial", _TEXT),
        ("vbios", _TEXT),
        ("driver_version", _TEXT),
        # Case
        ("case_id", _TEXT),
        ("op", _TEXT),
        ("dtype", _TEXT),
        ("acc_dtype", _TEXT),
        ("out_dtype", _TEXT),
        ("pipe", _TEXT),
        ("m", _COUNT),
        ("n", _COUNT),
        ("k", _COUNT),
        ("batch", _COUNT),
        ("layout", _TEXT),
        ("alpha", _REAL),
        ("beta", _REAL),
        ("elements", _COUNT),
        ("seed", _COUNT),
        # Code
        ("impl", _TEXT),
        ("kernel_id", _TEXT),
        ("kernel_arch", _TEXT),
        ("native", _FLAG),
        ("borrowed", _FLAG),
        ("algorithm", _TEXT),
        ("compiler_version", _TEXT),
        ("library_version", _TEXT),
        # Outcome
        ("status", _TEXT),
        ("reason", _TEXT),
        ("tflops", _REAL),
        ("burst_tflops", _REAL),
        ("gb_per_s", _REAL),
        ("pct_of_peak", _REAL),
        ("spread_pct", _REAL),
        ("iterations", _COUNT),
        ("window_s", _REAL),
        ("rate_trace", pa.list_(_REAL)),
        ("max_rel_error", _REAL),
        ("input_digest", _TEXT),
        ("output_digest", _TEXT),
        # Under load
        ("clock_mhz", _REAL),
        ("memory_clock_mhz", _REAL),
        ("power_w", _REAL),
        ("power_limit_w", _REAL),
        ("temperature_c", _REAL),
        ("memory_temperature_c", _REAL),
        ("throttle_reasons", pa.list_(_TEXT)),
        ("pcie_gen", pa.int32()),
        ("pcie_width", pa.int32()),
        ("ecc_enabled", _FLAG),
        ("ecc_corrected", _COUNT),
        ("ecc_uncorrected", _COUNT),
        ("remapped_rows", _COUNT),
        ("xids", pa.list_(_COUNT)),
    ]
)

DECISION_SCHEMA = pa.schema(
    [
        ("schema_version", pa.int32()),
        ("decision_id", _TEXT),
        ("decided_at", SCHEMA.field("measured_at").type),
        ("decided_by", _TEXT),
        ("action", _TEXT),
        ("kind", _TEXT),
        ("reason", _TEXT),
        ("undoes", _TEXT),
        *map(SCHEMA.field, ("node", "device_id", "sku", "run_id", "case_id", "impl")),
        *map(SCHEMA.field, ("kernel_id", "source", "method_version", "measured_at")),
        ("rate", _REAL),
    ]
)
