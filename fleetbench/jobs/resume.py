"""Finishing a run that was cut off. Only `pending` rows are measured, so no fault is erased."""

import dataclasses
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from fleetbench.agent import planning
from fleetbench.agent.links import pairing
from fleetbench.agent.selection import Selection
from fleetbench.aggregator.database import Database
from fleetbench.aggregator.lookup import find_run
from fleetbench.aggregator.store.files import open_store
from fleetbench.aggregator.store.writer import RunWriter, read_settings
from fleetbench.jobs import settings
from fleetbench.jobs.options import RunOptions
from fleetbench.jobs.request import Request, execution
from fleetbench.plumbing.errors import InputError, RunError, describe
from fleetbench.schemas import ops
from fleetbench.schemas.device import Node
from fleetbench.schemas.ops.links import LinkCase
from fleetbench.schemas.plan import Plan, Target
from fleetbench.schemas.result import ReasonCode
from fleetbench.schemas.skus import load_catalogue

_DEVICE_GONE = "the device was not there when the run was resumed", ReasonCode.DEVICE_GONE
_NODE_GONE = "the node was not there when the run was resumed", ReasonCode.NODE_GONE
_PARTNERS = """
    SELECT DISTINCT ON (device_id) device_id, sku, labels FROM results
    WHERE run_id = $id AND partner_ids IS NOT NULL"""


@dataclass(frozen=True)
class UnfinishedRun:
    run_id: str
    request: Request
    settings: settings.Settings
    nodes: frozenset[str]
    """The cluster's, whether or not they were chosen."""
    chosen_nodes: int
    partners: Sequence[dict[str, Any]]
    """The devices of its link cases. A further round may need any, pending or not."""


class Remaining(NamedTuple):
    plan: Plan
    lost: pa.Table
    """The pending rows whose device is no longer there."""


def find(options: RunOptions, started_at: float) -> UnfinishedRun:
    options.check_resumable()
    store = open_store(options.store)
    with Database(store) as database:
        run_id = find_run(database, str(options.resume))
        (run,) = database.fetch("SELECT finished FROM runs WHERE run_id = $id", id=run_id)
        nodes = database.fetch("SELECT DISTINCT node FROM results WHERE run_id = $id", id=run_id)
        partners = database.fetch(_PARTNERS, id=run_id)
    if run["finished"]:
        raise InputError(f"run {run_id} is finished, so there is nothing to resume")
    stored = read_settings(store, run_id)
    try:
        options = options.resumed_from(stored["arguments"])
        options.check()
        cases, tuning = tuple(map(ops.from_json, stored["cases"])), settings.tuning(stored)
    except (KeyError, TypeError, ValueError) as error:
        raise RunError(f"the settings of run {run_id} are unusable: {describe(error)}") from None
    request = Request(
        options,
        cases=cases,
        selection=Selection(all_nodes=True),
        catalogue=load_catalogue(None),
        execution=execution(options, tuning, started_at),
        store=store,
    )
    names = frozenset((*(row["node"] for row in nodes), *stored.get("nodes", ())))
    return UnfinishedRun(run_id, request, stored, names, len(nodes), partners)


def remaining(
    run: UnfinishedRun, pending: pa.Table, nodes: Sequence[Node], where: str
) -> Remaining:
    """Plans the pending cases on the devices of a fresh inventory."""
    if not run.nodes & {node.name for node in nodes if node.devices}:
        # Most likely the cluster is the wrong one, or still starting, so mark no device as lost.
        raise RunError(f"no node of run {run.run_id} is part of {where}; check --address")
    # For each device, the row number of each pending case. Planned cases are removed from it.
    row_numbers: defaultdict[str, dict[tuple[str, str], int]] = defaultdict(dict)
    keys = (pending[name].to_pylist() for name in ("device_id", "case_id", "impl"))
    for number, (device_id, case_id, impl) in enumerate(zip(*keys, strict=True)):
        row_numbers[device_id][case_id, impl] = number
    first_rows = pending.select(["device_id", "sku", "labels"]).take(
        pa.array([next(iter(cases.values())) for cases in row_numbers.values()], pa.int64())
    )
    found = {t.device_id: t for t in planning.candidates(nodes, run.request.catalogue)}
    present = [
        _as_planned(found[row["device_id"]], row, run.settings)
        for row in first_rows.to_pylist()
        if row["device_id"] in found
    ]
    plan = {target.device_id: target for target in planning.assign(present, run.request.cases)}
    links = list(_link_cases(pending, plan))
    for device_id, case in links:
        del row_numbers[device_id][case.id, plan[device_id].impl_of(case)]
    for device_id, target in plan.items():
        left = row_numbers[device_id]
        cases = [c for c in target.cases if left.pop((c.id, target.impl_of(c)), None) is not None]
        plan[device_id] = dataclasses.replace(target, cases=tuple(cases))
    for row in run.partners:
        if row["device_id"] in found and row["device_id"] not in plan:
            plan[row["device_id"]] = _as_planned(found[row["device_id"]], row, run.settings)
    kept = (target for target in pairing.extended(plan, (), links) if target.cases or links)
    lost = [number for cases in row_numbers.values() for number in cases.values()]
    return Remaining(tuple(kept), pending.take(pa.array(lost, pa.int64())))


def _link_cases(pending: pa.Table, present: Container[str]) -> pairing.Placed:
    """Each with the partners that its row names."""
    for row in pending.filter(pc.field("link_round").is_valid()).to_pylist():
        if row["device_id"] in present and isinstance(case := ops.case_of(row), LinkCase):
            yield row["device_id"], case.at(LinkCase.place_of(row))


def give_up(lost: pa.Table, nodes: Sequence[Node], writer: RunWriter) -> None:
    """A device that is gone from a node that answers is a finding. Of a silent node, nothing is."""
    answers = pc.is_in(lost["node"], pa.array([node.name for node in nodes], pa.string()))
    for chosen, why in ((answers, _DEVICE_GONE), (pc.invert(answers), _NODE_GONE)):
        if rows := lost.filter(chosen):
            writer.give_up(rows, *why)


def _as_planned(target: Target, row: dict[str, Any], stored: settings.Settings) -> Target:
    """Restores the SKU and labels, since the --skus and --expect files may have changed."""
    node = dataclasses.replace(target.node, labels=dict(row["labels"] or ()))
    return dataclasses.replace(
        target, node=node, sku=settings.sku(stored, row["sku"]) or target.sku
    )
