"""The parts of `report device` that a vendor asks for, beyond the card's results."""

from collections.abc import Iterator

from fleetbench.aggregator.render.incidents import cells
from fleetbench.aggregator.reports.vendor import ForVendor
from fleetbench.plumbing.text import format_minute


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
            {"first read": format_minute(row["first_read_at"]), "line": row["line"]}
            for row in found.kernel_log
        ]
        yield "The kernel's log", rows, []
    if found.log_bundle:
        yield "To attach", [], [f"Before any reset or reboot, run {found.log_bundle}."]
