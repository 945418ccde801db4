"""A case's operands on the device, in as many copies as the launches rotate through."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager

import numpy as np
import xxhash

from fleetbench.agent.backends.base import Bytes, Session
from fleetbench.agent.measure.encoding import Bits, row_bytes
from fleetbench.agent.measure.parallel import in_parallel
from fleetbench.agent.measure.pattern import Block, Pattern, blocks
from fleetbench.agent.measure.reference import OUTPUT_POISON, Problem
from fleetbench.agent.measure.verify import Checker
from fleetbench.schemas.operands import Operand, ceil_div
from fleetbench.schemas.ops.arithmetic import Arithmetic
from fleetbench.schemas.result import Evidence

_ALIGNMENT = 256
_LEAST_REPEATS = 4  # of a table's rows in an input, for it to pay to upload only the table

Reader = Callable[[str, int, Block], Bytes]
"""Gives a block of the output with this name, in this copy."""


class Workspace(AbstractContextManager["Workspace"]):
    def __init__(self, session: Session, case: Arithmetic, copies: int) -> None:
        self._session = session
        self.copies = copies
        self.operands = case.operands
        self.outputs = {name: op for name, op in self.operands.items() if op.is_output}
        self.output_bytes = sum(output.nbytes for output in self.outputs.values())
        self._input_digest: str | None = None
        # All the copies of an operand lie together, so that one call poisons them.
        self._strides = {
            name: ceil_div(operand.nbytes, _ALIGNMENT) * _ALIGNMENT
            for name, operand in self.operands.items()
        }
        self._base = session.allocate(copies * sum(self._strides.values()))
        self._starts, end = {}, self._base
        for name, stride in self._strides.items():
            self._starts[name], end = end, end + copies * stride

    def __exit__(self, *_: object) -> None:
        self._session.free(self._base)

    def addresses(self, copy: int) -> dict[str, int]:
        return {name: start + copy * self._strides[name] for name, start in self._starts.items()}

    def load(self, problem: Problem) -> None:
        """Writes the inputs to every copy, and poisons the outputs."""
        digest = xxhash.xxh3_128(repr(problem.scalars).encode())
        for name in problem.inputs:
            operand, start = self.operands[name], self._starts[name]
            pattern = problem.encoded(name, operand.dtype)
            for part in (pattern.table, pattern.row_ids, pattern.column_ids):  # these decide it
                digest.update(b"" if part is None else part.tobytes())
            self._lay_out(start, operand, pattern.widened())
            for copy in range(1, self.copies):
                self._session.copy(start + copy * self._strides[name], start, operand.nbytes)
        self._input_digest = digest.hexdigest()
        self.poison()

    def poison(self) -> None:
        for name in self.outputs:
            self._session.fill(self._starts[name], self.copies * self._strides[name], OUTPUT_POISON)

    def check(
        self, problem: Problem, copies: Iterable[int], is_uniform: bool, read: Reader | None = None
    ) -> Evidence:
        """Raises WrongError unless these copies' outputs are right. The digest is the first's."""
        digest, copies, read = xxhash.xxh3_128(), list(copies), read or self._download

        def each_block() -> Iterator[tuple[Checker, Block, Bytes]]:
            for name, operand in self.outputs.items():
                checker = Checker(name, operand, problem, is_uniform)
                for copy in copies:
                    for block in blocks(operand):
                        data = read(name, copy, block)
                        checker.learn(block, data)
                        if copy == copies[0]:
                            digest.update(data.data)
                        yield checker, block, data

        max_error = max(in_parallel(lambda each: Checker.check(*each), each_block()))
        return Evidence(max_error, self._input_digest, digest.hexdigest())

    def save(self, space: Bytes) -> Reader:
        """Downloads the first copy's outputs into `space`, where any thread may check them."""
        saved = {}
        for name, output in self.outputs.items():
            saved[name] = space[: output.nbytes].reshape(-1, output.pitch)
            self._session.download(self._starts[name], saved[name])
            space = space[output.nbytes :]
        return lambda name, _, block: saved[name][block.first :][: block.rows]

    def _download(self, name: str, copy: int, block: Block) -> Bytes:
        pitch = self.outputs[name].pitch
        data = np.empty((block.rows, pitch), np.uint8)
        self._session.download(self.addresses(copy)[name] + block.first * pitch, data)
        return data

    def _lay_out(self, start: int, operand: Operand, pattern: Pattern) -> None:
        table, ids = pattern.table, pattern.row_ids
        if (
            pattern.column_ids is None
            and ids is not None
            and ids.size >= _LEAST_REPEATS * len(table)
            and self._session.spread(start, _as_stored(operand, table), ids.ravel())
        ):
            if unused := operand.unused * operand.dtype.bits // 8:
                self._session.fill(start + operand.nbytes - unused, unused, OUTPUT_POISON)
            return

        def expand(block: Block) -> tuple[Block, Bytes]:
            return block, _as_stored(operand, pattern.expand(block))

        for block, data in in_parallel(expand, blocks(operand)):
            self._session.upload(start + block.first * operand.pitch, data)


def _as_stored(operand: Operand, rows: Bits) -> Bytes:
    """Rows of an input as they lie in memory."""
    data = row_bytes(rows, operand.dtype)
    if padding := operand.pitch - data.shape[1]:
        data = np.pad(data, ((0, 0), (0, padding)), constant_values=OUTPUT_POISON)
    return data
