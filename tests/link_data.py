"""The data of link tests in NumPy, and the check that a device's kernel agrees with it."""

import numpy as np

from fleetbench.agent.ops.links import LOG
from fleetbench.kernels.link_data import FLOAT_SHIFT, LinkData, link_data_launch, link_data_program

SAMPLES = (
    LinkData(2**32 - 1, 8192),
    LinkData(7, 4096, shares=3, first=2**32 - 1024),
    LinkData(2**32 - 2, 4096, addends=5),
    LinkData(11, 4096, addends=64, is_float=True),
)


def words_of(data):
    def mix(x):
        x = (x ^ x >> 16) * np.uint32(0x7FEB352D)
        x = (x ^ x >> 15) * np.uint32(0x846CA68B)
        return x ^ x >> 16

    places = mix(np.arange(data.first, data.first + data.share_bytes // 4).astype("u4"))
    keys = (data.key + np.add.outer(range(data.shares), range(data.addends))).astype("u4")
    addends = mix(places + keys[..., None]) >> (FLOAT_SHIFT if data.is_float else 0)
    sums = addends.sum(axis=1, dtype="u4").ravel()
    return sums.astype("f4").view("u4") if data.is_float else sums


def check_kernel(session, data):
    """It writes the right words, passes them, and logs one flipped bit in the very last."""
    expected = words_of(data)
    buffer, log = session.allocate(expected.nbytes), session.allocate(LOG.itemsize)

    def launch(log):
        session.bind(link_data_program(session.arch), link_data_launch(buffer, data, log))()

    session.write(log, np.zeros(1, LOG))
    launch(None)
    launch(log)
    assert np.array_equal(session.read(buffer, expected.dtype, len(expected)), expected)
    assert session.read(log, LOG, 1).tolist() == [(0, 0, 0, 0, 0, 0)]
    last, right = len(expected) - 1, int(expected[-1])
    session.write(buffer + 4 * last, expected[-1:] ^ np.uint32(1))
    launch(log)
    assert session.read(log, LOG, 1).tolist() == [(1, 1, last, data.key, right ^ 1, right)]
    session.free(buffer)
    session.free(log)
