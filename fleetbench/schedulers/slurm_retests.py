"""Lets a hold onto nodes that fleetbench has drained, and no other job.

A drained node runs nothing. So it is put in a reservation with no end, resumed, and drained again
as soon as the hold runs. If the run dies at any step, the node is drained or reserved or both.
"""

import contextlib
import getpass
import re
from collections.abc import Mapping

from fleetbench.agent.slurm_gpus import ask
from fleetbench.plumbing import hostlist
from fleetbench.plumbing.errors import RunError
from fleetbench.schedulers.holds import PREFIX

Reasons = Mapping[str, str]
"""Why each node was drained."""


def reservations() -> dict[str, list[str]]:
    """The nodes of each of ours. It has the name of its hold."""
    listed = ask("scontrol", "--oneliner", "show", "reservation")
    found = re.findall(rf"^ReservationName=({PREFIX}\S+) .*?\bNodes=(\S+)", listed, re.MULTILINE)
    return {name: hostlist.names(nodes) for name, nodes in found}


def unreserve(node: str) -> None:
    """Deletes what a run that died has left. Slurm keeps a reservation that a hold is using."""
    for name, nodes in reservations().items():
        if node in nodes and all(_reason(other) for other in nodes if other != node):
            with contextlib.suppress(RunError):
                _delete(name)


class Retests:
    def __init__(self) -> None:
        self._reserved: dict[str, Reasons] = {}
        """By the hold's name."""
        self._open: set[str] = set()

    def reserve(self, hold: str, reasons: Reasons) -> None:
        for node, reason in reasons.items():
            if (present := _reason(node)) not in (reason, None):
                raise RunError(f"{node} has since been drained for another reason: {present}")
        self._reserved[hold] = reasons
        ask(
            *("scontrol", "create", "reservation", f"ReservationName={hold}"),
            *(f"Nodes={','.join(reasons)}", f"Users={getpass.getuser()}"),
            # FLEX lets the hold have partners that are in service too.
            *("StartTime=now", "Duration=infinite", "Flags=MAINT,IGNORE_JOBS,FLEX"),
        )

    def open(self, hold: str) -> None:
        """Once the hold is in the queue."""
        self._open.add(hold)
        for node in filter(_reason, self._reserved[hold]):
            ask("scontrol", "update", f"NodeName={node}", "State=RESUME")

    def shut(self, hold: str) -> None:
        if hold in self._open:
            _drain_again(self._reserved[hold])
            self._open.remove(hold)

    def end(self, hold: str) -> None:
        """Once the hold has been cancelled."""
        if hold in self._reserved:
            self.shut(hold)
            if hold in reservations():
                _delete(hold)
            del self._reserved[hold]


def end_retests(prefix: str, reasons: Reasons) -> None:
    """Of a run that has died, and whose holds have been cancelled."""
    for name, nodes in reservations().items():
        if name.startswith(prefix):
            _drain_again({node: reasons[node] for node in nodes})
            _delete(name)


def _reason(node: str) -> str | None:
    said = ask("sinfo", "--all", "--Node", "--noheader", f"--nodes={node}", "--format=%E")
    return None if (reason := said.partition("\n")[0]) == "none" else reason


def _drain_again(reasons: Reasons) -> None:
    for node, reason in reasons.items():
        if not _reason(node):  # or else someone has drained it meanwhile, and their reason stays
            ask("scontrol", "update", f"NodeName={node}", "State=DRAIN", f"Reason={reason}")


def _delete(name: str) -> None:
    ask("scontrol", "delete", f"ReservationName={name}")
