"""What CUDA and HIP sessions share: choosing our kernels, compiling them ahead, and graphs."""

import contextlib
import functools
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fleetbench.agent.backends.base import Bytes, Enqueue, Implementation, Mismatches, Session
from fleetbench.agent.backends.tile_checks import TileChecks
from fleetbench.kernels.compile.binary import Binary
from fleetbench.kernels.compile.compilers import compiler_for
from fleetbench.kernels.helpers import audit_launch, audit_program, spread_launch, spread_program
from fleetbench.kernels.kernel import Kernel, Program, Tuning, choose
from fleetbench.kernels.launch import Launch, pack
from fleetbench.plumbing.errors import UnsupportedError
from fleetbench.schemas.case import Case, Impl
from fleetbench.schemas.operands import Scalars
from fleetbench.schemas.ops.arithmetic import Arithmetic
from fleetbench.schemas.result import Code


class Graph(NamedTuple):
    replay: Enqueue
    destroy: Callable[[], object]


class GpuSession(Session):
    library_name: ClassVar[str]
    library: ClassVar[Mapping[str, Callable[["GpuSession", Any, str], Implementation]]]
    """The vendor's implementation of each operation, made from a session, a case and an arch."""
    stream = 0
    """The runtime's handle of where launches go. It is the default stream, but during `record`."""

    def __init__(self, arch: str) -> None:
        self.arch = arch
        self._binaries: dict[Program, Future[Binary]] = {}
        self._compiler_thread = ThreadPoolExecutor(1)
        self._functions: dict[tuple[Program, bool], Any] = {}

    @abstractmethod
    def write_word(self, address: int, value: int) -> None:
        """Queues the writing of a number under 2**31."""

    @abstractmethod
    def _begin_capture(self) -> int:
        """The handle of a stream that keeps its work for a graph, and does not run it."""

    @abstractmethod
    def _end_capture(self) -> Graph: ...

    @abstractmethod
    def _load(self, binary: bytes, name: str, launch: Launch) -> Any:
        """The runtime's handle of the kernel with this name."""

    @abstractmethod
    def _launcher(self, function: Any, launch: Launch, nbytes: int) -> Callable[[bytes], object]:
        """A function that queues the launch, given so many bytes of packed arguments."""

    def _pack(self, launch: Launch) -> bytes:
        return pack(launch.arguments)

    def bind(self, program: Program, launch: Launch, number: Callable[[], int] = int) -> Enqueue:
        """`number` is called for each launch that takes its number as its last argument."""
        if (key := (program, launch.starts_early)) not in self._functions:
            code = self._binary(program).result().code
            self._functions[key] = self._load(code, program.name, launch)
        packed = self._pack(launch)
        enqueue = self._launcher(self._functions[key], launch, len(packed))
        if not launch.is_numbered:
            return functools.partial(enqueue, packed)
        return lambda: enqueue(packed[:-4] + number().to_bytes(4, "little"))

    def record(self, launches: Sequence[Enqueue], cleanup: contextlib.ExitStack) -> Enqueue:
        """The replay of a graph of the launches, which lasts until `cleanup` closes."""
        self.stream = self._begin_capture()
        try:
            for launch in launches:
                launch()
        finally:
            graph, self.stream = self._end_capture(), 0
        cleanup.callback(graph.destroy)
        return graph.replay

    def close(self) -> None:
        self._compiler_thread.shutdown(wait=False, cancel_futures=True)
        self._functions.clear()

    def precompile(self, cases: Sequence[Case], tuning: Tuning) -> None:
        for case in cases:
            if isinstance(case, Arithmetic):
                self._binary(spread_program(self.arch))
                self._binary(audit_program(self.arch))
            with contextlib.suppress(UnsupportedError):
                if case.impl is Impl.FLEETBENCH:
                    self._binary(choose(case, self.arch, tuning, self.units).program)

    def implement(self, case: Case, tuning: Tuning) -> Implementation:
        if case.impl is Impl.FLEETBENCH:
            return _OwnKernel(self, choose(case, self.arch, tuning, self.units))
        if case.op not in self.library:
            raise UnsupportedError(f"{self.library_name} has no {case.op}")
        return self.library[case.op](self, case, self.arch)

    def bind_audit(
        self, output: int, nbytes: int, records: int, log: int, poison: int | None
    ) -> Enqueue:
        launch = audit_launch(output, nbytes, records, log, poison)
        return self.bind(audit_program(self.arch), launch)

    def spread(self, address: int, table: Bytes, ids: NDArray[np.intp]) -> bool:
        table_at = self.allocate(table.nbytes + ids.nbytes)
        try:
            ids_at = table_at + table.nbytes
            self.upload(table_at, table)
            self.write(ids_at, ids)
            launch = spread_launch(address, table_at, ids_at, len(ids), table.shape[1])
            self.bind(spread_program(self.arch), launch)()
        finally:
            self.free(table_at)  # which waits for the launch
        return True

    def _binary(self, program: Program) -> Future[Binary]:
        if program not in self._binaries:
            compiler = compiler_for(self.arch)
            self._binaries[program] = self._compiler_thread.submit(compiler.build, program)
        return self._binaries[program]


class _OwnKernel(Implementation):
    is_uniform = repeats = True  # every tile sums along K in the same order

    def __init__(self, session: GpuSession, kernel: Kernel) -> None:
        self._session, self._kernel = session, kernel
        self.code = Code(
            kernel_id=kernel.id,
            kernel_arch=kernel.arch.name,
            native=kernel.is_native,
            algorithm=str(kernel.config),
            compiler_version=compiler_for(kernel.card_arch).version(),
        )
        self._held = contextlib.ExitStack()
        self._own_buffers: dict[str, int] = {}
        self._checks: TileChecks | None = None
        with self._held:  # releases what was made so far, if a later step fails
            if nbytes := kernel.config.partial_sums_bytes(kernel.case):
                self._allocate_zeros("partial_sums", nbytes)
            if layout := kernel.config.check_layout(kernel.case):
                address = self._allocate_zeros("checks", layout.nbytes)
                self._checks = TileChecks(session, layout, address)
            self._held = self._held.pop_all()
        self.checks_itself = self._checks is not None
        self._launches = self._number_offset = 0

    def bind(self, addresses: Mapping[str, int], scalars: Scalars) -> Enqueue:
        kernel, at = self._kernel, {**addresses, **self._own_buffers}
        launch = kernel.config.launch(kernel.case, at, scalars, self._session.units)
        return self._session.bind(kernel.program, launch, self._next_number)

    def record(self, launches: Sequence[Enqueue]) -> Enqueue:
        first = self._launches - self._number_offset  # the number that its first launch keeps
        graph = self._session.record(launches, self._held)
        self._launches -= len(launches)  # they have not run

        def replay() -> None:
            self._number_offset = self._launches - first
            self._launches += len(launches)
            if self._checks:
                self._session.write_word(self._checks.number_offset_at, self._number_offset % 2**31)
            graph()

        return replay

    def restart(self) -> None:
        self._launches = self._number_offset = 0
        if self._checks:
            self._checks.clear()

    def mismatches(self) -> Mismatches:
        return self._checks.mismatches(self._launches) if self._checks else super().mismatches()

    def close(self) -> None:
        self._held.close()

    def _allocate_zeros(self, name: str, nbytes: int) -> int:
        self._own_buffers[name] = address = self._session.allocate(nbytes)
        self._held.callback(self._session.free, address)
        self._session.fill(address, nbytes, 0)
        return address

    def _next_number(self) -> int:
        number, self._launches = self._launches - self._number_offset, self._launches + 1
        # A burn of weeks outgrows 32 bits, and must not come to 0 again.
        return number if number < 2**32 else 2**31 + number % 2**31
