"""Slurm, through sinfo, squeue and scontrol."""

import os
import re
import shlex
from collections.abc import Sequence

from fleetbench.agent.slurm_gpus import ask, count_in, gpus_of_job
from fleetbench.schedulers.base import Job, NodeState, Scheduler
from fleetbench.schedulers.holds import PREFIX
from fleetbench.schedulers.slurm_retests import reservations, unreserve

# The reasons that slurmctld writes itself: of a registration that does not match slurm.conf, as
# when a GPU is missing, and of a node's silence or reboot.
_INVALID = (
    r"gres/\S+ .*|Low (?:RealMemory|TmpDisk|CPUs|socket\*core\*thread count).*|CoreSpec differ"
)
_ABSENT = (
    r"Not responding|Node unexpectedly rebooted"
    r"|reboot (?:ASAP|requested|issued|complete|timed out|cancell?ed)"
)
_APPENDED = re.compile(rf"(?: : (?:{_INVALID}|{_ABSENT}))+$", re.IGNORECASE)
# By a node's state in sinfo, where a mark after the name is a further flag.
_UNREADY = {
    r"^inval": "Slurm finds its registration invalid",
    r"^reboot|[@^]$": "it awaits a reboot",
    r"^down|\*$": "it is down",
}
_IN_RETEST = NodeState(True, "", is_reason_lost=True, unready="it is reserved for --suspects --via")


class Slurm(Scheduler):
    name = "slurm"
    programs = ("sinfo", "scontrol")

    def nodes(self) -> dict[str, NodeState]:
        lines = ask("sinfo", "--all", "--Node", "--noheader", "--format=%N|%T|%E").splitlines()
        fields = (line.split("|", 2) for line in lines if line.count("|") > 1)
        states = {name: (state, reason) for name, state, reason in fields}
        in_maintenance = any(re.search(r"^maint|\$", state) for state, _ in states.values())
        reserved = set().union(*reservations().values()) if in_maintenance else set()
        return {
            name: _IN_RETEST if name in reserved and reason == "none" else _state(state, reason)
            for name, (state, reason) in states.items()
        }

    def drain(self, node: str, reason: str) -> None:
        ask("scontrol", "update", f"NodeName={node}", "State=DRAIN", f"Reason={reason}")

    def resume(self, node: str) -> None:
        ask(*_resuming(node))
        unreserve(node)

    def jobs(self, node: str, gpus: int) -> list[Job]:
        listed = ask("squeue", "--all", "--noheader", f"--nodelist={node}", "--format=%A %j")
        others = (line.split()[0] for line in listed.splitlines() if f" {PREFIX}" not in line)
        ids = [each for each in others if each != os.environ.get("SLURM_JOB_ID")]
        gres = ask("sinfo", "--all", "--Node", "--noheader", f"--nodes={node}", "--format=%G")
        if count_in(gres.partition("\n")[0]) != gpus:
            return list(map(Job, ids))
        jobs = (Job(job_id, gpus_of_job(job_id, node)) for job_id in ids)
        return [job for job in jobs if job.gpus != frozenset()]

    def resume_command(self, node: str) -> str:
        return shlex.join(_resuming(node))

    def evict_command(self, jobs: Sequence[Job]) -> str:
        return shlex.join(["scancel", *(job.name for job in jobs)])


def _resuming(node: str) -> list[str]:
    return ["scontrol", "update", f"NodeName={node}", "State=RESUME"]


def _state(state: str, reason: str) -> NodeState:
    given = _APPENDED.sub("", reason)
    return NodeState(
        is_out=reason != "none" or bool(re.match("drain|down|fail|inval", state)),
        reason=given,
        is_reason_lost=bool(re.fullmatch(_INVALID, given)),
        unready=next((why for sign, why in _UNREADY.items() if re.search(sign, state)), None),
    )
