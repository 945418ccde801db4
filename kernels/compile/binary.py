"""What the compilers share: the binary, its caching, and the error for bad source."""

import dataclasses
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fleetbench.kernels.compile import cache
from fleetbench.kernels.kernel import Program
from fleetbench.plumbing.errors import RunError

_ENTRY_FORMAT = 2  # a cache may be shared with other versions of fleetbench


@dataclass(frozen=True)
class Binary:
    code: bytes
    log: str
    registers: int
    """For each thread."""
    spilled_bytes: int
    shared_bytes: int
    """The shared memory, or LDS, that the code declares. A launch may add to it."""


def cached(
    program: Program, version: str, flags: Sequence[str], make: Callable[[list[str]], Binary]
) -> Binary:
    """The program's binary. Unless the cache has it, `make` is given the compiler's options."""
    options = [*flags, *(f"-D{name}={value}" for name, value in program.defines)]

    def entry() -> bytes:
        report = dataclasses.asdict(make(options))
        code: bytes = report.pop("code")
        return json.dumps(report).encode() + b"\0" + code

    key = (program.sources, options, version, _ENTRY_FORMAT)
    report, _, code = cache.fetch(program.name, repr(key), entry).partition(b"\0")
    return Binary(code, **json.loads(report))


def compile_error(program: Program, log: str, status: str) -> RunError:
    """The first error in a compiler's log, or else its status."""
    first = next((line for line in log.splitlines() if "error" in line.lower()), status)
    return RunError(f"{program.name} does not compile for {program.target}: {first}")
