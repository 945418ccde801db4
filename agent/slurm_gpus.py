"""Which of this machine's GPUs Slurm has given to other jobs.

A job may hold a GPU for hours without opening it, so the driver cannot say. This asks Slurm itself.
"""

import contextlib
import os
import re
import shutil
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from fleetbench.plumbing import hostlist
from fleetbench.plumbing.errors import RunError
from fleetbench.plumbing.processes import NewProcesses
from fleetbench.plumbing.programs import output_of
from fleetbench.schemas.device import Device, Node

# A job's first step starts a process here, which is seen at once. So Slurm's controller, which
# every node under test asks, needs only an occasional question.
_LOOK_S, _ASK_S, _ANSWER_S = 0.2, 3.0, 5.0
YIELDS_WITHIN_S = _ASK_S + _ANSWER_S
MEASURING = "fleetbench-gpu"
"""The name of a process of ours that has a GPU open, by which a gate knows to wait for it."""
_DAEMONS = ("slurmd", "slurmstepd")
_USUAL_FOLDER = "/opt/slurm/bin"
_NVIDIA_CARDS = Path("/proc/driver/nvidia/gpus")
_GIVEN = "Slurm has given the GPU to another job"
# A line of `scontrol --details show job`, such as "Nodes=n1 CPU_IDs=0 Mem=0 GRES=gpu:2(IDX:0,3)".
_ALLOCATION = re.compile(r"^\s+Nodes=(\S+) CPU_IDs=\S+ Mem=\S+ GRES=(\S*)$", re.MULTILINE)


def ask(*command: str, timeout_s: float | None = None) -> str:
    # A user's SINFO_PARTITION would hide nodes.
    filters = ("SINFO_", "SQUEUE_", "SCANCEL_")
    plain = {name: value for name, value in os.environ.items() if not name.startswith(filters)}
    return output_of(*command, environment=plain | {"PATH": _path()}, timeout_s=timeout_s)


def count_in(gres: str, kind: str = "gpu") -> int:
    """Of a list such as "gpu:a100:4(S:0),gpu:t4:2" or "gpu:(null):1(IDX:0)"."""
    pattern = rf"(?:^|,){kind}:(?:\(null\):|[^:,(\s]+:)*([0-9]+)(?=$|[,(\s])"
    return sum(map(int, re.findall(pattern, gres)))


def indices_in(gres: str) -> frozenset[int]:
    return _numbers(",".join(re.findall(r"\bgpu(?:\(null\)|[^(,])*\(IDX:([0-9,-]+)\)", gres)))


def gpus_of_job(job_id: str, node: str) -> frozenset[int] | None:
    """Their indices on the node. None if the job is not there, or Slurm does not name them."""
    details = ask("scontrol", "--details", "show", "job", job_id)
    # The id of an array's last task is also that of the whole array.
    own = next((each for each in details.split("\n\n") if each.startswith(f"JobId={job_id} ")), "")
    for nodes, gres in _ALLOCATION.findall(own):
        if node in hostlist.names(nodes):
            return indices_in(gres) or (None if gres else frozenset())  # such as a share of a GPU
    return None


class SlurmWatch:
    """Calls `on_change` from a thread of its own, whenever `why_taken` may answer differently."""

    def __init__(self, node: Node, on_change: Callable[[], None]) -> None:
        self._cards = sorted(
            (device for device in node.devices if not (device.is_cpu or device.fault)),
            key=lambda device: device.pci_bus_id or "",
        )
        self._on_change = on_change
        self._taken: dict[Device, str] = {}
        self._has_answered, self._closed = threading.Event(), threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def why_taken(self, device: Device) -> str | None:
        """Waits for Slurm's first answer."""
        self._has_answered.wait()
        return self._taken.get(device)

    def close(self) -> None:
        self._closed.set()

    def _watch(self) -> None:
        try:
            for taken in self._answers():
                self._taken = taken
                self._has_answered.set()
                self._on_change()
        finally:
            self._has_answered.set()

    def _answers(self) -> Iterator[dict[Device, str]]:
        """Ends at once on a machine that is no node of Slurm's, or within a job's own GPUs."""
        if not (self._cards and shutil.which("sinfo", path=_path())):
            return
        processes, name = NewProcesses(), _node_name()
        is_slurm_node = _has_daemon(processes)
        job_id, own = _own_job(name)
        if sum(card.ordinal is not None for card in self._cards) <= len(own):
            return  # Slurm's mask or cgroup shows this job no other GPU
        while not self._closed.is_set():
            try:
                fields = "--Format=StateLong:|,Gres:|,GresUsed:|"
                options = ("--all", "--Node", "--noheader", f"--nodes={name}", fields)
                if not (said := ask("sinfo", *options, timeout_s=_ANSWER_S).strip()):
                    return
                is_slurm_node = True
                state, gres, used = said.split("|")[:3]
                if 0 < count_in(used) < count_in(gres) and not indices_in(used):
                    used = _with_indices(used, name)
                yield dict.fromkeys(given_away(self._cards, state, gres, used, job_id, own), _GIVEN)
            except RunError as error:
                if not is_slurm_node:
                    return
                yield dict.fromkeys(self._cards, f"Slurm does not say who has the GPU ({error})")
            ask_at = time.monotonic() + _ASK_S
            while not self._closed.wait(_LOOK_S):
                if time.monotonic() > ask_at or _has_daemon(processes):
                    break


def given_away(
    cards: Sequence[Device],
    state: str,
    gres: str,
    used: str,
    job_id: str | None = None,
    own: frozenset[int] = frozenset(),
) -> Sequence[Device]:
    """By a node's line in sinfo. Where it cannot be told which cards a job has, it may have any."""
    if not (total := count_in(gres)):  # the site gives out nodes, and does not count GPUs
        return cards if not job_id and re.match("alloc|mix|draining", state) else ()
    foreign = indices_in(used) - own
    is_split = count_in(used, "shard") or count_in(used, "mps")
    if is_split or (count_in(used) > len(own) and (total != len(cards) or not foreign)):
        return cards
    # Slurm numbers cards by their addresses or by their device files, as gres.conf has it.
    return [card for at, card in enumerate(cards) if {at, _device_file_number(card)} & foreign]


def _with_indices(used: str, node: str) -> str:
    """sinfo gives none for GPUs that have no type. The jobs do, unless PrivateData hides some."""
    options = ("--all", "--noheader", f"--nodelist={node}", "--format=%A")
    jobs = ask("squeue", *options, timeout_s=_ANSWER_S).split()
    found = sorted(index for job in jobs for index in gpus_of_job(job, node) or ())
    is_all = len(found) == count_in(used)
    return f"{used},gpu:0(IDX:{','.join(map(str, found))})" if is_all else used


def _path() -> str:
    """A service's PATH often lacks Slurm."""
    return os.pathsep.join([*os.get_exec_path(), _USUAL_FOLDER])


def _has_daemon(processes: NewProcesses) -> bool:
    return any(name.startswith(_DAEMONS) for name in processes.names())


def _node_name() -> str:
    """Slurm's name for this machine, which need not be its host name."""
    host = socket.gethostname().partition(".")[0]
    if name := os.environ.get("SLURMD_NODENAME"):
        return name
    aliases: list[str] = []
    with contextlib.suppress(RunError):
        aliases = ask("scontrol", "show", "aliases", timeout_s=_ANSWER_S).split()
    own = os.environ.get("FLEETBENCH_NODE", "").strip()
    return aliases[0] if aliases and own not in aliases else own or host


def _own_job(node: str) -> tuple[str | None, frozenset[int]]:
    """The job that this process runs in, if any, and its GPUs on this node."""
    job_id = os.environ.get("SLURM_JOB_ID")
    if listed := os.environ.get("SLURM_STEP_GPUS") or os.environ.get("SLURM_JOB_GPUS"):
        return job_id, _numbers(listed)
    with contextlib.suppress(OSError, RunError):
        # pam_slurm_adopt puts an SSH session into its user's job, and sets no variable.
        if adopted := re.search(r"/job_([0-9]+)\b", Path("/proc/self/cgroup").read_text()):
            job_id = job_id or adopted[1]
        if job_id and (gpus := gpus_of_job(job_id, node)) is not None:
            return job_id, gpus
    return None, frozenset()


def _numbers(listed: str) -> frozenset[int]:
    return frozenset(int(each) for each in hostlist.expand(f"[{listed}]") if each.isdecimal())


def _device_file_number(card: Device) -> int | None:
    """The N of /dev/nvidiaN."""
    with contextlib.suppress(OSError):
        information = (_NVIDIA_CARDS / str(card.pci_bus_id) / "information").read_text()
        if minor := re.search(r"Device Minor:\s*([0-9]+)", information):
            return int(minor[1])
    return None
