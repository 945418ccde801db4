"""Checks every element of an output, and that nothing was written beside it."""

import functools

import numpy as np

from fleetbench.agent.backends.base import Bytes
from fleetbench.agent.measure.encoding import Bits, Values, bits_type, decode
from fleetbench.agent.measure.pattern import Block, Pattern
from fleetbench.agent.measure.reference import OUTPUT_POISON, REFERENCE_POISON, Problem
from fleetbench.agent.ops.base import WrongError
from fleetbench.schemas.operands import Operand


class Checker:
    """Judges the blocks of one output, and of its copies.

    Elements that come from the same entry of the pattern's table are twins. The first to be seen is
    compared with the reference. A block whose elements all have their twins' bits needs no more
    than that; any other block is compared element by element.

    One thread must `learn` the blocks, and then any may `check` them.
    """

    def __init__(self, name: str, operand: Operand, problem: Problem, is_uniform: bool) -> None:
        self._name, self._operand, self._problem = name, operand, problem
        self._pattern: Pattern = problem.outputs[name]
        self._is_uniform = is_uniform
        self._bits = bits_type(operand.dtype)
        shape = self._pattern.table.shape
        self._scales = np.full(shape, problem.scale)
        self._twins: Bits = np.full(shape, self._repeated(REFERENCE_POISON), self._bits)
        self._is_seen = np.zeros(shape, bool)
        self._twin_error = 0.0
        self._expected = self._pattern.of(self._twins)

    @functools.cached_property
    def _columns_with_every_id(self) -> int:
        """Learning from so many is enough. It is few, unless the columns are sorted."""
        matrices = self._pattern.column_ids
        if matrices is None or matrices.shape[1] <= 2 * self._twins.shape[1]:
            return self._operand.columns
        firsts = (np.unique(ids, return_index=True)[1] for ids in matrices)
        return 1 + max(int(first.max()) for first in firsts)

    def check(self, block: Block, data: Bytes) -> float:
        """The largest error in `data`, whole rows with their padding. Raises WrongError."""
        used = block.columns * self._bits.itemsize
        if (stray := np.argwhere(data[:, used:] != OUTPUT_POISON)).size:
            where = self._place(block, stray[0][0], block.columns)
            raise WrongError(f"{where} lies outside the output, and was written")
        got: Bits = data.view(self._bits)[:, : block.columns]
        twins = self._expected.expand(block)
        twin_error = self._twin_error
        if twin_error <= self._problem.tolerance and np.array_equal(got, twins):
            return twin_error
        error = self._compare(block, got)
        if self._is_uniform and (odd := np.argwhere(got != twins)).size:
            row, column = odd[0]
            raise WrongError(
                f"{self._place(block, row, column)} has the bits {got[row, column]:#x}, and an "
                f"element computed from the same inputs has {twins[row, column]:#x}"
            )
        return error

    def learn(self, block: Block, data: Bytes) -> None:
        if self._is_seen.all():
            return
        block = block._replace(columns=min(block.columns, self._columns_with_every_id))
        got: Bits = data.view(self._bits)[:, : block.columns]
        places = np.arange(self._twins.size, dtype=np.int32).reshape(self._twins.shape)
        is_new = ~self._pattern.of(self._is_seen).expand(block)
        new = self._pattern.of(places).expand(block)[is_new]
        self._twins.reshape(-1)[new] = got[is_new]
        self._is_seen.reshape(-1)[new] = True
        seen = decode(self._twins[self._is_seen], self._operand.dtype)
        errors = _errors(seen, self._pattern.table[self._is_seen], self._scales[self._is_seen])
        self._twin_error = float(errors.max())  # NaN if any is, which passes no comparison
        if self._is_seen.all():
            self._expected = self._expected.widened()

    def _compare(self, block: Block, got: Bits) -> float:
        values = decode(got, self._operand.dtype)
        wanted = self._pattern.expand(block)
        errors = _errors(values, wanted, self._pattern.of(self._scales).expand(block))
        is_wrong = ~(errors <= self._problem.tolerance)  # written so that NaN fails
        if not is_wrong.any():
            return float(errors.max())
        row, column = np.unravel_index(is_wrong.argmax(), is_wrong.shape)
        was_written = got[row, column] != self._repeated(OUTPUT_POISON)
        found = f"is {values[row, column]:.9g}" if was_written else "was never written"
        raise WrongError(
            f"{self._place(block, int(row), int(column))} {found}, and should be "
            f"{wanted[row, column]:.9g} ({is_wrong.sum():,} of {is_wrong.size:,} near it are wrong)"
        )

    def _repeated(self, byte: int) -> int:
        return int.from_bytes(bytes([byte]) * self._bits.itemsize)

    def _place(self, block: Block, row: int, column: int) -> str:
        return self._problem.locate(self._name, self._operand, block.first + row, column)


def _errors(values: Values, wanted: Values, scales: Values) -> Values:
    with np.errstate(invalid="ignore", over="ignore"):
        errors: Values = np.abs(values - wanted) / (np.abs(wanted) + scales)
    return errors
