"""The emulator's arithmetic is held to the compiler's idea of each instruction.

The kernels' own data seldom carries, overflows or is negative, so this gives it edge values.
"""

import itertools
from pathlib import Path

import numpy as np

from fleetbench.kernels.kernel import Program
from fleetbench.kernels.launch import Launch, Struct

INTEGERS = [0, 1, 2, 31, 32, 0xFFFF, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFE, 0xFFFFFFFF]
FLOATS = [0.0, -0.0, 1.0, -1.0, 3.0, 1e-6, -1e6, 0.1, 7.25, -123.456]
BLOCKS = 256


def evaluate(a, b, x, y):
    i, j = a.view(np.int32), b.view(np.int32)
    wide = a.astype(np.uint64) << 32 | b
    results = [
        *(a + b, a - b, a * b, np.where(a > b, a - b, 0), np.minimum(a, b), np.maximum(i, j)),
        *(a // (b | 1), a % (b | 1), np.trunc(i / (j & 0xFFFF | 1)).astype(np.int32)),
        *(a << b % 32, a >> b % 32, i >> b % 32, a >> 5 & 0x7FF, i << 7 >> 20),
        *(a & ~b, a & 0xFF00FF | b & 0xFF00FF00, a.byteswap(), a << 8 | b >> 24),
        a.astype(np.uint64) * b >> 32,
        i.astype(np.int64) * j >> 32,
        (a & 0xFFFF) * (b & 0xFFF) + b,
        *((wide + a) >> 32, (wide - a) >> 32, wide >> a % 64, wide * wide >> 32),
        *(i < j, a < b, x < y, ~(x >= y), (x * 1000).astype(np.int32)),
        *(value.view(np.uint32) for value in (i.astype(np.float32), x / y, np.sqrt(abs(x)))),
    ]
    return np.stack([result.astype(np.uint32) for result in results], axis=1)


def test_compiled_expressions_give_what_numpy_gives(session, card, monkeypatch):
    rng = np.random.default_rng(0)
    integers = rng.integers(0, 2**32, (32 * BLOCKS, 2), np.uint32)
    floats = rng.standard_normal((32 * BLOCKS, 2), np.float32)
    integers[:100] = list(itertools.product(INTEGERS, repeat=2))
    floats[:100] = list(itertools.product(FLOATS, repeat=2))
    with np.errstate(all="ignore"):
        expected = evaluate(*integers.T.copy(), *floats.T.copy())

    source = Path(__file__).with_name("expressions.hip")
    monkeypatch.setattr(Program, "sources", {source.name: source.read_text()})
    program = Program(source.stem, card.arch, (("RESULTS", expected.shape[1]),))
    arrays = np.hstack([integers, floats.view(np.uint32)]), ~expected, ~expected[:BLOCKS]
    at = [session.allocate(array.nbytes) for array in arrays]
    for address, array in zip(at, arrays, strict=True):
        session.upload(address, array)
    session.bind(program, Launch(BLOCKS, 32, 0, (Struct("3Q", tuple(at)),)))()
    for address, found in zip(at[1:], arrays[1:], strict=True):
        session.download(address, found)
        np.testing.assert_array_equal(found, expected[: len(found)])
