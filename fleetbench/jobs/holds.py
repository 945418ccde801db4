"""`--via`: a run that measures each node inside a hold from the site's scheduler."""

from collections.abc import Callable, Collection, Sequence

from fleetbench.agent.cluster import ClusterExecutor
from fleetbench.aggregator.database import Database
from fleetbench.aggregator.store.writer import RunWriter
from fleetbench.jobs.checkpoint import Checkpoint
from fleetbench.jobs.hold_loop import HoldLoop
from fleetbench.jobs.missing_devices import Memory
from fleetbench.jobs.presumed import presumed_nodes
from fleetbench.jobs.request import Request
from fleetbench.jobs.roster import Roster
from fleetbench.jobs.visit import Run
from fleetbench.notify.progress import Progress
from fleetbench.plumbing.errors import InputError
from fleetbench.schedulers import holder_for, scheduler_named
from fleetbench.schedulers.drainer import drained_by_us
from fleetbench.schedulers.hold_queue import Need
from fleetbench.schemas.case import Scope
from fleetbench.schemas.device import CPU, Node
from fleetbench.schemas.plan import Plan, Result

_NEEDS = {Scope.PAIR: Need.NODES_TOGETHER, Scope.NODE: Need.WHOLE_NODES}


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
        run = Run(request, self._executor, roster, store_and_strike, self._writer.add, checkpoint)
        scopes = {case.scope for target in plan for case in target.cases}
        need = next((need for scope, need in _NEEDS.items() if scope in scopes), Need.GPUS)
        HoldLoop(run, self._holder, progress).measure(plan, need)
