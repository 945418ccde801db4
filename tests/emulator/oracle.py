"""Runs a case on seeded data and compares it with float64, sharing nothing with the verifier.

Each operand gets an allocation of exactly its size, so that no overrun can land in a neighbour.
With no tuning, it is the default kernel that runs, whatever the shape.
"""

import ml_dtypes
import numpy as np

from fleetbench.kernels.kernel import choose
from fleetbench.schemas.dtypes import DType
from fleetbench.schemas.operands import Scalars
from tests.emulator.driver import ARCH
from tests.tilings import pinned

_NUMPY = {
    DType.FP64: np.float64,
    DType.FP32: np.float32,
    DType.FP16: np.float16,
    DType.BF16: ml_dtypes.bfloat16,
    DType.FP8_E4M3: ml_dtypes.float8_e4m3fn,
    DType.FP8_E5M2: ml_dtypes.float8_e5m2,
    DType.INT32: np.int32,
    DType.INT8: np.int8,
    DType.INT4: np.int8,
}
_PADDING = 0xFF  # a NaN in every float, and -1 in every integer


def check_gemm(session, case, tuning=None):
    rng, operands = np.random.default_rng(case.seed), case.operands
    inputs = {name: _draw(rng, op) for name, op in operands.items() if not op.is_output}
    (found,) = _run(session, case, tuning, inputs, Scalars(case.alpha, case.beta))

    # BLAS is column-major, so each array here is the transpose of its matrix.
    a, b = (inputs[name].astype(np.float64) for name in "ab")
    a = a.mT if case.layout.value[0] == "t" else a
    b = b.mT if case.layout.value[1] == "t" else b
    c = inputs["c"].astype(np.float64) if case.beta else 0
    expected = case.alpha * (b @ a) + case.beta * c
    # The usual bound: a rounding for each term of the sum, and one to the output's type.
    magnitude = abs(case.alpha) * (abs(b) @ abs(a)) + abs(case.beta * c)
    slack = (case.size.k + 2) * _epsilon(case.acc_dtype) * magnitude
    slack += _epsilon(case.out_dtype) / 2 * abs(expected)
    wrong = ~(abs(found - expected) <= slack)
    assert not wrong.any(), f"{wrong.sum()} elements differ, first at {np.argwhere(wrong)[0]}"


def check_adam(session, case, tuning=None):
    rng, operands = np.random.default_rng(case.seed), case.operands
    inputs = {name: _draw(rng, op) for name, op in operands.items() if not op.is_output}
    inputs["variance"] = abs(inputs["variance"])
    rate, beta1, beta2, epsilon = (float(np.float32(x)) for x in (0.01, 0.9, 0.999, 1e-3))
    scalars = Scalars(rate=rate, beta1=beta1, beta2=beta2, epsilon=epsilon)
    outputs = _run(session, case, tuning, inputs, scalars)

    parameter, gradient, mean, variance = (x.astype(np.float64).ravel() for x in inputs.values())
    mean = beta1 * mean + (1 - beta1) * gradient
    variance = beta2 * variance + (1 - beta2) * gradient**2
    parameter -= rate * mean / (np.sqrt(variance) + epsilon)
    for found, expected in zip(outputs, (parameter, mean, variance), strict=True):
        data, beyond = np.split(found.ravel(), [case.elements])
        np.testing.assert_allclose(data, expected[: case.elements], rtol=3e-7, atol=1e-7)
        assert np.isnan(beyond).all()


def _draw(rng, operand):
    shape, dtype = (operand.batch, operand.rows, operand.columns), operand.dtype
    if not dtype.is_integer:
        return rng.standard_normal(shape).astype(_NUMPY[dtype])
    limit = 2 ** (min(dtype.bits, 16) - 1)
    return rng.integers(-limit, limit, shape).astype(_NUMPY[dtype])


def _run(session, case, tuning, inputs, scalars):
    """The outputs, in float64. Their padding and the inputs must be left as they were."""
    operands = case.operands
    before = {name: _lay_out(op, inputs.get(name)) for name, op in operands.items()}
    at = {name: session.allocate(op.nbytes) for name, op in operands.items()}
    for name, data in before.items():
        session.upload(at[name], data)
    session.implement(case, pinned(choose(case, ARCH)) if tuning is None else tuning).bind(
        at, scalars
    )()
    outputs = []
    for name, operand in operands.items():
        after = np.empty_like(before[name])
        session.download(at[name], after)
        session.free(at[name])
        written = operand.columns * operand.dtype.bits // 8 if operand.is_output else 0
        assert (after == before[name])[..., written:].all(), f"a stray write to {name}"
        if operand.is_output:
            outputs.append(after[..., :written].view(_NUMPY[operand.dtype]).astype(np.float64))
    return outputs


def _lay_out(operand, values):
    data = np.full((operand.batch, operand.rows, operand.pitch), _PADDING, np.uint8)
    if values is not None:
        row = values.view(np.uint8)
        if operand.dtype is DType.INT4:  # two to a byte, the first in the low half
            row = np.pad(row, ((0, 0), (0, 0), (0, operand.columns % 2)), constant_values=_PADDING)
            row = row[..., 0::2] & 0xF | row[..., 1::2] << 4
        data[..., : row.shape[-1]] = row
    return data


def _epsilon(dtype):
    return 0 if dtype.is_integer else float(ml_dtypes.finfo(_NUMPY[dtype]).eps)
