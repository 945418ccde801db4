import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetbench.agent.links.nccl_log import NcclLog
from fleetbench.schemas.result import Route

IB = "NET/IB : Using [0]mlx5_0:1/IB [1]mlx5_4:1/IB [2]mlx5_9:1/RoCE [RO]; OOB ib0:10.1.1.1<0>"
SEND, RECEIVE = (
    "Channel 00/1 : 1[1] -> 9[1] [send] via",
    "Channel 00/1 : 9[1] -> 1[1] [receive] via",
)


def log_of(*lines):
    log = NcclLog()
    log.read(f"host:17:42 [1] NCCL INFO {line}\n" for line in lines)
    return log


@pytest.mark.parametrize(
    ("lines", "route"),
    [
        (
            [IB, f"{SEND} NET/IB/0(0)/GDRDMA/Shared", f"{RECEIVE} NET/IB/1/GDRDMA(PCI)/Shared"],
            Route("infiniband", "NET/IB", True, "mlx5_4"),
        ),
        (
            [IB, f"{SEND} NET/IBext_v8/2/GDRDMA", f"{RECEIVE} NET/IBext_v8/2"],
            Route("roce", "NET/IBext_v8", False, "mlx5_9"),
        ),
        (
            ["NET/Socket : Using [0]eth0:10.0.0.2<0>", f"{SEND} NET/Socket/0"],
            Route("socket", "NET/Socket", False, "eth0"),
        ),
        (
            [
                "NET/OFI Selected Provider is efa (found 4 nics)",
                "Channel 01/0 : 1[f5000] -> 0[35000] [send] via NET/AWS Libfabric/3/GDRDMA comm 9",
            ],
            Route("efa", "NET/AWS Libfabric", True, "3"),
        ),
        ([f"{SEND} NET/FasTrak/1/GDRDMA"], Route("network", "NET/FasTrak", True, "1")),
        (["Using network Socket"], Route("socket", "NET/Socket")),
        (["Channel 00/0 : 2[2] -> 9[1] [send] via NET/IB/0"], Route()),
    ],
)
def test_a_ranks_way_between_nodes(lines, route):
    assert log_of(*lines).between_nodes(1) == route


def test_nics_are_remembered_from_step_to_step_and_connections_are_not():
    log = log_of(IB, f"{SEND} NET/IB/0")
    log.read([f"{SEND} NET/IB/1/GDRDMA"])
    assert log.between_nodes(1) == Route("infiniband", "NET/IB", True, "mlx5_4")


def test_within_a_node_the_slowest_path_that_was_used_counts():
    paths = {(0, 1): Route("nvlink"), (1, 2): Route("pcie"), (0, 2): Route("host")}
    first, second = (
        f"Channel 00/0 : {r}[{r}] -> {r + 1}[0] via P2P/direct pointer" for r in (0, 1)
    )
    staged = "Channel 00 : 2[2] -> 0[0] via SHM/direct/direct"
    assert log_of(first).within_node(paths) == Route("nvlink", "P2P")
    assert log_of(first, second).within_node(paths) == Route("pcie", "P2P")
    assert log_of(first, staged).within_node(paths) == Route("host", "SHM")


@given(st.lists(st.tuples(st.sampled_from([IB, SEND, f"{SEND} NET/IB/"]), st.text(max_size=9))))
def test_a_line_that_is_cut_or_garbled_never_raises(lines):
    log = log_of(*map("".join, lines))
    assert isinstance(log.between_nodes(1), Route)
    assert isinstance(log.within_node({}), Route)
