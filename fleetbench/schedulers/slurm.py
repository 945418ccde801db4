"""Drains and resumes nodes with sinfo and scontrol."""

import os
import re

from fleetbench.schedulers.base import NodeState, Scheduler, output_of


class Slurm(Scheduler):
    name = "slurm"
    programs = ("sinfo", "scontrol")

    def nodes(self) -> dict[str, NodeState]:
        # A user's SINFO_PARTITION would hide nodes that we hold, and so lift the limit.
        plain = {name: value for name, value in os.environ.items() if not name.startswith("SINFO_")}
        command = ("sinfo", "--all", "--Node", "--noheader", "--format=%N|%T|%E")
        lines = output_of(*command, environment=plain).splitlines()
        return {
            name: NodeState(reason != "none" or bool(re.match("drain|down|fail", state)), reason)
            for name, state, reason in (line.split("|", 2) for line in lines if line.count("|") > 1)
        }

    def drain(self, node: str, reason: str) -> None:
        output_of("scontrol", "update", f"NodeName={node}", "State=DRAIN", f"Reason={reason}")

    def resume(self, node: str) -> None:
        output_of("scontrol", "update", f"NodeName={node}", "State=RESUME")
