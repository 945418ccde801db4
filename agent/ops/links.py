"""Runs and verifies one node's part of a link case. Every launch has new data, and is checked."""

import contextlib
import dataclasses
import statistics
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import permutations
from typing import Any, Generic, TypeVar

import numpy as np
import xxhash

from fleetbench.agent.backends.endpoint import Endpoint
from fleetbench.agent.backends.nccl import Communicator, Nccl
from fleetbench.agent.measure.timing import Slice, Timing, rates_of
from fleetbench.kernels.link_data import LinkData
from fleetbench.plumbing.text import plural
from fleetbench.schemas.ops.links import AllReduce, AllToAll, LinkCase, PeerCopy
from fleetbench.schemas.result import Code, Evidence, LinkKind, Outcome, Route, Status

CaseType = TypeVar("CaseType", bound=LinkCase)

# As kernels/portable/link_data.cu has it.
LOG = np.dtype(
    [("wrong_words", "u8"), ("wrong_bits", "u8")]
    + [(name, "u4") for name in ("index", "key", "found", "expected")]
)
_QUEUED_LAUNCHES = 3  # so that no GPU waits for its host, which would count as the link's time
_POLL_S = 0.0005


class LinkProcedure(ABC, Generic[CaseType]):
    """The caller takes `launches` to its end, reads each `outcome`, and later closes `cleanup`.

    After an error it ends the process instead: freeing memory waits for a GPU that may never end.
    """

    def __init__(
        self, case: CaseType, members: Sequence[str], own: Mapping[int, Endpoint], meeting: bytes
    ) -> None:
        """`members` are the device ids of all the ranks, and `own` the ranks on this node."""
        self.case, self.members, self.own, self.meeting = case, members, own, meeting
        self.cleanup = contextlib.ExitStack()
        self.seconds: dict[int, list[float]] = {rank: [] for rank in own}
        self._first_key = xxhash.xxh32_intdigest(repr((case.seed, case.id, members)).encode())
        self._logs: dict[int, int] = {}

    @classmethod
    def check_plan(cls, case: CaseType) -> None:
        """Any link case that could be made can be verified."""

    @property
    @abstractmethod
    def code(self) -> Code: ...

    @abstractmethod
    def launches(self) -> Iterator[None]:
        """Does the work, and yields whenever it has got further."""

    def paths(self) -> dict[tuple[int, int], Route]:
        """Between its ranks, if they are all on this node."""
        ranks = self.own if len(self.own) == len(self.members) else ()
        return {(a, b): self.own[a].route_to(self.own[b]) for a, b in permutations(ranks, 2)}

    def outcome(self, rank: int) -> Outcome:
        if reason := self.mismatch(rank):
            return Outcome(Status.WRONG, reason, self.code)
        slices = [Slice(1, seconds) for seconds in self.seconds[rank]]
        rates = rates_of(self.case, Timing(slices[0], slices))
        # The median, as a launch that waited for a late partner says nothing of the link.
        median = self.case.work / statistics.median(self.seconds[rank])
        evidence = Evidence(checked_launches=len(slices))
        rates = dataclasses.replace(rates, gb_per_s=median)
        return Outcome(Status.OK, None, self.code, rates, evidence)

    def mismatch(self, rank: int) -> str | None:
        """What was wrong in all that the rank received."""
        with self.own[rank].current():
            (log,) = self.own[rank].session.read(self._logs[rank], LOG, 1)
        if not log["wrong_words"]:
            return None
        launch = (int(log["key"]) - self._first_key) % 2**32 // len(self.members)
        offset = 4 * int(log["index"])
        return (
            f"{plural(int(log['wrong_words']), 'word')} arrived wrong, in bits "
            f"{log['wrong_bits']:#010x}; first in launch {launch} at {offset:#x}"
            f"{self.origin(offset)}: {log['found']:#010x} for {log['expected']:#010x}"
        )

    def origin(self, offset: int) -> str:
        return ""

    def key(self, launch: int, rank: int = 0) -> int:
        return self._first_key + launch * len(self.members) + rank

    def allocate(self, rank: int, nbytes: int) -> int:
        endpoint = self.own[rank]
        with endpoint.current():
            address = endpoint.session.allocate(nbytes)
        self.later(endpoint, endpoint.session.free, address)
        return address

    def open_log(self, rank: int) -> int:
        self._logs[rank] = self.allocate(rank, LOG.itemsize)
        with self.own[rank].current():
            self.own[rank].session.write(self._logs[rank], np.zeros(1, LOG))
        return self._logs[rank]

    def later(self, endpoint: Endpoint, undo: Callable[..., object], *arguments: object) -> None:
        def call() -> None:
            with endpoint.current():
                undo(*arguments)

        self.cleanup.callback(call)


class PeerCopyProcedure(LinkProcedure[PeerCopy]):
    """Rank 0 writes to rank 1."""

    code = Code(kernel_id="copy-engine", native=True)

    def launches(self) -> Iterator[None]:
        source, target, nbytes = self.own[0], self.own[1], self.case.link_bytes or 0
        # Only for this path: without a switch, a GPU may have no more than eight peers at a time.
        for one, other in ((source, target), (target, source)):
            if one.route_to(other).link_kind != LinkKind.HOST:
                with one.current():
                    one.set_peer_access(other, True)
                self.later(one, one.set_peer_access, other, False)
        sent, received, log = self.allocate(0, nbytes), self.allocate(1, nbytes), self.open_log(1)
        for launch in range(1 + self.case.launches):  # the first warms up
            data = LinkData(self.key(launch), nbytes)
            with source.current():
                source.queue_data(sent, data)
                start = source.session.mark()
                source.copy_to(target, received, sent, nbytes)
                seconds = source.session.seconds_between(start, source.session.mark())
            with target.current():
                start = target.session.mark()
                target.queue_data(received, data, log)
                target.session.seconds_between(start, target.session.mark())  # before the next copy
            if launch:
                self.seconds[0].append(seconds)
            yield

    def mismatch(self, rank: int) -> str | None:
        return super().mismatch(1)


class _Collective(LinkProcedure[CaseType]):
    communicators: dict[int, Communicator]

    @property
    def library(self) -> Nccl:
        return next(iter(self.own.values())).library()

    @property
    def code(self) -> Code:
        return self.library.code

    @abstractmethod
    def timed(self) -> Sequence[bool]:
        """Whether each launch is. The first never is, as it opens the connections."""

    @abstractmethod
    def sent(self, launch: int, rank: int) -> LinkData: ...

    @abstractmethod
    def received(self, launch: int, rank: int) -> LinkData: ...

    @abstractmethod
    def queue(self, rank: int, data: LinkData, source: int, target: int) -> None:
        """The collective itself, on the data that `sent` gave."""

    def launches(self) -> Iterator[None]:
        nbytes = self.sent(0, 0).share_bytes
        sources = {rank: self.allocate(rank, nbytes) for rank in self.own}
        targets = {rank: self.allocate(rank, nbytes) for rank in self.own}
        logs = {rank: self.open_log(rank) for rank in self.own}
        with self.library.group():
            self.communicators = {
                rank: self.library.join(self.meeting, len(self.members), rank)
                for rank, _ in self._each()
            }
        for rank, endpoint in self.own.items():
            self.later(endpoint, self.library.leave, self.communicators[rank])
        yield
        queued: deque[tuple[bool, dict[int, Any], dict[int, Any]]] = deque()
        for launch, is_timed in enumerate(self.timed()):
            starts, ends = {}, {}
            for rank, endpoint in self._each():
                endpoint.queue_data(sources[rank], self.sent(launch, rank))
                starts[rank] = endpoint.session.mark()
            with self.library.group():
                for rank, _ in self._each():
                    self.queue(rank, self.sent(launch, rank), sources[rank], targets[rank])
            for rank, endpoint in self._each():
                ends[rank] = endpoint.session.mark()
                endpoint.queue_data(targets[rank], self.received(launch, rank), logs[rank])
            queued.append((is_timed, starts, ends))
            if len(queued) == _QUEUED_LAUNCHES:
                self._await(*queued.popleft())
                yield
        while queued:
            self._await(*queued.popleft())
            yield

    def _await(self, is_timed: bool, starts: Mapping[int, Any], ends: Mapping[int, Any]) -> None:
        for rank, endpoint in self._each():
            while not endpoint.has_reached(ends[rank]):
                for communicator in self.communicators.values():
                    self.library.check(communicator)
                time.sleep(_POLL_S)
            if is_timed:
                seconds = endpoint.session.seconds_between(starts[rank], ends[rank])
                self.seconds[rank].append(seconds)

    def _each(self) -> Iterator[tuple[int, Endpoint]]:
        """Each rank, while its GPU is the current one."""
        for rank, endpoint in self.own.items():
            with endpoint.current():
                yield rank, endpoint


class AllReduceProcedure(_Collective[AllReduce]):
    """Floats are timed, as in nccl-tests. A float's lowest bits may flip on the way and be rounded
    off in the sum, so each such launch follows one of integers, in which every bit counts."""

    def timed(self) -> Sequence[bool]:
        return [False, False, *[False, True] * self.case.launches]

    def sent(self, launch: int, rank: int) -> LinkData:
        return LinkData(self.key(launch, rank), self.case.link_bytes or 0, is_float=launch % 2 == 1)

    def received(self, launch: int, rank: int) -> LinkData:
        return self.sent(launch, 0)._replace(addends=len(self.members))

    def queue(self, rank: int, data: LinkData, source: int, target: int) -> None:
        communicator = self.communicators[rank]
        self.library.all_reduce(communicator, source, target, data.share_bytes, data.is_float)


class AllToAllProcedure(_Collective[AllToAll]):
    def timed(self) -> Sequence[bool]:
        return [False, *[True] * self.case.launches]

    def sent(self, launch: int, rank: int) -> LinkData:
        return LinkData(self.key(launch, rank), self.case.share_bytes * len(self.members))

    def received(self, launch: int, rank: int) -> LinkData:
        share = self.case.share_bytes
        return LinkData(self.key(launch), share, len(self.members), first=rank * share // 4)

    def queue(self, rank: int, data: LinkData, source: int, target: int) -> None:
        communicator, share = self.communicators[rank], self.case.share_bytes
        for peer in range(len(self.members)):
            at = peer * share
            self.library.exchange(communicator, peer, source + at, target + at, share)

    def origin(self, offset: int) -> str:
        return f", from {self.members[offset // self.case.share_bytes]}"
