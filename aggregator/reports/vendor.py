"""What a vendor asks for with a returned card, beyond its results."""

from dataclasses import dataclass, field

from fleetbench.aggregator.database import Database
from fleetbench.aggregator.rows import Rows

_LOG_BUNDLES = {
    "nvidia": "`sudo nvidia-bug-report.sh` on the node, and attach its nvidia-bug-report.log.gz",
    "amd": "AMD's `rocm_techsupport.sh` on the node as root, and attach what it prints",
}
_MOST_LINES = 40

_BOARD = """
    SELECT arg_max(vendor, place) AS vendor, arg_max(part_number, place) AS part_number,
        arg_max(machine_serial, place) FILTER (node = last_node) AS machine_serial
    FROM (
        SELECT vendor, part_number, machine_serial, node, place,
            arg_max(node, place) OVER () AS last_node
        FROM counted WHERE device_id = $device_id
    )"""
# A line stays in the log, and so in each later run, until the node reboots.
_KERNEL_LOG = f"""
    WITH lines AS (
        SELECT measured_at, string_split(kernel_log, chr(10)) AS lines FROM counted
        WHERE device_id = $device_id AND kernel_log NOT NULL
    ),
    newest AS (
        SELECT line, min(measured_at) AS first_read_at, arg_min(position, measured_at) AS position
        FROM lines, unnest(lines) WITH ORDINALITY AS each (line, position)
        GROUP BY line ORDER BY first_read_at DESC, position DESC LIMIT {_MOST_LINES}
    )
    SELECT first_read_at, line FROM newest ORDER BY first_read_at, position"""


@dataclass(frozen=True)
class ForVendor:
    part_number: str | None = None
    machine_serial: str | None = None
    log_bundle: str | None = None
    """What to run, and to attach."""
    kernel_log: Rows = field(default_factory=Rows, hash=False)
    """The warnings and errors that name its address, oldest first."""
    incidents: Rows = field(default_factory=Rows, hash=False)


def for_vendor(database: Database, device_id: str) -> ForVendor:
    (board,) = database.fetch(_BOARD, device_id=device_id)
    return ForVendor(
        board["part_number"],
        board["machine_serial"],
        _LOG_BUNDLES.get(board["vendor"]),
        database.fetch(_KERNEL_LOG, device_id=device_id),
        database.fetch(
            "FROM incidents WHERE device_id = $device_id ORDER BY opened_at, kind",
            device_id=device_id,
        ),
    )
