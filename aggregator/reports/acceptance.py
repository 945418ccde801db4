"""The sheet for a delivery: each GPU of its runs, with what it is, its rates and their limits."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from fleetbench.aggregator import lookup
from fleetbench.aggregator.database import Database
from fleetbench.aggregator.reports.findings import FAIL
from fleetbench.aggregator.reports.requirements import (
    READINGS,
    Line,
    differences,
    unchecked_columns,
)
from fleetbench.aggregator.rows import Rows
from fleetbench.aggregator.scope import Scope, narrow, which_runs
from fleetbench.aggregator.store.snapshot import Damage
from fleetbench.plumbing.errors import InputError

Row = dict[str, Any]

PASS, INCOMPLETE = "pass", "incomplete"
GPU_COLUMNS = (
    *("verdict", "node", "pci_bus_id", "device_id", "sku", "serial", "vbios", "driver_version"),
    *("pcie_gen", "pcie_width", "power_limit_w", "ecc_enabled", "reason"),
    *("memory_bytes", "nvlinks"),
)
RATE_COLUMNS = ("case_id", "impl", "status", "rate", "limit", "unit", "limit_from")

_GPUS = f"""
    SELECT device_id, arg_max(COLUMNS('^(run_id|labels|node|pci_bus_id|sku)$'), place),
        {READINGS}
    FROM delivered GROUP BY device_id ORDER BY node, pci_bus_id, device_id"""
_RATES = """
    SELECT device_id, case_id, impl, status, reason, rate, unit_of(op, dtype) AS unit, "limit",
        limit_from
    FROM delivered ORDER BY dtype IS NULL, op DESC, pipe, case_id, impl <> 'fleetbench', impl"""


@dataclass(frozen=True)
class Acceptance:
    run_id: str
    """The last of its runs."""
    gpus: Rows = field(hash=False)
    """A row for each GPU, with its `verdict` and `reason`. One that is lacking has no id."""
    rates: Rows = field(hash=False)
    """A row for each GPU and case."""
    unchecked: tuple[str, ...] = ()
    """The columns of the order that are only labels."""
    notes: tuple[str, ...] = ()
    """Which runs a tag stands for, if several."""

    @property
    def damaged(self) -> tuple[Damage, ...]:
        return self.rates.damaged

    @property
    def ok(self) -> bool:
        return not self.damaged and {row["verdict"] for row in self.gpus} == {PASS}


def acceptance_report(
    database: Database, scope: Scope, wanted_of: Callable[[Row], Line]
) -> Acceptance:
    """Of the scope's runs. `wanted_of` gives a GPU's line of the --expect file."""
    runs = lookup.whole_runs(database, str(scope.run))
    notes = (which_runs(str(scope.run), runs),) if len(runs) > 1 else ()
    today = database.arrow("SELECT device_id, verdict, reason FROM devices")
    shown = narrow(database, scope)
    database.give("verdicts_today", today)
    gpus, rates = database.fetch(_GPUS), database.fetch(_RATES)
    if not gpus:
        raise InputError(f"run {shown.run_id} holds no result of a GPU, or is retired")
    objections: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
    for row in database.fetch("FROM delivery_objections"):
        objections[row["device_id"]].append((row["verdict"], row["reason"]))
    lines = list(map(wanted_of, gpus))
    for gpu, line in zip(gpus, lines, strict=True):
        against = [
            *((FAIL if certain else INCOMPLETE, text) for text, certain in differences(gpu, line)),
            *objections[gpu["device_id"]],
        ]
        verdicts = [verdict for verdict, _ in against]
        gpu["verdict"] = FAIL if FAIL in verdicts else INCOMPLETE if verdicts else PASS
        reasons = dict.fromkeys(text for verdict, text in against if verdict == gpu["verdict"])
        gpu["reason"] = "; ".join(reasons) or None
        del gpu["labels"], gpu["run_id"]
    gpus.columns = GPU_COLUMNS
    return Acceptance(str(shown.run_id), gpus, rates, unchecked_columns(lines), notes)
