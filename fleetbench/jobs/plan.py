"""From an inventory to a plan: what is here, what should be, and what is due."""

import contextlib
import dataclasses
import os
import random
from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from fleetbench.agent import planning
from fleetbench.agent.cluster import masks
from fleetbench.agent.executor import Executor
from fleetbench.agent.links.pairing import with_partners
from fleetbench.aggregator.database import Database, peer_keys
from fleetbench.aggregator.reports.findings import check_peer_by
from fleetbench.jobs import missing_devices
from fleetbench.jobs.missing_devices import Memory
from fleetbench.jobs.request import Request
from fleetbench.jobs.stale import only_stale
from fleetbench.jobs.suspects import only_suspects
from fleetbench.plumbing.errors import InputError
from fleetbench.plumbing.text import abridge, plural
from fleetbench.schemas.device import CPU, Node
from fleetbench.schemas.plan import Plan, Target


class Planned(NamedTuple):
    plan: Plan
    chosen: Sequence[Target]
    """Before `--stale` and `--suspects`."""
    remarks: list[str]


def make_plan(
    request: Request,
    nodes: Sequence[Node],
    executor: Executor,
    past: Database | None = None,
    memory: Memory | None = None,
) -> Planned:
    """`past` is the store, unless that is new."""
    options, memory = request.options, memory or Memory(request, past)
    released = executor.released_nodes() - {node.name for node in nodes}
    if not options.is_cluster:  # `run` ignores the other nodes in the --expect file
        names = {node.name.casefold() for node in nodes}
        own = {name: line for name, line in request.expectation.items() if name in names}
        if request.expectation and not own:
            raise InputError(f"the --expect file does not list this machine, {nodes[0].name}")
        request = dataclasses.replace(request, expectation=own)
    # A worker that only reads health need not have the labels that the node's tests had.
    only_reads = all(case.is_passive for case in request.cases)
    sees_cluster = (executor.is_joined or bool(options.via)) and not only_reads
    nodes = [memory.labels.apply(node, sees_cluster) for node in nodes]
    targets = planning.candidates(nodes, request.catalogue)
    remarks = []
    if released:
        remarks.append(
            f"Not measured, as Ray drained or removed them: {abridge(sorted(released), 8)}."
        )
    if past and executor.is_joined and not options.via:
        departed = missing_devices.departed_nodes(targets, nodes, request, memory, past)
        targets = missing_devices.with_vanished(targets, nodes, request, memory, departed)
    elif not any(name in os.environ for name in masks.VENDORS):  # or any may only be hidden
        targets = missing_devices.with_vanished(targets, nodes, request, memory, departed=())
    if request.expectation and options.backend != CPU:
        targets = missing_devices.with_expected(targets, nodes, request)
    targets = missing_devices.with_gates_met(targets, memory)
    targets = [target for target in targets if target.node.name not in released]
    # The final report would refuse a misspelt label too, but only after the run.
    check_peer_by(peer_keys(options.peer_by), past, {k for t in targets for k in t.node.labels})
    chosen, absent = request.selection.apply(nodes, targets)
    if not options.suspects:
        plan = planning.assign(_shuffled(chosen), request.cases)
    elif past:
        plan = only_suspects(_shuffled(chosen), request, past)
    else:
        raise InputError(f"--suspects needs earlier results, and {request.store.location} is new")
    if options.stale is not None and past:
        plan = only_stale(plan, options.stale, past)
    if absent:
        remarks.append(f"Not found, and not measured: {abridge(absent, 8)}.")
    if options.suspects:
        due = f"{len(plan):,} of {plural(len(chosen), 'device')}"
        remarks.append(f"With a finding, or due for a return: {due}.")
    elif options.stale is not None and plan:
        remarks.append(f"Overdue: {len(plan):,} of {plural(len(chosen), 'device')}.")
    elif options.stale is not None and chosen:
        passed = f"{plural(len(chosen), 'device')} passed within {options.given['stale']}"
        remarks.append(f"Nothing is overdue: {passed}.")
    if not options.via:  # there the devices are known only once they are held
        due_count, plan = len(plan), with_partners(plan, chosen, options.names_operations)
        if partners := len(plan) - due_count:
            remarks.append(
                f"Taking part as their partners in link cases: {plural(partners, 'GPU')}."
            )
    unlisted = {t.node.name for t in chosen if t.node.name.casefold() not in request.expectation}
    if request.expectation and unlisted:
        remarks.append(f"Not in the --expect file: {abridge(sorted(unlisted), 8)}.")
    return Planned(plan, chosen, remarks)


def _shuffled(targets: Sequence[Target]) -> list[Target]:
    """By node, so that load spreads over racks, and a deadline cuts different ones each time."""
    lots: defaultdict[str, float] = defaultdict(random.random)
    return sorted(targets, key=lambda target: lots[target.node.name])


def open_past(request: Request) -> AbstractContextManager[Database | None]:
    try:
        request.store.check_readable()
    except InputError:  # it can be written, so it is only new
        return contextlib.nullcontext()
    return request.database()
