"""Holds what each launch stored against what the first one did, by checksums on the device."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fleetbench.agent.backends.base import AUDIT_LOG, AUDIT_RECORD, Enqueue, Session
from fleetbench.agent.measure.reference import OUTPUT_POISON
from fleetbench.agent.measure.workspace import Workspace
from fleetbench.kernels.helpers import audit_records


class Differences(NamedTuple):
    launches: int
    """Those that stored other bits than the first."""
    out_of: int


class Audit:
    """The first output that it is given is the one that all later ones must equal."""

    def __init__(self, session: Session, workspace: Workspace, allocate: Callable[[int], int]):
        self._session, self._workspace = session, workspace
        self._records, end = {}, AUDIT_LOG.itemsize
        for name, output in workspace.outputs.items():
            self._records[name] = end
            end += AUDIT_RECORD.itemsize * audit_records(output.nbytes)
        self._log = allocate(end)
        session.fill(self._log, end, 0)

    def of(self, copy: int, poisons: bool = True) -> Enqueue:
        """Audits one copy's outputs. Poison makes the next launch show that it wrote them."""
        at, poison = self._workspace.addresses(copy), OUTPUT_POISON if poisons else None
        audits = [
            self._session.bind_audit(
                at[name], output.nbytes, self._log + self._records[name], self._log, poison
            )
            for name, output in self._workspace.outputs.items()
        ]
        return in_turn(*audits)

    def differences(self) -> Differences:
        layout = np.dtype([("log", AUDIT_LOG), ("first_record", AUDIT_RECORD)])
        ((log, record),) = self._session.read(self._log, layout, 1)
        return Differences(int(log["launches"]), int(record["audits"]))


def in_turn(*steps: Enqueue) -> Enqueue:
    return lambda: [step() for step in steps]
