"""Faults in a fleet of 8 nodes of 8, and whom the findings must name for each."""

from typing import NamedTuple


class Scene(NamedTuple):
    faults: dict
    """By the node's number."""
    named: set
    """The cause code, node and GPU of each finding that fails a device."""


def whole(cause_code, *nodes):
    return {(cause_code, node, gpu) for node in nodes for gpu in range(8)}


SCENES = {
    "sound": Scene({}, set()),
    "slow-gpu": Scene({3: {"slow_gpu": 5}}, {("gpu", 3, 5)}),
    "flipped-bit": Scene({2: {"flips": [1, 6]}}, {("link", 2, 1), ("link", 2, 6)}),
    "slow-nic": Scene({5: {"slow_nic": 4}}, {("nic", 5, 4)}),
    "dead-nic": Scene({5: {"stops": "error", "stops_at": 0}}, {("nic", 5, 0)}),
    "sockets": Scene({7: {"sockets": True}}, whole("node", 7)),
    "no-gpu-direct": Scene({0: {"no_gpu_direct": True}}, whole("node", 0)),
    "bad-pair": Scene({4: {"slow": True}, 5: {"slow": True}}, whole("node", 4, 5)),
    "hangs": Scene({6: {"stops": "hang"}}, {("node", 6, 0), ("node", 6, 1)}),  # no more are tried
    "dies": Scene({1: {"stops": "die"}}, whole("node", 1)),
}
SPLIT = {node: {"side": "far"} for node in (1, 4, 5, 7)}


def named(findings, prefix):
    return {
        (row["cause_code"], int(row["node"].removeprefix(prefix)), int(row["device_id"][-1]))
        for row in findings
    }
