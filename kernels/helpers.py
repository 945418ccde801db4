"""The kernels that serve a measurement and are not measured: `audit` and `spread`.

A pointer's layout is "P", as the SYCL back end needs.
"""

from fleetbench.kernels.kernel import Program
from fleetbench.kernels.launch import Launch, separate_arguments
from fleetbench.schemas.operands import ceil_div

_THREADS, _CHUNKS = 256, 32
_MOST_SPREADING_BLOCKS = 4096
POISON_SPACING = 31  # a prime, so that it lines up with no row or tile
AUDIT_DEFINES = (("CHUNKS", _CHUNKS), ("POISON_SPACING", POISON_SPACING), ("THREADS", _THREADS))


def audit_program(arch: str) -> Program:
    return Program("audit", arch, AUDIT_DEFINES)


def audit_records(nbytes: int) -> int:
    """How many records the audit of so large an output keeps: one for each thread."""
    return ceil_div(nbytes, 16 * _CHUNKS * _THREADS) * _THREADS


def audit_launch(output: int, nbytes: int, records: int, log: int, poison: int | None) -> Launch:
    poisoning = (poison or 0) * 0x01010101, poison is not None
    arguments = separate_arguments("PPPQII", output, records, log, nbytes // 16, *poisoning)
    return Launch(audit_records(nbytes) // _THREADS, _THREADS, 0, arguments)


def spread_program(arch: str) -> Program:
    return Program("spread", arch, (("THREADS", _THREADS),))


def spread_launch(target: int, table: int, ids: int, rows: int, pitch: int) -> Launch:
    blocks = min(rows, _MOST_SPREADING_BLOCKS)
    arguments = separate_arguments("PPPQQI", target, table, ids, rows, pitch // 16, blocks)
    return Launch(blocks, _THREADS, 0, arguments)
