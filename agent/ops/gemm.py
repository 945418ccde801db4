"""Seeded inputs for a GEMM, and the products that they must give."""

import math

import numpy as np

from fleetbench.agent.measure.encoding import Values, normal_range, rounded, unit_roundoff
from fleetbench.agent.measure.pattern import Ids, Pattern, draw
from fleetbench.agent.measure.reference import REFERENCE_POISON, Problem
from fleetbench.agent.ops.arithmetic import ArithmeticProcedure
from fleetbench.plumbing.child import NO_FORK
from fleetbench.plumbing.errors import InputError
from fleetbench.schemas.dtypes import DType, Pipe
from fleetbench.schemas.operands import Operand, Scalars
from fleetbench.schemas.ops.gemm import Gemm

# Primes above the widest tile, so that no tile or stride lines up with a pool's repeats.
_M_POOL, _N_POOL = 257, 263
_MOST_POOL_ELEMENTS = 2**25
_BAND_GROUPS = 8  # few, so that a tile still has 32 different rows
# The exact pass sums about this many products of +1 and -1. Sums then stay within 256, which is
# eight standard deviations, and bf16 holds every whole number up to there.
_EXACT_TERMS = 1024
# The matrix pipes of Ada and Hopper sum fp8 products with about 14 bits, not fp32's 24.
_FP8_SUM_ROUNDOFF = 2.0**-14


class GemmProcedure(ArithmeticProcedure[Gemm]):
    @classmethod
    def check_plan(cls, case: Gemm) -> None:
        """Refuses an alpha or beta with which a correct result would not fit the output type."""
        if case.shape is None:
            return
        smallest, largest = normal_range(case.out_dtype)
        scale = _scale(case)
        # Ten deviations allow for the long tails of a sum with few terms.
        if not smallest <= scale <= largest / 10:
            raise InputError(
                f"{case.id}: results of about {scale:.2g} do not fit {case.out_dtype}; "
                "choose another alpha, beta or K"
            )

    @staticmethod
    def exact_problem(case: Gemm, rng: np.random.Generator) -> Problem:
        """Sparse small integers."""
        density = math.sqrt(min(1.0, _EXACT_TERMS / case.size.k))

        def sparse(shape: tuple[int, int]) -> Values:
            uniform = rng.random(shape, np.float32)
            return (uniform < density / 2).astype(np.float64) - (uniform >= 1 - density / 2)

        m_pool, n_pool = _pools(case)
        a, b = sparse((m_pool, case.size.k)), sparse((n_pool, case.size.k))
        c = rng.integers(-4, 5, (n_pool, m_pool)).astype(np.float64)
        # Whole numbers that take the same paths through an implementation as the case's own.
        scalars = Scalars(1 if case.alpha == 1 else -2, case.beta if case.beta in (0, 1) else 3)
        wanted = rounded(_product(a, b, c, scalars), case.out_dtype)
        return Problem(
            scalars, *_patterns(case, rng, a, b, c, wanted), tolerance=0.0, locate=_locate
        )

    @staticmethod
    def random_problem(case: Gemm, rng: np.random.Generator) -> Problem:
        def dense(shape: tuple[int, int], dtype: DType, factors: Values) -> Values:
            if dtype.is_integer:
                limit = 2 ** (case.dtype.bits - 1)
                return rng.integers(-limit, limit, shape).astype(np.float64)
            return rounded(rng.standard_normal(shape) * factors, dtype)

        m_pool, n_pool = _pools(case)
        of_a, of_b = _bands(case, m_pool), _bands(case, n_pool)
        a = dense((m_pool, case.size.k), case.dtype, of_a)
        b = dense((n_pool, case.size.k), case.dtype, of_b)
        c = dense((n_pool, m_pool), case.out_dtype, of_b * of_a.T)
        scalars = Scalars(case.alpha, case.beta)
        patterns = _patterns(case, rng, a, b, c, _product(a, b, c, scalars))
        return Problem(scalars, *patterns, _tolerance(case), _scale(case) * of_b * of_a.T, _locate)


def _pools(case: Gemm) -> tuple[int, int]:
    m, n, k = case.size
    most = max(2, _MOST_POOL_ELEMENTS // k)
    return min(_M_POOL, m * case.batch, most), min(_N_POOL, n * case.batch, most)


def _bands(case: Gemm, rows: int) -> Values:
    """A power of two for each row of a pool, as a column.

    Some faulty cards err only at certain magnitudes, so a burn's rows span all that its types hold
    at full precision. The fractions are as random as ever, and so draw as much power.
    """
    reach = 0.0
    if case.burn_s and not case.dtype.is_integer:
        scale = _scale(case)
        # The sums, alpha's product, and C each lie in the middle of a band.
        middles = (math.sqrt(case.size.k), scale, 1.0)
        of_sums = min(_headroom(t, x) for t in (case.acc_dtype, case.out_dtype) for x in middles)
        reach = max(0.0, min(_headroom(case.dtype, 1.0), of_sums / 2))
    return np.exp2(np.linspace(-int(reach), int(reach), rows).round())[:, None]


def _grouped_by_band(ids: Ids, pool: int) -> Ids:
    """Puts rows of like magnitude side by side. Mixing them in a tile would toggle exponent bits,
    and the power for that is taken from the rate. Tiles move, so each SM still meets every band."""
    order = np.argsort(ids * _BAND_GROUPS // pool, kind="stable")
    return np.take_along_axis(ids, order, axis=1)


def _headroom(dtype: DType, deviation: float) -> float:
    """How often normal data can be doubled or halved, and keep its precision in the type."""
    smallest, largest = map(math.log2, normal_range(dtype))
    return min(largest - math.log2(16 * deviation), math.log2(deviation / 256) - smallest)


def _product(a: Values, b: Values, c: Values, scalars: Scalars) -> Values:
    sums = np.full(c.size * 8, REFERENCE_POISON, np.uint8).view(np.float64).reshape(c.shape)
    with NO_FORK:
        np.matmul(b, a.T, out=sums)
    return scalars.alpha * sums + scalars.beta * c


def _patterns(
    case: Gemm, rng: np.random.Generator, a: Values, b: Values, c: Values, d: Values
) -> tuple[dict[str, Pattern], dict[str, Pattern]]:
    m_ids = draw(rng, len(a), case.batch, case.size.m)
    n_ids = draw(rng, len(b), case.batch, case.size.n)
    if case.burn_s:
        m_ids, n_ids = _grouped_by_band(m_ids, len(a)), _grouped_by_band(n_ids, len(b))
    along_a, along_b = Pattern(a, m_ids, None), Pattern(b, n_ids, None)
    inputs = {
        "a": along_a if case.layout.a_is_k_major else along_a.transposed(),
        "b": along_b if case.layout.b_is_k_major else along_b.transposed(),
    }
    if case.beta:
        inputs["c"] = Pattern(c, n_ids, m_ids)
    return inputs, {"d": Pattern(d, n_ids, m_ids)}


def _scale(case: Gemm) -> float:
    deviation = 2**case.dtype.bits / math.sqrt(12) if case.dtype.is_integer else 1.0
    return math.hypot(case.alpha * deviation**2 * math.sqrt(case.size.k), case.beta * deviation)


def _tolerance(case: Gemm) -> float:
    """Rounding the output, plus a random walk of K roundings of the sum.

    The matrix pipe truncates where the vector pipe rounds, which adds a bias that grows with K
    itself. This allows over ten times what an H100 shows, since older cards truncate more often
    and to fewer bits. Small errors are for the exact pass and the twins to find.
    """
    k = case.size.k
    roundoff, bias = unit_roundoff(case.acc_dtype), k if case.pipe is Pipe.MATRIX else 0.0
    if case.dtype in (DType.FP8_E4M3, DType.FP8_E5M2):
        roundoff, bias = _FP8_SUM_ROUNDOFF, k / 8
    return 2 * unit_roundoff(case.out_dtype) + roundoff * (8 + 4 * math.sqrt(k) + bias)


def _locate(name: str, operand: Operand, row: int, column: int) -> str:
    batch, row = divmod(row, operand.rows)
    return f"D[{column}, {row}]" + (f" of matrix {batch}" if operand.batch > 1 else "")
