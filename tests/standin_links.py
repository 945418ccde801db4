"""Links between stand-in cards, and a stand-in for the C functions of NCCL.

Data really moves: within a node through the host's memory, and between nodes through files in the
folder STANDIN_FABRIC. Time is made up, from the rates of a DGX H100. The folder's faults.json gives
each node's faults, as in {"n3": {"slow_nic": 4}}:

    slow_gpu: INDEX     its NVLinks have half their rate
    flips: [FROM, TO]   copies along this path arrive with one bit flipped
    stuck: [FROM, TO]   copies along this path never end
    no_peer_access      true
    slow_nic: INDEX     it has half its rate
    garbles: INDEX      what it receives from another node has one bit flipped
    slow, sockets, no_gpu_direct, no_library    true
    side: NAME          traffic with nodes of another side has a quarter of its rate
    stops: HOW          in mid-collective with another node: hang, crash or error
    stops_at: INDEX     ... but only where this GPU takes part
"""

import contextlib
import functools
import json
import os
import pickle
import secrets
import signal
import time
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fleetbench.agent.backends.endpoint import Endpoint
from fleetbench.agent.backends.nccl import Nccl, NoLibraryError
from fleetbench.agent.ops.links import LOG
from fleetbench.plumbing import atomic
from fleetbench.schemas.result import Route
from tests.link_data import words_of

COPY, STAGED_COPY, ALL_REDUCE, ONE_NIC, ALL_NICS = 370.0, 20.0, 470.0, 48.0, 92.0
STOPPED = "stopped"
"""A file that appears in the folder once a node has begun to hang."""


class Card(NamedTuple):
    node: str
    index: int

    @classmethod
    def of(cls, uuid):
        node, _, index = uuid.removeprefix("GPU-").rpartition("-")
        return cls(node, int(index))


class Fabric:
    """What the faults do to rates and routes."""

    def __init__(self, faults):
        self._faults = faults

    def fault(self, card, name):
        return self._faults.get(card.node, {}).get(name)

    def has(self, card, name):
        return self.fault(card, name) == card.index

    def is_on_path(self, source, target, name):
        return self.fault(source, name) == [source.index, target.index]

    def stop_of(self, cards):
        """How these cards of one node stop in a collective with another node, if they do."""
        indices = [None, *(card.index for card in cards)]
        return (
            self.fault(cards[0], "stops") if self.fault(cards[0], "stops_at") in indices else None
        )

    def path(self, source):
        is_staged = self.fault(source, "no_peer_access")
        return Route("host", "SYS") if is_staged else Route("nvlink", "NVSwitch")

    def rate(self, cards, is_copy=False):
        """In GB/s, within 0.2%."""
        nodes = {card.node for card in cards}
        if len(nodes) == 1:
            rate = COPY if is_copy else ALL_REDUCE
            rate = STAGED_COPY if self.fault(cards[0], "no_peer_access") else rate
            share = 0.5 if any(self.has(card, "slow_gpu") for card in cards) else 1
        else:
            rate, share = ONE_NIC if len(cards) == 2 else ALL_NICS, min(map(self._share, cards))
            share /= 4 if len({self.fault(card, "side") for card in cards}) > 1 else 1
        return rate * share * (1 + zlib.crc32(repr(sorted(cards)).encode()) % 200 / 1e5)

    def _share(self, card):
        if self.fault(card, "sockets"):
            return 0.05
        is_slow = self.fault(card, "slow") or self.fault(card, "no_gpu_direct")
        return 0.5 if is_slow or self.has(card, "slow_nic") else 1


def _folder():
    return Path(os.environ["STANDIN_FABRIC"])


@functools.cache
def _fabric():
    """A process serves one meeting, so a test may change the faults between runs."""
    if "STANDIN_FABRIC" not in os.environ:
        return Fabric({})
    return Fabric(json.loads((_folder() / "faults.json").read_text()))


def _hang():
    (_folder() / STOPPED).touch()
    time.sleep(3600)


class StandInEndpoint(Endpoint):
    """It is stricter than a card: any use while another is current fails."""

    now = None

    def __init__(self, device, session):
        super().__init__(device, session)
        self.card, self.clock, self._peers = Card.of(device.uuid), 0.0, set()
        session.mark = lambda: self._used().clock

    @contextlib.contextmanager
    def current(self):
        before, StandInEndpoint.now = StandInEndpoint.now, self
        yield
        StandInEndpoint.now = before

    def route_to(self, other):
        return _fabric().path(self.card)

    def set_peer_access(self, other, is_on):
        assert (other.card in self._used()._peers) != is_on
        self._peers ^= {other.card}

    def copy_to(self, other, target, source, nbytes):
        assert self._used()._peers == (
            {other.card} if self.route_to(other).link_kind != "host" else set()
        )
        if _fabric().is_on_path(self.card, other.card, "stuck"):
            _hang()
        arrived = other.session.view(target, nbytes)
        arrived[:] = self.session.view(source, nbytes)
        arrived[nbytes // 2] ^= 4 * _fabric().is_on_path(self.card, other.card, "flips")
        self.clock += nbytes / 1e9 / _fabric().rate([self.card, other.card], is_copy=True)

    def queue_data(self, address, data, log=None):
        expected = words_of(data)
        found = self._used().session.view(address, expected.nbytes).view("u4")
        if log is None:
            found[:] = expected
            return
        record = self.session.view(log, LOG.itemsize).view(LOG)
        if len(wrong := np.flatnonzero(found != expected)):
            if not record["wrong_words"][0]:
                record[0] = (0, 0, wrong[0], data.key % 2**32, found[wrong[0]], expected[wrong[0]])
            record["wrong_words"] += len(wrong)
            record["wrong_bits"] |= np.bitwise_or.reduce(found ^ expected)

    def has_reached(self, event):
        return bool(self._used())

    def library(self):
        if _fabric().fault(self.card, "no_library"):
            raise NoLibraryError("NCCL cannot be loaded")
        return _library()

    def _used(self):
        assert StandInEndpoint.now is self, f"{self.card} is not the current GPU"
        return self


@functools.cache
def _library():
    return Nccl("nccl", _Functions())


class _Rank(NamedTuple):
    meeting: str
    count: int
    number: int
    endpoint: StandInEndpoint


class _Functions:
    """As ctypes would give them. A group's work is done at its end, and it writes NCCL's log."""

    def __init__(self):
        self._ranks, self._group, self._launches = [], None, 0

    def __getattr__(self, name):
        method = getattr(type(self), name.removeprefix("nccl"))
        return lambda *arguments: method(self, *arguments) or 0

    def GetVersion(self, version):
        version._obj.value = 22809

    def GetErrorString(self, status):
        return b"remote process exited or there was a network error"

    def GetLastError(self, communicator):
        return b"NET/IB : Got completion with error 12"

    def GetUniqueId(self, made):
        made._obj.bytes[:] = secrets.token_hex(64).encode()

    def CommInitRank(self, made, count, meeting, number):
        assert self._group is not None
        self._ranks.append(_Rank(bytes(meeting).decode()[:16], count, number, StandInEndpoint.now))
        made._obj.value, self._launches = len(self._ranks), 0

    def CommDestroy(self, communicator):
        self._rank(communicator)

    def GroupStart(self):
        self._group = []

    def AllReduce(self, source, target, count, kind, operation, communicator, stream):
        rank, dtype = self._rank(communicator), {3: "u4", 7: "f4"}[kind]
        buffers = (self._buffer(rank, each, count).view(dtype) for each in (source, target))
        self._group.append(("sum", rank, *buffers))

    def Send(self, source, count, kind, peer, communicator, stream):
        rank = self._rank(communicator)
        self._group.append(("send", rank, peer, self._buffer(rank, source, count)))

    def Recv(self, target, count, kind, peer, communicator, stream):
        rank = self._rank(communicator)
        self._group.append(("receive", rank, peer, self._buffer(rank, target, count)))

    def GroupEnd(self):
        calls, self._group = self._group, None
        if not calls:
            return None
        ranks = list({call[1].number: call[1] for call in calls}.values())
        self._launches += 1
        return self._reduce(ranks, calls) if calls[0][0] == "sum" else self._exchange(ranks, calls)

    def _reduce(self, ranks, calls):
        count, is_staged = len(ranks), _fabric().fault(ranks[0].endpoint.card, "no_peer_access")
        assert count == ranks[0].count
        way = "SHM/direct/direct" if is_staged else "P2P/direct pointer"
        self._log(
            f"Channel 00/0 : {r}[{r}] -> {(r + 1) % count}[0] via {way}" for r in range(count)
        )
        total = sum(call[2] for call in calls)
        for call in calls:
            call[3][:] = total
        moved = total.nbytes * 2 * (count - 1) / count
        self._pass_time(ranks, [rank.endpoint.card for rank in ranks], moved)

    def _exchange(self, ranks, calls):
        cards, fabric = [rank.endpoint.card for rank in ranks], _fabric()
        self._log(self._connections(ranks))
        if self._launches == 3 and (how := fabric.stop_of(cards)):
            if how == "crash":
                os.kill(os.getpid(), signal.SIGBUS)
            return _hang() if how == "hang" else 6
        sent = {(rank.number, peer): data for call, rank, peer, data in calls if call == "send"}
        name, side = f"{ranks[0].meeting}-{self._launches}", min(sent)[0] > 0
        atomic.write(_folder() / f"{name}-{side}", pickle.dumps((cards, sent)))
        while not (arrival := _folder() / f"{name}-{not side}").exists():
            time.sleep(0.005)
        far_cards, far = pickle.loads(arrival.read_bytes())
        arrival.unlink()
        for call, rank, peer, target in calls:
            if call == "receive":
                target[:] = far.get((peer, rank.number), sent.get((peer, rank.number)))
                target[-1] ^= (peer, rank.number) in far and fabric.has(
                    rank.endpoint.card, "garbles"
                )
        self._pass_time(ranks, cards + far_cards, calls[0][3].nbytes * (ranks[0].count - 1))
        return None

    def _connections(self, ranks):
        card = ranks[0].endpoint.card
        if _fabric().fault(card, "sockets"):
            yield "NET/Socket : Using [0]eth0:10.0.0.1<0>"
            way = "Socket/0"
        else:
            nics = " ".join(f"[{number}]mlx5_{number}:1/IB" for number in range(8))
            yield f"NET/IB : Using {nics} [RO]; OOB eth0:10.0.0.1<0>"
            way = "IB/{}" + ("" if _fabric().fault(card, "no_gpu_direct") else "/GDRDMA")
        for rank in ranks:
            own, far = rank.number, (rank.number + len(ranks)) % rank.count
            via = f"via NET/{way.format(rank.endpoint.card.index)}/Shared"
            yield f"Channel 00/1 : {own}[0] -> {far}[0] [send] {via}"
            yield f"Channel 00/1 : {far}[0] -> {own}[0] [receive] {via}"

    def _log(self, lines):
        if self._launches == 1 and os.environ.get("NCCL_DEBUG") == "INFO":
            with Path(os.environ["NCCL_DEBUG_FILE"]).open("a") as log:
                log.writelines(f"host:1:1 [0] NCCL INFO {line}\n" for line in lines)

    def _pass_time(self, ranks, cards, nbytes):
        for rank in ranks:
            rank.endpoint.clock += nbytes / 1e9 / _fabric().rate(cards)

    def _rank(self, communicator):
        rank = self._ranks[communicator.value - 1]
        assert rank.endpoint is StandInEndpoint.now
        return rank

    def _buffer(self, rank, address, count):
        return rank.endpoint.session.view(address.value, 4 * count.value).view("u4")
