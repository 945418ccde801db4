"""`--suspects`: the devices that have a finding, and what a drained node needs for its return."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from fleetbench.agent import planning
from fleetbench.aggregator.database import Database
from fleetbench.jobs import missing_devices
from fleetbench.jobs.request import Request
from fleetbench.schedulers.returns import ReturnPolicy, repeat_of
from fleetbench.schemas.case import Case
from fleetbench.schemas.plan import Plan, Target
from fleetbench.schemas.suite import seeded_cases

Row = dict[str, Any]

_SUSPECTS = """
    SELECT node, device_id, pci_bus_id, sku, kind, run_id, case_id, impl FROM findings
    WHERE severity = 'fail' OR action = 'retest'"""
_RESULTS = f"""
    SELECT DISTINCT ON (run_id, case_id, impl) * FROM results
    SEMI JOIN ({_SUSPECTS}) USING (run_id, device_id, case_id, impl)
    WHERE source = 'fleetbench'"""


def only_suspects(chosen: Sequence[Target], request: Request, database: Database) -> Plan:
    found, seed = _findings_by_device(chosen, database), request.cases[0].seed
    policy = ReturnPolicy(database, seed)
    owed = _owed_for_return(chosen, policy)
    targets = [t for t in chosen if t.device_id in found or owed.get(t.device_id)]
    if request.options.suite or request.options.case_keywords:
        return planning.assign(targets, request.cases)
    repeats = {
        (row["run_id"], row["case_id"], row["impl"]): repeat_of(row)
        for row in database.fetch(_RESULTS)
    }
    # These read every sensor under load, and a memory pass is what clears an event.
    health = seeded_cases(seed, "gate", {})

    def concerning(finding: Row, is_out: bool) -> Sequence[Case]:
        key = (finding["run_id"], finding["case_id"], finding["impl"])
        if finding["kind"] == "link":
            return repeats.get(key) or seeded_cases(seed, "links", {})
        if finding["case_id"] is None and finding["kind"] != "missing":
            return request.cases if is_out else health  # `standard` holds a memory pass too
        return repeats.get(key) or request.cases

    def planned(target: Target) -> Target:
        findings, is_out = found.get(target.device_id, []), target.node.name in policy.outages
        own = [case for row in findings for case in concerning(row, is_out)]
        own += owed.get(target.device_id, ())
        # The memory test comes last: a driver may take a while to give back what it held.
        own.sort(key=lambda case: case.op == "memory")
        return planning.assign([target], own or request.cases)[0]

    return tuple(map(planned, targets))


def _owed_for_return(chosen: Sequence[Target], policy: ReturnPolicy) -> dict[str, Sequence[Case]]:
    """By device. Once a node has a new card, all of its GPUs start again."""
    out = [target for target in chosen if target.node.name in policy.outages]
    changed = {
        target.node.name
        for target in out
        if target.device_id not in (gpu["device_id"] for gpu in policy.gpus(target.node.name))
    }
    return {
        t.device_id: policy.required(t) if t.node.name in changed else policy.untested(t)
        for t in out
    }


def _findings_by_device(chosen: Sequence[Target], database: Database) -> dict[str, list[Row]]:
    """A card that stands in a suspect's place has none yet, and runs the whole suite."""
    found: defaultdict[str, list[Row]] = defaultdict(list)
    rows, here = database.fetch(_SUSPECTS), {target.device_id for target in chosen}
    for row in rows:
        found[row["device_id"]].append(row)
    gone = [row for row in rows if row["device_id"] not in here]
    slots = {(row["node"], row["pci_bus_id"]) for row in gone}
    # A card that could not say what it is has another id once it is mended.
    nodes = {row["node"] for row in gone if row["sku"] is None}
    new = missing_devices.newcomers(chosen, missing_devices.known_devices(database))
    successors = [t for t in new if (t.node.name, t.device.pci_bus_id) in slots]
    successors += (target for target in chosen if target.node.name in nodes)
    return {**{target.device_id: [] for target in successors}, **found}
