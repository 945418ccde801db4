"""The parts of `report device` that a vendor asks for, beyond the card's results."""

from collections.abc import Iterator

from fleetbench.aggregator.render.incidents import cells
from fleetbench.aggregator.reports.vendor import ForVendor


def sections(found: ForVendor) -> Iterator[tuple[str, list[dict[str, str]], list[str]]]:
    """Each as a heading, the rows of a table, and sentences."""
    if found.incidents:
        yield (
            "Incidents",
            [{"node": row["node"] or "-"} | cells(row) for row in found.incidents],
            [],
        )
    if found.kernel_log:
        rows = [
            {"first read": f"{row['first_read_at']:%Y-%m-%d %H:%M}Z", "line": row["line"]}
            for row in found.kernel_log
        ]
        yield "The kernel's log", rows, []
    if found.log_bundle:
        yield "To attach", [], [f"Before any reset or reboot, run {found.log_bundle}."]
