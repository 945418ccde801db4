"""Which way NCCL or RCCL sent the data. They say that only in their log."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from fleetbench.schemas.result import LinkKind, Route

# Such as "Channel 02/1 : 0[0] -> 8[0] [send] via NET/IB/3(1)/GDRDMA/Shared".
_CONNECTION = re.compile(r": (\d+)\[\w+\] -> (\d+)\[\w+\] (?:\[(send|receive)\] )?via (.+)")
# The number in brackets is that of another rank, which sends on this one's behalf.
_THROUGH_NIC = re.compile(r"NET/([^/]+)/(\d+)(\(\d+\))?(/GDRDMA)?")
# Such as "NET/IB : Using [0]mlx5_0:1/IB [1]mlx5_1:1/RoCE [RO]; OOB eth0:10.0.0.1<0>".
_NIC_LIST = re.compile(r"NET/(IB|Socket) : Using (.+)")
_NIC = re.compile(r"\[(\d+)\]([^:\s]+):(\S*)")
_NETWORK = re.compile(r"Using network (.+)")
_PROVIDER = re.compile(r"NET/OFI Selected provider is (\w+)", re.IGNORECASE)
_PROVIDERS = {"efa": LinkKind.EFA, "tcp": LinkKind.SOCKET, "sockets": LinkKind.SOCKET}
_SLOWEST_FIRST = (LinkKind.HOST, LinkKind.PCIE, LinkKind.XGMI, LinkKind.NVLINK)

Paths = Mapping[tuple[int, int], Route]


class _Connection(NamedTuple):
    sender: int
    receiver: int
    own: int
    """The rank at this node's end."""
    way: str


class NcclLog:
    """Of one process, which lists its NICs once and then runs one step after another."""

    def __init__(self) -> None:
        self._nics: dict[str, dict[int, tuple[str, str]]] = {"IB": {}, "Socket": {}}
        self._network: str | None = None
        self._provider = ""
        self._connections: list[_Connection] = []

    def read(self, lines: Iterable[str]) -> None:
        """The lines of the latest step."""
        self._connections = []
        for line in lines:
            if found := _CONNECTION.search(line):
                sender, receiver = int(found[1]), int(found[2])
                own = receiver if found[3] == "receive" else sender
                self._connections.append(_Connection(sender, receiver, own, found[4]))
            elif found := _NIC_LIST.search(line):
                listed = _NIC.findall(found[2])
                self._nics[found[1]] = {int(at): (name, rest) for at, name, rest in listed}
            elif found := _NETWORK.search(line):
                self._network = found[1].strip()
            elif found := _PROVIDER.search(line):
                self._provider = found[1].lower()

    def between_nodes(self, rank: int) -> Route:
        ways = (_THROUGH_NIC.match(each.way) for each in self._connections if each.own == rank)
        used = [way for way in ways if way]
        if not (network := used[0][1] if used else self._network):
            return Route()
        listed = self._nics.get("IB" if network.startswith("IB") else network, {})
        own = sorted({int(way[2]) for way in used if not way[3]})
        nics = [listed.get(number, (str(number), "")) for number in own]
        return Route(
            self._kind(network, [rest for _, rest in nics or listed.values()]).value,
            f"NET/{network}",
            all(way[4] for way in used) if used else None,
            ",".join(name for name, _ in nics) or None,
        )

    def within_node(self, paths: Paths) -> Route:
        """The slowest way that any rank took, since all wait for it."""
        for each in self._connections:
            if _THROUGH_NIC.match(each.way):
                return self.between_nodes(each.own)
        if any(each.way.startswith(("SHM", "direct shared")) for each in self._connections):
            return Route(LinkKind.HOST.value, "SHM")
        direct = [each[:2] for each in self._connections if "indirect" not in each.way]
        kinds = {paths[ends].link_kind for ends in direct if ends in paths}
        slowest = next((kind for kind in _SLOWEST_FIRST if kind in kinds), None)
        return Route(slowest.value, "P2P") if slowest else Route()

    def _kind(self, network: str, ports: list[str]) -> LinkKind:
        if network == "Socket":
            return LinkKind.SOCKET
        if network.startswith("IB"):  # or NVIDIA's plug-in, such as IBext_v8
            is_roce = any("RoCE" in port for port in ports)
            return LinkKind.ROCE if is_roce else LinkKind.INFINIBAND
        return _PROVIDERS.get(self._provider, LinkKind.NETWORK)
