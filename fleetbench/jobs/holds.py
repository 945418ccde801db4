"""`--via`: a run that measures each node inside a hold from the site's scheduler."""

from collections.abc import Callable, Collection, Sequence

from fleetbench.agent.cluster import ClusterExecutor
from fleetbench.agent.links.pairing import with_partners
from fleetbench.aggregator.database import Database
from fleetbench.aggregator.store.writer import RunWriter
from fleetbench.jobs.checkpoint import Checkpoint
from fleetbench.jobs.hold_loop import HoldLoop
from fleetbench.jobs.missing_devices import Memory
from fleetbench.jobs.presumed import presumed_nodes
from fleetbench.jobs.preview import longest_node_s
from fleetbench.jobs.request import Request
from fleetbench.jobs.roster import Roster
from fleetbench.jobs.visit import Run, is_placed
from fleetbench.notify.progress import Progress
from fleetbench.plumbing.errors import InputError
from fleetbench.schedulers import holder_for, scheduler_named
from fleetbench.schedulers.drainer import drained_by_us
from fleetbench.schedulers.hold_queue import Need
from fleetbench.schemas.case import Scope
from fleetbench.schemas.device import CPU, Node
from fleetbench.schemas.plan import Plan, Result, Target
from fleetbench.schemas.result import Outcome, Status


class Holds:
    """Call `connect`, `presume` and `measure`, in that order."""

    def __init__(self, request: Request, writer: RunWriter) -> None:
        """Refuses what no hold is for, and asks the scheduler nothing yet."""
        options, self._writer, self._request = request.options, writer, request
        if options.backend == CPU:
            raise InputError("--via holds GPUs, so it cannot measure --backend cpu")
        if all(case.is_passive for case in request.cases):
            raise InputError("reading health needs no hold: leave out --via, and give --address")
        self._scheduler = scheduler_named(str(options.via))
        self.description = f"holds from {self._scheduler.name.capitalize()}"

    def connect(self) -> ClusterExecutor:
        """Only --address names a cluster to join. RAY_ADDRESS is the standing workers'."""
        options, deadline_at = self._request.options, self._request.execution.deadline_at
        address = "local" if options.address is None else options.address
        self._executor = ClusterExecutor(address, deadline_at, options.wheels)
        return self._executor

    def presume(self, memory: Memory, past: Database | None) -> list[Node]:
        self._holder = holder_for(self._scheduler, self._writer.run_id)
        if past and self._request.options.suspects:
            self._holder.retests = drained_by_us(self._scheduler, past)
        self._memory = memory
        self._nodes = presumed_nodes(self._holder.capacities(), memory, self._request)
        return self._nodes

    def measure(
        self,
        plan: Plan,
        chosen: Sequence[Target],
        request: Request,
        store: Callable[[Sequence[Result]], None],
        drain: Callable[[Database, Collection[str]], None] | None,
        progress: Progress,
    ) -> None:
        roster = Roster(plan, self._nodes, request, self._memory, self._writer)

        def store_and_strike(results: Sequence[Result]) -> None:
            store(results)
            roster.strike(results)

        checkpoint = Checkpoint(request, self._writer, drain)
        executor, writer = self._executor, self._writer
        run = Run(request, executor, roster, writer, store_and_strike, checkpoint, progress)
        # The partners that a run was cut off with may never be held together again.
        cut_off = Outcome(Status.BUSY, "the run was cut off among its link cases; start another")
        store_and_strike([Result(t, c, cut_off) for t in plan for c in t.cases if is_placed(c)])
        for results in executor.execute(
            tuple(t for t in plan if t.device.fault), request.execution
        ):
            store(results)
        if left := tuple(target for node in roster.nodes for target in roster.left_on(node)):
            needs = _needs(left, with_partners(left, chosen, request.options.names_operations))
            HoldLoop(run, self._holder).measure(needs, longest_node_s(left))


def _needs(plan: Plan, with_links: Plan) -> dict[str, Need]:
    """A node with nothing due may be needed as another's partner."""
    needs = {target.node.key: Need.GPUS for target in plan}
    for scope, need in ((Scope.NODE, Need.WHOLE), (Scope.PAIR, Need.TOGETHER)):
        needs |= {t.node.key: need for t in with_links if any(c.scope is scope for c in t.cases)}
    return needs
