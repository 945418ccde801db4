"""The sheet for a delivery: each GPU of its runs, with what it is, its rates and their limits."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from fleetbench.aggregator import lookup
from fleetbench.aggregator.database import Database
from fleetbench.aggregator.reports.findings import FAIL
from fleetbench.aggregator.reports.requirements import (
    READINGS,
    Line,
    demanded,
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
    *("memory_bytes", "nvlinks", "gpu_index", "peak_temperature_c"),
    *("ecc_corrected", "ecc_uncorrected", "remapped_rows", "xids", "warnings"),
)
RATE_COLUMNS = ("case_id", "impl", "status", "rate", "limit", "unit", "limit_from")

# Heat and errors are those of every result in the runs, also of one that a retest replaced.
_GPUS = f"""
    FROM (
        SELECT device_id, arg_max(COLUMNS('^(run_id|labels|node|pci_bus_id|sku)$'), place),
            {READINGS}
        FROM delivered GROUP BY device_id
    ) LEFT JOIN (
        SELECT device_id, max(temperature_c) AS peak_temperature_c,
            sum(COLUMNS('^ecc_(un)?corrected$')), max(remapped_rows) AS remapped_rows,
            sum(len(xids)) AS xids
        FROM counted WHERE list_contains(chosen_runs(), run_id) GROUP BY device_id
    ) USING (device_id)
    ORDER BY naturally(node), node, pci_bus_id, naturally(device_id)"""
_RATES = """
    SELECT device_id, case_id, impl, status, reason, rate, unit_of(op, dtype) AS unit, "limit",
        limit_from, op, burn_s, is_link(op) AS is_link
    FROM delivered
    ORDER BY dtype IS NULL, op DESC, pipe, naturally(case_id), impl <> 'fleetbench', impl"""
_OBJECTIONS = """
    SELECT device_id, verdict, reason, gravity = 4 AS is_warning FROM delivery_objections"""
_TIMES = "SELECT min(trusted_at) AS began_at, max(trusted_at) AS ended_at FROM delivered"


class _Objection(NamedTuple):
    verdict: str
    reason: str
    is_warning: bool = False
    """Whether it is worth saying even if it does not decide the verdict."""


class Order(NamedTuple):
    name: str
    """Of its file."""
    gpus: Mapping[str | None, int]
    """How many of each SKU. Empty if only its requirements are known."""
    nodes: int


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
    run_ids: tuple[str, ...] = ()
    measured: tuple[datetime, datetime] | None = None
    """When its first and its last case ended."""
    narrowed_by: str = ""
    """The flags that leave a part of the runs out."""
    order: Order | None = field(default=None, hash=False)
    required: Mapping[str, Sequence[str]] = field(default_factory=dict, hash=False)
    """The order's requirements, each with the values that it asks of any GPU."""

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
    objections: defaultdict[str, list[_Objection]] = defaultdict(list)
    for row in database.fetch(_OBJECTIONS):
        objections[row.pop("device_id")].append(_Objection(**row))
    for row in database.fetch("FROM delivery_remarks"):
        objections[row["device_id"]].append(_Objection(PASS, row["reason"], is_warning=True))
    indexes = {card.device_id: card.slot for card in lookup.stored_cards(database)}
    lines = list(map(wanted_of, gpus))
    for gpu, line in zip(gpus, lines, strict=True):
        unmet = (
            _Objection(FAIL if certain else INCOMPLETE, text)
            for text, certain in differences(gpu, line)
        )
        gpu |= _verdict([*unmet, *objections[gpu["device_id"]]])
        gpu["gpu_index"] = indexes[gpu["device_id"]]
        del gpu["labels"], gpu["run_id"]
    gpus.columns = GPU_COLUMNS
    (times,) = database.fetch(_TIMES)
    return Acceptance(
        str(shown.run_id),
        gpus,
        rates,
        unchecked_columns(lines),
        notes,
        run_ids=tuple(runs),
        measured=(times["began_at"], times["ended_at"]),
        narrowed_by=Scope(scope.choices).flags,
        required=demanded(lines),
    )


def object_to(gpu: Row, verdict: str, reason: str) -> None:
    """Adds what only the order as a whole can show. With the verdict `pass` it is a warning."""
    said = ((verdict, reason), (gpu["verdict"], gpu["reason"]), (PASS, gpu["warnings"]))
    gpu |= _verdict([_Objection(own, text, is_warning=True) for own, text in said if text])


def _verdict(objections: Sequence[_Objection]) -> Row:
    found = {each.verdict for each in objections}
    verdict = FAIL if FAIL in found else INCOMPLETE if INCOMPLETE in found else PASS
    reasons = dict.fromkeys(each.reason for each in objections if each.verdict == verdict != PASS)
    warnings = dict.fromkeys(each.reason for each in objections if each.is_warning)
    return {
        "verdict": verdict,
        "reason": "; ".join(reasons) or None,
        "warnings": "; ".join(text for text in warnings if text not in reasons) or None,
    }
