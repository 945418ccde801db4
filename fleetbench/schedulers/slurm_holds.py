"""Holds as Slurm's batch jobs. sbatch reads the site's own SBATCH_* variables."""

import contextlib
import math
import os
import re
import shlex
import shutil
import socket
import sys
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from fleetbench.agent.cluster import hold
from fleetbench.agent.cluster.executor import Door
from fleetbench.agent.executor import seconds_until
from fleetbench.agent.slurm_gpus import ask, count_in
from fleetbench.plumbing import hostlist
from fleetbench.plumbing.errors import InputError, RunError
from fleetbench.plumbing.folders import cache_folder
from fleetbench.plumbing.programs import output_of
from fleetbench.schedulers.holds import PREFIX, Ask, Capacity, Holder, HoldState, Phase
from fleetbench.schedulers.slurm_retests import Retests, end_retests

_NODE_FIELDS = "NodeList Partition Available StateLong Gres GresUsed CPUs Memory NodeAddr"
_GPU_REQUESTS = "tres-per-node tres-per-job tres-per-task tres-per-socket"
_IN_SERVICE = re.compile(r"(idle|mixed|allocated|completing|planned)[+-]?")
_FAILED = ("FAILED", "NODE_FAIL", "BOOT_FAIL", "OUT_OF_MEMORY", "TIMEOUT")
_FAILED_BECAUSE = ("NonZeroExitCode", "JobLaunchFailure", "NodeDown", "OutOfMemory", "TimeLimit")
# No more than the GPUs' share of the node is asked for, so that a hold fits beside other jobs.
_CPUS_PER_GPU, _MIB_PER_GPU = 4, 10 * 1024
# The submitter's own job, machine and secrets are none of a node's business.
_NOT_FOR_NODES = re.compile(
    r"SLURM_(?!CONF|CLUSTERS|JWT).*|(SLURMD|RAY|AWS)_.*|FLEETBENCH_(NODE|WEBHOOK|STORE)"
    r"|.*_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL"
)


class _Line(NamedTuple):
    """Of sinfo: one node in one partition."""

    node: str
    partition: str
    availability: str
    state: str
    gres: str
    used: str
    cpus: str
    memory_mib: str
    address: str


class SlurmHolds(Holder):
    has_gangs = True

    def __init__(self, run_id: str) -> None:
        super().__init__(run_id)
        if not shutil.which("sbatch"):
            raise InputError("--via slurm needs sbatch on PATH")
        self._logs = cache_folder() / "holds" / run_id
        self._lines: dict[str, _Line] = {}
        self._members: defaultdict[str, set[str]] = defaultdict(set)
        """Of each partition."""
        self._jobs: dict[str, str] = {}
        """Job ids, by the hold's name."""
        self._drained = Retests()

    def capacities(self) -> dict[str, Capacity]:
        by_node: defaultdict[str, list[_Line]] = defaultdict(list)
        for line in map(_Line._make, _table("sinfo", _NODE_FIELDS, "--Node")):
            self._members[line.partition.removesuffix("*")].add(line.node)
            if count_in(line.gres):
                by_node[line.node].append(line)
        jobs: defaultdict[str, set[str]] = defaultdict(set)
        running = _table("squeue", f"Name JobID NodeList {_GPU_REQUESTS}", "--states=RUNNING")
        for name, job_id, nodes, *requests in running:
            if "gpu" in "".join(requests) and not name.startswith(PREFIX):
                for node in hostlist.names(nodes):
                    jobs[node].add(job_id)
        named = hostlist.split(os.environ.get("SBATCH_PARTITION", ""))
        if unknown := [name for name in named if name not in self._members]:
            raise InputError(
                f"SBATCH_PARTITION names {unknown[0]}, and Slurm has no such partition"
            )
        self._lines = {node: _in_best_partition(lines, named) for node, lines in by_node.items()}
        return {node: self._capacity(line, jobs[node], named) for node, line in self._lines.items()}

    def head_ip(self) -> str | None:
        """A login node's usual address faces the outside. Connecting over UDP sends nothing."""
        for line in list(self._lines.values())[:3]:
            with contextlib.suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as probe:
                probe.connect((line.address, 1))
                return str(probe.getsockname()[0])
        return None

    def open(self, door: Door, limit_s: float, deadline_at: float | None) -> None:
        self._door, self._limit_s, self._deadline_at = door, limit_s, deadline_at
        try:
            self._logs.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            cure = "set FLEETBENCH_CACHE to a folder that the nodes share"
            raise RunError(f"cannot make {self._logs}: {error.strerror}; {cure}") from None

    def submit(self, name: str, ask: Ask) -> None:
        passed_on = {
            key: text for key, text in os.environ.items() if not _NOT_FOR_NODES.fullmatch(key)
        }
        drained = {node: self.retests[node] for node in ask.nodes if node in self.retests}
        options = ["--parsable", *self._options(name, ask)]
        if drained:
            self._drained.reserve(name, drained)
            options.append(f"--reservation={name}")
        script, variables = self._script(name, ask), passed_on | self._door.variables
        said = output_of("sbatch", *options, environment=variables, given=script)
        self._jobs[name] = said.split()[-1].partition(";")[0]
        if drained:
            self._drained.open(name)

    def states(self) -> dict[str, HoldState]:
        states = {}
        for name, _, state, nodes, reason in self._own_jobs("all"):
            node = next(iter(hostlist.names(nodes)), None)
            if state in ("PENDING", "CONFIGURING"):
                states[name] = HoldState(Phase.PENDING, note=reason)
            elif state == "RUNNING":
                states[name] = HoldState(Phase.STARTED, node)
                self._drained.shut(name)
            elif state in _FAILED or (state == "COMPLETING" and reason in _FAILED_BECAUSE):
                said = self._last_words(name) or f"it left no log in {self._logs}"
                states[name] = HoldState(Phase.FAILED, node, f"the hold failed ({reason}): {said}")
            else:
                states[name] = HoldState(Phase.TAKEN_BACK, node)
        return states

    def release(self, names: Collection[str]) -> None:
        if ids := [self._jobs[name] for name in names if name in self._jobs]:
            ask("scancel", "--quiet", *ids)
        for name in names:
            if name not in self._jobs:  # sbatch gave no answer, and may have queued it all the same
                ask("scancel", "--quiet", f"--name={name}")
            self._drained.end(name)
            self._jobs.pop(name, None)
            self._log(name).unlink(missing_ok=True)

    def close(self) -> None:
        if ids := [job_id for _, job_id, *_ in self._own_jobs("PENDING,RUNNING,SUSPENDED")]:
            ask("scancel", "--quiet", *ids)
        self.release(list(self._jobs))
        if self.retests:
            end_retests(f"{self.prefix}-", self.retests)
        shutil.rmtree(self._logs, ignore_errors=True)

    def _capacity(self, line: _Line, jobs: set[str], named: Sequence[str]) -> Capacity:
        gpus, partition = count_in(line.gres), line.partition.removesuffix("*")
        free = 0 if line.state.startswith("alloc") else gpus - count_in(line.used)
        is_reserved_for_us = line.state == "reserved" and "SBATCH_RESERVATION" in os.environ
        obstacle = None
        if named and partition not in named:
            obstacle = f"the node is not in SBATCH_PARTITION, {','.join(named)}"
        elif line.availability != "up":
            obstacle = f"the partition {partition} is {line.availability}"
        elif line.node in self.retests:
            obstacle = None if free else "the drained node's jobs have not ended"
        elif not (_IN_SERVICE.fullmatch(line.state) or is_reserved_for_us):
            obstacle = f"Slurm has the node as {line.state}"
        return Capacity(gpus, free, len(jobs), partition, (line.used, frozenset(jobs)), obstacle)

    def _options(self, name: str, ask: Ask) -> list[str]:
        lines = [self._lines[node] for node in ask.nodes]

        def share(whole: str, most_per_gpu: int, line: _Line) -> int:
            per_gpu = int(whole.rstrip("+")) / count_in(line.gres)
            return max(1, math.floor(ask.gpus * min(per_gpu, most_per_gpu)))

        minutes = math.ceil(self._limit_s / 60)
        options = [
            *(f"--job-name={name}", f"--comment={PREFIX}", f"--partition={ask.pool}"),
            *(f"--nodes={len(ask.nodes) if ask.is_gang else 1}", "--ntasks-per-node=1"),
            f"--gres=gpu:{ask.gpus}",
            f"--cpus-per-task={min(share(line.cpus, _CPUS_PER_GPU, line) for line in lines)}",
            *(f"--time={minutes}", "--no-requeue", "--export=ALL", "--chdir=/"),
            f"--output={str(self._log(name)).replace('%', '%%')}",
        ]
        if not any(key.startswith("SBATCH_MEM") for key in os.environ):
            mib = min(share(line.memory_mib, _MIB_PER_GPU, line) for line in lines)
            options.append(f"--mem={mib}M")
        if self._deadline_at:  # in case this whole machine is lost, and nobody cancels it
            left = math.ceil(seconds_until(self._deadline_at) / 60)
            options.append(f"--deadline=now+{left + minutes + 1}minutes")
        return [*options, "--no-kill"] if ask.is_gang else options

    def _script(self, name: str, ask: Ask) -> str:
        """The nodes are named here, as thousands of them would not fit on a command line."""
        if ask.is_gang or len(ask.nodes) == 1:
            where = f"#SBATCH --nodelist={','.join(ask.nodes)}"
        else:  # before Slurm 23.02, --nodelist means all of them
            others = sorted(self._members[ask.pool].difference(ask.nodes))
            where = f"#SBATCH --exclude={','.join(others)}" if others else ""
        python = os.environ.get("FLEETBENCH_PYTHON") or sys.executable
        program = shlex.join(hold.command(python, self._door.address, name))
        # Slurm counts GPUs in a job's mask by their addresses.
        start = f'FLEETBENCH_NODE="$SLURMD_NODENAME" CUDA_DEVICE_ORDER=PCI_BUS_ID exec {program}'
        if ask.is_gang:
            each = 'srun --no-kill --wait=0 --cpus-per-task="$SLURM_CPUS_PER_TASK"'
            start = f"exec {each} sh -c {shlex.quote(start)}"
        return f"#!/bin/sh\n{where}\n{start}\n"

    def _own_jobs(self, states: str) -> list[list[str]]:
        mine = (f"--user={os.getuid()}", f"--states={states}")
        jobs = _table("squeue", "Name JobID State NodeList Reason", *mine)
        return [job for job in jobs if job[0].startswith(f"{self.prefix}-")]

    def _log(self, name: str) -> Path:
        return self._logs / f"{name}.log"

    def _last_words(self, name: str) -> str:
        with contextlib.suppress(OSError, IndexError):
            return self._log(name).read_text(errors="replace").strip().splitlines()[-1][-300:]
        return ""


def _table(program: str, fields: str, *options: str) -> list[list[str]]:
    """A job's name may hold the separator, so it must be the first field."""
    names = fields.split()
    layout = f"--Format={','.join(f'{name}:|' for name in names)}"
    lines = ask(program, "--all", "--noheader", layout, *options).splitlines()
    rows = (line.rsplit("|", len(names))[:-1] for line in lines)
    return [[field.strip() for field in row] for row in rows if len(row) == len(names)]


def _in_best_partition(lines: Sequence[_Line], named: Sequence[str]) -> _Line:
    """A hold names one partition: with a list, Slurm may stall it, or preempt users for it."""

    def rank(line: _Line) -> tuple[int, bool, bool]:
        name = line.partition.removesuffix("*")
        place = named.index(name) if name in named else len(named)
        return place, line.availability != "up", name == line.partition  # "*" marks the default

    return min(lines, key=rank)
