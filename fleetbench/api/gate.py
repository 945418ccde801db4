"""`gate`."""

import os
import re

from fleetbench.jobs.gate import Fitness, check_machine
from fleetbench.jobs.options import GATE_DEADLINE
from fleetbench.plumbing.errors import InputError
from fleetbench.plumbing.names import Location, Names
from fleetbench.schemas.device import CPU


def gate(
    *,
    expect: int | Location | None = None,
    gpu: Names = None,
    deadline: str | float = GATE_DEADLINE,
    wait: str | float = 0,
    backend: str | None = None,
    skus: Location | None = None,
    store: Location | None = None,
) -> Fitness:
    """Whether this machine's visible GPUs are fit for a job, now.

    `expect` is how many there must be, or a file of the expected fleet. If `store` names one, what
    was accepted there counts, and the evidence of a failure goes there.
    """
    if backend == CPU:
        raise InputError("gate tests GPUs, and never the CPU")
    if isinstance(expect, str) and re.fullmatch(r"\s*[0-9]{1,9}\s*", expect):
        expect = int(expect)
    count, file = (expect, None) if isinstance(expect, int) else (0, expect)
    keywords = {"gpu": gpu, "deadline": deadline, "wait": wait, "backend": backend, "skus": skus}
    location = None if store is None else os.fspath(store)
    if location is not None and not location.strip():
        raise InputError("the store's name is empty")
    return check_machine(keywords | {"expect": file}, count, location)
