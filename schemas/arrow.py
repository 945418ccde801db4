"""The Arrow schemas of stored files. Nodes have no PyArrow, so they never import this module."""

import pyarrow as pa

from fleetbench.schemas.result import COLUMNS, LAST_REQUIRED_COLUMN

KEY = ("run_id", "device_id", "case_id", "impl")

TYPES = {
    "TEXT": pa.string(),
    "BOOLEAN": pa.bool_(),
    "INTEGER": pa.int32(),
    "BIGINT": pa.int64(),
    "DOUBLE": pa.float64(),
    "TIMESTAMPTZ": pa.timestamp("us", tz="UTC"),
    "MAP(TEXT, TEXT)": pa.map_(pa.string(), pa.string()),
}
TYPES |= {f"{name}[]": pa.list_(item) for name, item in TYPES.items()}

# Files are written with an explicit schema, so that a column of only NULLs keeps its type.
SCHEMA = pa.schema((column.name, TYPES[column.type]) for column in COLUMNS)

DECISION_SCHEMA = pa.schema(
    [
        ("schema_version", pa.int32()),
        ("decision_id", pa.string()),
        ("decided_at", TYPES["TIMESTAMPTZ"]),
        ("decided_by", pa.string()),
        ("action", pa.string()),
        ("kind", pa.string()),
        ("reason", pa.string()),
        ("undoes", pa.string()),
        *map(SCHEMA.field, ("node", "device_id", "sku", "run_id", "case_id", "impl")),
        *map(SCHEMA.field, ("kernel_id", "source", "method_version", "measured_at")),
        ("rate", pa.float64()),
        ("cause_code", pa.string()),
    ]
)
INCIDENT_LOG_SCHEMA = pa.schema(
    [
        ("schema_version", pa.int32()),
        ("logged_at", TYPES["TIMESTAMPTZ"]),
        ("happened_at", TYPES["TIMESTAMPTZ"]),
        *((name, pa.string()) for name in ("event", "topic", "closed_by")),
        *map(SCHEMA.field, ("device_id", "serial", "node", "pci_bus_id", "sku")),
        *((name, pa.string()) for name in ("kind", "action", "cause_code", "cause")),
        *map(SCHEMA.field, ("run_id", "case_id", "impl")),
    ]
)
# These were added after the first release, and are NULL where a file lacks them.
LATER_COLUMNS = {*SCHEMA.names[LAST_REQUIRED_COLUMN:], "cause_code"}
