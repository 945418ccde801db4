"""Decides which holds a run asks for, until each of its nodes has had its turn.

A scheduler examines only the first hundred or so jobs of its queue, so a hold for each node would
crowd users out. Instead a few holds wait, and each will take any one of a share of the nodes that
are still needed. So whichever node comes free next finds a hold waiting for it.
"""

import itertools
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from fleetbench.plumbing.errors import RunError
from fleetbench.schedulers.holds import Ask, Capacity, Holder, HoldState, Phase

POLL_S = 3.0
MOST_PENDING = 16
# Listing a large cluster costs its scheduler seconds, so the pause is a multiple of that time.
_LIST_S, _PAUSE_FACTOR = 10.0, 20
# After a hold a node is left to other people's jobs, and for twice as long each time that a hold
# there gained nothing.
_REST_S, _LONGEST_REST_S = 15.0, 3600.0
_OUTDATED_S = 300.0  # a hold keeps its place this long after no node needs one of its size
_MOST_FAILURES = 3
# On a full cluster the first holds go to idle nodes, and a few may be idle because they are broken.
_BROKEN_NODES, _BROKEN_SHARE = 8, 0.05
_GONE = HoldState(Phase.TAKEN_BACK)


class Need(Enum):
    GPUS = auto()
    """Whichever of a node's GPUs come free."""
    WHOLE = auto()
    """All of them at once."""
    TOGETHER = auto()
    """All of them, while the other nodes with this need are held too."""


class _Kind(NamedTuple):
    """Nodes of one kind can share a pending hold."""

    pool: str
    gpus: int
    is_gang: bool
    drained: str | None
    """Such a node has holds of its own, as they alone may pass its drain."""


@dataclass(eq=False)
class Hold:
    name: str
    ask: Ask
    kind: _Kind
    needed_at: float
    """When a node last needed one of its kind."""
    state: HoldState = HoldState(Phase.PENDING)  # noqa: RUF009
    seen_at: float = -math.inf
    """The scheduler was last asked for its state at this time."""

    @property
    def nodes(self) -> tuple[str, ...]:
        """Those that it has, once it has started."""
        if self.ask.is_gang:
            return self.ask.nodes
        return (self.state.node,) if self.state.node else ()

    @property
    def is_over(self) -> bool:
        return self.state.phase in (Phase.TAKEN_BACK, Phase.FAILED)


class HoldQueue:
    """Call `poll` every POLL_S, and `finish` for each hold that it adds to `running`."""

    def __init__(
        self,
        holder: Holder,
        needs: Mapping[str, Need],
        most_nodes: int,
        gather_s: float = 0.0,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """Without gangs, nodes that must be together wait `gather_s` for all to be free at once."""
        self._holder, self._most_nodes, self._needs, self._clock = holder, most_nodes, needs, clock
        self._needed, self._gather_until = set(needs), clock() + gather_s
        self.pending: list[Hold] = []
        """The oldest first."""
        self.running: dict[str, Hold] = {}
        """By node."""
        self.capacities: Mapping[str, Capacity] = {}
        self.failures: dict[str, str] = {}
        """Why the last hold on each node failed, unless a later one has worked."""
        self._wanted: defaultdict[_Kind, set[str]] = defaultdict(set)
        self._free: set[str] = set()
        self._unreachable: set[str] = set()
        self._list_at = -math.inf
        self._rest_until: dict[str, float] = {}
        self._fruitless: Counter[str] = Counter()
        self._failed: Counter[str] = Counter()
        self._tried: dict[str, object] = {}
        """A shared node's occupancy when its free GPUs were last held."""
        self._refusals: dict[str, tuple[int, float, str]] = {}
        """By pool: how many in a row, when to ask again, and the scheduler's words."""
        self._to_release: list[str] = []
        self._waiting_note = ""
        self._numbers = itertools.count(1)
        self._was_accepted = self._has_worked = False

    @property
    def is_done(self) -> bool:
        """Nothing is under way, and no node that is still needed can be reached."""
        return not self.running and self._needed <= self._unreachable

    def poll(self, may_ask: bool = True) -> None:
        if self._clock() >= self._list_at:
            self._list_nodes()
        self._read_states()
        self._take_started()
        if may_ask:
            self._ask()
        else:
            self._drop(self.pending)
            self._needed &= self.running.keys()
        self.release()

    def finish(self, hold: Hold, done: Collection[str], is_useful: bool, failure: str = "") -> None:
        """`done` are its nodes that need no further hold. `release` then gives the GPUs back."""
        self._to_release.append(hold.name)
        self._has_worked |= is_useful
        failure = hold.state.note if hold.state.phase is Phase.FAILED else failure
        for node in hold.nodes:
            self.running.pop(node, None)
            self.failures.pop(node, None)
            if node in done:
                self._needed.discard(node)
                continue
            if hold.is_over or failure:
                self._tried.pop(node, None)
            if failure:
                self.failures[node] = failure
                self._failed[node] += 1
            self._fruitless[node] = 0 if is_useful else self._fruitless[node] + 1
            doublings = min(max(self._fruitless[node] - 1, 0), 16)
            self._rest_until[node] = self._clock() + min(_REST_S * 2**doublings, _LONGEST_REST_S)

    def release(self) -> None:
        if self._to_release:
            self._holder.release(self._to_release)
            self._to_release = []

    def check(self) -> None:
        """Raises RunError if holds do not work at all, as then no node is to blame."""
        if self._refusals and not self._was_accepted:
            raise RunError(f"no hold was accepted: {next(iter(self._refusals.values()))[2]}")
        enough = min(len(self._needs), max(_BROKEN_NODES, _BROKEN_SHARE * len(self._needs)))
        if len(self.failures) >= enough and not self._has_worked:
            node, failure = next(iter(self.failures.items()))
            raise RunError(f"no hold has worked; on {node}, {failure}")

    def why_not(self, node: str) -> str:
        """Of a node whose turn never came."""
        if not (capacity := self.capacities.get(node)):
            return "the scheduler no longer lists the node's GPUs"
        if refusal := self._refusals.get(capacity.pool):
            return f"no hold was accepted: {refusal[2]}"
        if capacity.obstacle:
            return capacity.obstacle
        if capacity.free == capacity.gpus and self._waiting_note:
            return f"no hold started there in time ({self._waiting_note})"
        return "other jobs had the GPU until the run's deadline"

    def _list_nodes(self) -> None:
        began = self._clock()
        self.capacities = self._holder.capacities()
        now = self._clock()
        self._list_at = now + max(_LIST_S, _PAUSE_FACTOR * (now - began))
        self._wanted, self._free, self._unreachable = defaultdict(set), set(), set()
        closed = {pool for pool, (count, *_) in self._refusals.items() if count >= _MOST_FAILURES}
        for node in self._needed - self.running.keys():
            capacity = self.capacities.get(node)
            is_open = capacity and not capacity.obstacle and capacity.pool not in closed
            if not (capacity and is_open) or self._failed[node] >= _MOST_FAILURES:
                self._unreachable.add(node)
            elif self._rest_until.get(node, now) <= now and (gpus := self._size(node, capacity)):
                is_gang = self._needs[node] is Need.TOGETHER
                drained = node if node in self._holder.retests and not is_gang else None
                self._wanted[_Kind(capacity.pool, gpus, is_gang, drained)].add(node)
                if capacity.free >= gpus:
                    self._free.add(node)

    def _size(self, node: str, capacity: Capacity) -> int:
        """How many GPUs to ask for: no more than come free at once, or some would idle for us."""
        if self._needs[node] is not Need.GPUS or capacity.free == capacity.gpus:
            return capacity.gpus
        if not capacity.free:
            return max(1, capacity.gpus // max(1, capacity.jobs))
        has_had_these = node in self._tried and self._tried[node] == capacity.occupancy
        return 0 if has_had_these else capacity.free

    def _read_states(self) -> None:
        if holds := {*self.pending, *self.running.values()}:
            asked_at, states = self._clock(), self._holder.states()
            for hold in (hold for hold in holds if not hold.is_over):
                state = states.get(hold.name, _GONE)
                hold.state = state._replace(node=state.node or hold.state.node)
                hold.seen_at = asked_at

    def _take_started(self) -> None:
        for hold in self.pending[:]:
            if hold.state.phase is Phase.PENDING:
                self._waiting_note = hold.state.note or self._waiting_note
                continue
            self.pending.remove(hold)
            if not hold.nodes or any(
                n in self.running or n not in self._needed for n in hold.nodes
            ):
                self._to_release.append(hold.name)
                continue
            for nodes in self._wanted.values():
                nodes.difference_update(hold.nodes)
            for node in hold.nodes:
                self.running[node] = hold
                if capacity := self.capacities.get(node):
                    self._tried[node] = capacity.occupancy

    def _ask(self) -> None:
        now = self._clock()
        for hold in self.pending:
            if not self._wanted[hold.kind].isdisjoint(hold.ask.nodes):
                hold.needed_at = now
        self._drop([hold for hold in self.pending if self._is_outdated(hold, now)])
        waiting: defaultdict[_Kind, list[Hold]] = defaultdict(list)
        for hold in self.pending:
            waiting[hold.kind].append(hold)
        places = self._share_places(waiting)
        for kind, holds in waiting.items():
            self._drop(holds[places[kind] :])
        for kind, count in places.items():
            if self._refusals.get(kind.pool, (0, now))[1] <= now:
                self._cover(kind, waiting[kind][:count], count)

    def _is_outdated(self, hold: Hold, now: float) -> bool:
        if hold.ask.is_gang:
            return not self._wanted[hold.kind].issuperset(hold.ask.nodes)
        return now > hold.needed_at + _OUTDATED_S or self._needed.isdisjoint(hold.ask.nodes)

    def _share_places(self, waiting: Mapping[_Kind, list[Hold]]) -> Counter[_Kind]:
        """How many holds of each kind may wait. Kinds take turns, those with free nodes first."""
        kinds = dict.fromkeys([*waiting, *self._wanted])
        most = {kind: max(len(self._wanted[kind]), len(waiting.get(kind, ()))) for kind in kinds}
        gangs = [kind for kind in kinds if kind.is_gang and most[kind]]
        single = (kind for kind in kinds if not kind.is_gang)
        order = sorted(single, key=lambda kind: self._free.isdisjoint(self._wanted[kind]))
        turns = (kind for turn in range(MOST_PENDING) for kind in order if turn < most[kind])
        room = min(MOST_PENDING, self._most_nodes - len(self.running))
        return Counter([*gangs, *itertools.islice(turns, max(0, room))])

    def _cover(self, kind: _Kind, holds: list[Hold], places: int) -> None:
        """Gives each node of the kind a pending hold. Older holds keep their place in the queue."""
        uncovered = self._wanted[kind].difference(*(hold.ask.nodes for hold in holds))
        if not uncovered:
            return
        if len(holds) == places:
            if not kind.is_gang and places == 1 and self._free.isdisjoint(uncovered):
                return
            self._drop([youngest := holds.pop()])
            uncovered |= self._wanted[kind].intersection(youngest.ask.nodes)
        if kind.is_gang and not self._holder.has_gangs and not uncovered <= self._free:
            uncovered &= self._free
            if self._clock() < self._gather_until or len(uncovered) < 2:
                return
        # Dealt out in turn, so that the nodes of one large job fall to different holds.
        nodes, count = sorted(uncovered), min(places - len(holds), len(uncovered))
        self.release()
        for first in range(count):
            if not self._submit(kind, tuple(nodes[first::count])):
                break

    def _submit(self, kind: _Kind, nodes: tuple[str, ...]) -> bool:
        ask = Ask(nodes, kind.gpus, kind.pool, kind.is_gang)
        hold = Hold(f"{self._holder.prefix}-{next(self._numbers)}", ask, kind, self._clock())
        try:
            self._holder.submit(hold.name, ask)
        except RunError as error:
            self._to_release.append(hold.name)  # an answer that timed out may have been a yes
            # While holds of ours are there, a refusal may be only the site's limit on their number.
            is_alone = not (self.pending or self.running)
            count = self._refusals.get(ask.pool, (0,))[0] + is_alone
            self._refusals[ask.pool] = count, self._clock() + _REST_S * (count + 1), str(error)
            return False
        self._refusals.pop(ask.pool, None)
        self._was_accepted = True
        self.pending.append(hold)
        return True

    def _drop(self, holds: Collection[Hold]) -> None:
        self._to_release += (hold.name for hold in holds)
        self.pending = [hold for hold in self.pending if hold not in holds]
