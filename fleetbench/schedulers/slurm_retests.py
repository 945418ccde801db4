"""Lets a hold onto a node that fleetbench has drained, and no other job.

A drained node runs nothing. So it is put in a reservation with no end, resumed, and drained again
as soon as the hold runs. If the run dies at any step, the node is drained or reserved or both.
"""

import contextlib
import getpass
import re
from collections.abc import Mapping

from fleetbench.agent.slurm_gpus import ask
from fleetbench.plumbing.errors import RunError

_PREFIX = "fleetbench-retest-"


def reservation_of(node: str) -> str:
    return _PREFIX + node


def reserved_nodes() -> set[str]:
    listed = ask("scontrol", "--oneliner", "show", "reservation")
    return set(re.findall(rf"^ReservationName={_PREFIX}(\S+)", listed, re.MULTILINE))


def unreserve(node: str) -> None:
    ask("scontrol", "delete", f"ReservationName={reservation_of(node)}")


class Retests:
    def __init__(self) -> None:
        self._nodes: dict[str, tuple[str, str]] = {}
        """By the hold's name: its node, and why that was drained."""
        self._open: set[str] = set()

    def reserve(self, hold: str, node: str, reason: str) -> None:
        if (present := _reason(node)) not in (reason, None):
            raise RunError(f"{node} has since been drained for another reason: {present}")
        if node not in reserved_nodes():
            ask(
                *("scontrol", "create", "reservation", f"ReservationName={reservation_of(node)}"),
                *(f"Nodes={node}", f"Users={getpass.getuser()}", "StartTime=now"),
                *("Duration=infinite", "Flags=MAINT,IGNORE_JOBS"),
            )
        elif present is None:  # a run that died has left it so
            self._open.add(hold)
        self._nodes[hold] = node, reason

    def open(self, hold: str) -> None:
        node, _ = self._nodes[hold]
        if _reason(node):
            self._open.add(hold)
            ask("scontrol", "update", f"NodeName={node}", "State=RESUME")

    def shut(self, hold: str) -> None:
        if hold in self._open:
            _drain_again(*self._nodes[hold])
            self._open.remove(hold)

    def end(self, hold: str) -> None:
        """Once the hold has been cancelled, since Slurm keeps a reservation that is in use."""
        if hold in self._nodes:
            self.shut(hold)
            with contextlib.suppress(RunError):  # `resume` may have deleted it; see also `end_all`
                unreserve(self._nodes[hold][0])
            del self._nodes[hold]

    def end_all(self, reasons: Mapping[str, str]) -> None:
        """Asks Slurm what is left, since this may be a copy that knows of no hold."""
        for node in reserved_nodes() & reasons.keys() if reasons else ():
            _drain_again(node, reasons[node])
            unreserve(node)


def _reason(node: str) -> str | None:
    said = ask("sinfo", "--all", "--Node", "--noheader", f"--nodes={node}", "--format=%E")
    return None if (reason := said.partition("\n")[0]) == "none" else reason


def _drain_again(node: str, reason: str) -> None:
    if not _reason(node):  # or else someone has drained it meanwhile, and their reason stays
        ask("scontrol", "update", f"NodeName={node}", "State=DRAIN", f"Reason={reason}")
