"""Runs kernels/portable/alu.cu, with the checksums that a sound SM must give."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from fleetbench.agent.backends.base import Enqueue
from fleetbench.agent.ops.base import KernelProcedure, WrongError, name_units
from fleetbench.plumbing.text import plural
from fleetbench.schemas.operands import Scalars
from fleetbench.schemas.ops.alu import BLOCKS_A_UNIT, THREADS, Alu
from fleetbench.schemas.result import Evidence

Array = NDArray[Any]

# In the order of the kernel's `Test`. The host computes the first eight.
TESTS = (
    *("integer multiplication", "integer division", "fp32", "fp64", "conversions", "shuffles"),
    *("atomics", "shared memory", "fp32 FMA, division or roots", "fp64 FMA, division or roots"),
    "special functions",
)
_OPERANDS = np.dtype({"names": list("abxypq"), "formats": ["u4", "u4", "f4", "f4", "f8", "f8"]})
_UNIT = np.dtype([("is_reached", "u4"), ("failed_tests", "u4")])
_LOG = np.dtype([("launches", "u4"), ("last_launch", "u4"), ("units", _UNIT, 4096)])
_BINS = 32


class AluProcedure(KernelProcedure[Alu]):
    def prepare(self) -> Sequence[Enqueue]:
        self._operands = operands = draw_operands(self.case)
        blocks, words = BLOCKS_A_UNIT * self.session.units, (len(TESTS) + 1) * THREADS
        at = {
            "operands": self.upload(operands),
            "expected": self.upload(np.zeros((len(TESTS), THREADS), "u4")),
            "records": self.allocate(4 * blocks * words),
            "log": self.upload(np.zeros(1, _LOG)),
        }
        self._log = at["log"]
        launch = self.implementation.bind(at, Scalars())
        launch()
        exact = exact_checksums(operands)
        records = self.session.read(at["records"], np.dtype("u4"), blocks * words)
        self._expected = _vote(records.reshape(blocks, -1, THREADS))
        self._expected[: len(exact)] = exact
        self.session.write(at["expected"], self._expected)
        return [launch]

    def verify(self, launches: int) -> Evidence:
        (log,) = self.session.read(self._log, _LOG, 1)
        reached = int(log["units"]["is_reached"].sum())
        failures = log["units"]["failed_tests"]
        if units := tuple(np.flatnonzero(failures).tolist()):
            failed = int(np.bitwise_or.reduce(failures))
            tests = "; ".join(name for bit, name in enumerate(TESTS) if failed >> bit & 1)
            raise WrongError(
                f"{name_units(self.session, units)} erred in {int(log['launches']):,} of the "
                f"launches, with {plural(reached, self.session.unit_name)} reached: {tests}",
                Evidence(checked_launches=launches, faulty_units=units, tested_units=reached),
            )
        return Evidence(
            input_digest=xxhash.xxh3_128_hexdigest(self._operands.tobytes()),
            output_digest=xxhash.xxh3_128_hexdigest(self._expected.tobytes()),
            checked_launches=launches,
            tested_units=reached,
        )


def draw_operands(case: Alu) -> Array:
    rng = np.random.default_rng(case.seed)
    operands = np.empty((case.rounds, THREADS), _OPERANDS)
    operands["a"], operands["b"] = rng.integers(0, 2**32, (2, *operands.shape))
    operands["x"], operands["y"] = _floats(rng, operands.shape, largest_exponent=120)
    operands["p"], operands["q"] = _floats(rng, operands.shape, largest_exponent=1010)
    return operands


def _floats(rng: np.random.Generator, shape: tuple[int, ...], largest_exponent: int) -> Array:
    """Pairs from every magnitude: near each other, for sums, or near each other's reciprocal.

    No sum or product is subnormal, since a library on the host may have had those flushed to zero.
    """
    first = rng.integers(-largest_exponent, largest_exponent + 1, shape)
    is_near = (rng.random(shape) < 0.5) & (first > -largest_exponent // 3)
    second = np.where(is_near, first, -first) + rng.integers(-5, 6, shape)
    fractions = rng.uniform(1, 2, (2, *shape)) * rng.choice([-1, 1], (2, *shape))
    return np.asarray(np.ldexp(fractions, np.stack([first, second])))


def exact_checksums(operands: Array) -> Array:
    """Each thread's checksum of each test whose results are the same on any machine."""
    a, b, x, y, p, q = (operands[name] for name in "abxypq")
    signed_a, signed_b = a.astype("i4"), b.astype("i4")
    wide = a.astype("u8") << 32 | b
    divisor = b >> a % 32 | 1
    signed_divisor = signed_b >> (a % 32).astype("i4") & ~3 | 1
    remainder = np.fmod(signed_a, signed_divisor)  # C's, which has the dividend's sign
    partners = np.arange(THREADS) ^ np.arange(len(a))[:, None] % 31 + 1
    with np.errstate(over="ignore"):
        results = (
            [a * b, (a.astype("u8") * b >> 32).astype("u4"), wide * wide],
            [
                *np.divmod(a, divisor),
                *((signed_a - remainder) // signed_divisor, remainder),
                wide % divisor,
            ],
            [x + y, x - y, x * y],
            [p + q, p - q, p * q],
            [
                *(a.astype("f4"), signed_b.astype("f4"), signed_a.astype("f8")),
                (signed_a.astype("f4") * np.float32(0.375)).astype("i4"),
                (b * 0.375).astype("i4"),
                *(x.astype("f8"), (b * y.astype("f8")).astype("f4")),
            ],
            [np.take_along_axis(a, partners, axis=1)],
            [_atomics(a, b % _BINS)],
            [np.zeros((1, THREADS), "u4")],  # no bit of shared memory is wrong
        )
    return np.stack([_checksum(test) for test in results])


def _atomics(values: Array, chosen: Array) -> Array:
    """What each addition to a thread's own word returns, and then one of the bins."""
    bins = np.zeros((3, _BINS), "u4")
    for row, operation in zip(bins, (np.add, np.maximum, np.bitwise_xor), strict=True):
        operation.at(row, chosen.ravel(), values.ravel())
    return np.vstack([values.cumsum(axis=0, dtype="u4") - values, np.resize(bins, THREADS)])


def _checksum(results: Sequence[Array]) -> Array:
    """That of checksum.cuh, over each round's results in turn. Each is rounds x threads."""
    words = np.concatenate([each[..., None].view("u4") for each in results], axis=2)
    value = np.zeros(THREADS, "u4")
    for word in words.swapaxes(1, 2).reshape(-1, THREADS):
        product = value * 0x9E3779B1
        value = (product << 15 | product >> 17) + word
    return value


def _vote(records: Array) -> Array:
    """The checksums that most SMs gave. A value that over half of them share is their median."""
    _, one_for_each_unit = np.unique(records[:, -1, 0], return_index=True)
    votes = np.sort(records[one_for_each_unit, :-1], axis=0)
    return np.array(votes[len(votes) // 2])
