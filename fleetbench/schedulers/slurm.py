"""Slurm, through sinfo, squeue and scontrol."""

import os
import re
import shlex
from collections.abc import Sequence

from fleetbench.plumbing import hostlist
from fleetbench.schedulers.base import Job, NodeState, Scheduler, output_of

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
# A line of `scontrol --details show job`, such as "Nodes=n1 CPU_IDs=0 Mem=0 GRES=gpu:2(IDX:0,3)".
_ALLOCATION = re.compile(r"^\s+Nodes=(\S+) CPU_IDs=\S+ Mem=\S+ GRES=(\S*)$", re.MULTILINE)


class Slurm(Scheduler):
    name = "slurm"
    programs = ("sinfo", "scontrol")

    def nodes(self) -> dict[str, NodeState]:
        lines = _ask("sinfo", "--all", "--Node", "--noheader", "--format=%N|%T|%E").splitlines()
        fields = (line.split("|", 2) for line in lines if line.count("|") > 1)
        return {name: _state(state, reason) for name, state, reason in fields}

    def drain(self, node: str, reason: str) -> None:
        _ask("scontrol", "update", f"NodeName={node}", "State=DRAIN", f"Reason={reason}")

    def resume(self, node: str) -> None:
        _ask(*_resuming(node))

    def jobs(self, node: str, gpus: int) -> list[Job]:
        listed = _ask("squeue", "--all", "--noheader", f"--nodelist={node}", "--format=%A").split()
        ids = [each for each in listed if each != os.environ.get("SLURM_JOB_ID")]  # not our own
        gres = _ask("sinfo", "--all", "--Node", "--noheader", f"--nodes={node}", "--format=%G")
        counts = re.findall(r"\bgpu:(?:[^:,(\s]+:)*([0-9]+)", gres.partition("\n")[0])
        if sum(map(int, counts)) != gpus:
            return list(map(Job, ids))
        jobs = (Job(job_id, _gpus_of(job_id, node)) for job_id in ids)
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


def _gpus_of(job_id: str, node: str) -> frozenset[int] | None:
    details = _ask("scontrol", "--details", "show", "job", job_id)
    # The id of an array's last task is also that of the whole array.
    own = next((each for each in details.split("\n\n") if each.startswith(f"JobId={job_id} ")), "")
    for nodes, gres in _ALLOCATION.findall(own):
        if any(node in hostlist.expand(item) for item in hostlist.split(nodes)):
            listed = re.findall(r"\bgpu[^(]*\(IDX:([0-9,-]+)\)", gres)
            if gres and not listed:
                return None  # such as a share of a GPU
            return frozenset(int(i) for each in listed for i in hostlist.expand(f"[{each}]"))
    return None


def _ask(*command: str) -> str:
    # A user's SINFO_PARTITION would hide nodes that we hold, and so lift the limit.
    filters = ("SINFO_", "SQUEUE_")
    plain = {name: value for name, value in os.environ.items() if not name.startswith(filters)}
    return output_of(*command, environment=plain)
