"""A Slurm cluster: its controller on one host, and four nodes with two stand-in cards each."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests import standin
from tests.faults.hosts import CHECKOUT, Hosts
from tests.services.waiting import until
from tests.tools import need

CARDS = {"n1": "L4,L4", "n2": "Navi4,Navi4", "n3": "Made-up,Made-up", "n4": "Made-up,Made-up"}
IDLE = "idle|none"
PROLOG = CHECKOUT / "deploy" / "slurm" / "gate.sh"
HOLDS = PROLOG.with_name("holds.conf")
_HOSTS = "127.0.0.1 localhost\n" + "".join(
    f"10.77.0.{at} {name}\n" for at, name in enumerate(("control", *CARDS), 1)
)
_QUIET = ("RAY_USAGE", "RAY_memory", "REPORTER_", "AWS_EC2", "OPENBLAS_")
_CONFIGURATION = """
ClusterName=test
SlurmctldHost=control
SlurmUser=root
StateSaveLocation={disk}/state
SlurmdSpoolDir={disk}/spool
SlurmctldPidFile={disk}/slurmctld.pid
SlurmdPidFile={disk}/slurmd.pid
SlurmctldLogFile={shared}/control.log
SlurmdLogFile={shared}/%n.log
SlurmdTimeout=10
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
TaskProlog={shared}/cards.sh
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
GresTypes=gpu
SlurmdParameters=config_overrides
RebootProgram=/bin/true
Prolog={shared}/prolog.sh
Epilog={shared}/prolog.sh
NodeName=n[1-4] CPUs=2 Gres=gpu:2
PartitionName=ray Nodes=n[1-2] Default=YES State=UP
PartitionName=gated Nodes=n[3-4] State=UP
"""
# Slurm looks for its plug-ins in /usr. A node's /etc, /run, /opt and /var/cache are its own.
_SET_UP = """
mount -t overlay overlay -o lowerdir={usr}:/usr /usr
for folder in /run /opt /var/cache; do mount -t tmpfs none $folder; done
mkdir etc etc.work; mount -t overlay overlay -o lowerdir=/etc,upperdir=etc,workdir=etc.work /etc
mount --bind {shared}/hosts /etc/hosts
mkdir -p /etc/fleetbench; ln -sf {shared}/gate.env /etc/fleetbench/gate.env
mkdir -p /run/munge /opt/fleetbench/bin state spool
for i in 0 1; do mknod /run/gpu$i c 1 3; done
install -m 400 {shared}/key /run/munge/key
munged -f --key-file /run/munge/key --seed-file /run/munge/seed --pid-file /run/munge/pid \\
    --log-file /run/munge/log
"""


class Slurm(Hosts):
    def __init__(self, shared):
        """`shared` is a folder that all hosts see."""
        usr = need("slurm").parents[1]
        super().__init__(as_root=True)
        self.shared, self.store = shared, shared / "store"
        for daemon in (usr / "sbin").glob("*-wlm"):
            with contextlib.suppress(FileExistsError):
                daemon.with_name(daemon.name.removesuffix("-wlm")).symlink_to(daemon.name)
        self._write_files()
        variables = {
            "SLURM_CONF": f"{shared}/slurm.conf",
            "FLEETBENCH_STORE": str(self.store),
            "PATH": f"{Path(sys.executable).parent}:/usr/sbin:/usr/bin:/bin",
        }
        for name in ("control", *CARDS):
            host = self.bare(name, variables=variables | self._cards(name))
            host.run(["sh", "-ec", _SET_UP.format(usr=usr, shared=shared)], check=True)
            self._install_fleetbench(host)
            host.run(["slurmctld", "-c"] if name == "control" else ["slurmd"], check=True)
        self.control = self.members["control"]
        until(lambda: self.states() == dict.fromkeys(CARDS, IDLE))
        self.is_spent = False
        """Set by a test that leaves it unfit for the next."""

    def reset(self):
        """No job, no drain, no fault and no store."""
        self.says("scancel", "--user=root")
        until(lambda: not self.says("squeue", "--noheader"))
        self.control.run(["scontrol", "update", "NodeName=n[1-4]", "State=RESUME"])
        shutil.rmtree(self.store, ignore_errors=True)
        for node in CARDS:
            self.members[node].run(["rm", "-rf", "/var/cache/fleetbench/gate"], check=True)
            for kind in ("faults", "swaps", "moments"):
                (self.shared / f"{node}.{kind}").write_text("")
        until(lambda: not self.out())

    def out(self):
        return [name for name, state in self.states().items() if not state.endswith("|none")]

    def says(self, *command):
        return self.control.run(command, check=True).stdout

    def states(self):
        lines = self.control.run(["sinfo", "-hN", "-o", "%N %T|%E"]).stdout.splitlines()
        return dict(line.split(" ", 1) for line in lines)

    def submit(self, *arguments):
        return self.says(
            "sbatch", "--parsable", f"--output={self.shared}/%j.out", *arguments
        ).strip()

    def job(self, number):
        return dict(re.findall(r"(\w+)=(\S*)", self.says("scontrol", "show", "job", number)))

    def exit_code(self, number):
        """Waits for the job to end."""
        ended = ("COMPLETED", "FAILED", "NODE_FAIL", "CANCELLED", "COMPLETING")
        until(lambda: self.job(number)["JobState"] in ended, 400)
        print((self.shared / f"{number}.out").read_text())
        return int(self.job(number)["ExitCode"].partition(":")[0])

    def misbehave(self, node, faults):
        (self.shared / f"{node}.faults").write_text(faults)

    def swap(self, node, index):
        self.misbehave(node, "")
        (self.shared / f"{node}.swaps").write_text(str(index))

    def _cards(self, node):
        own = standin.environment(CARDS.get(node, ""), node, f"@{self.shared}/{node}.faults")
        return own | {
            "PYTHONPATH": f"{CHECKOUT}:{Path(__file__).with_name('ray_cards')}",
            "STANDIN_SWAPS": f"{self.shared}/{node}.swaps",
            "STANDIN_LOG": f"{self.shared}/{node}.moments",
            "STANDIN_LOCKS": f"{self.shared}/{node}.card",
        }

    def _exports(self, node):
        """With what keeps Ray quiet, which a job that exports nothing would lack."""
        quiet = {k: v for k, v in self._variables().items() if k.startswith(_QUIET)}
        exported = quiet | self._cards(node)
        return "".join(f"export {name}={value}\n" for name, value in exported.items())

    def _write_files(self):
        advice = re.findall(r"^#   ((?:PrologFlags|Batch|Scheduler)\S+)", PROLOG.read_text(), re.M)
        advice += re.findall(r"^#   (\w+=\S+)", HOLDS.read_text(), re.M)
        advice.append(f"Include {HOLDS}")
        configuration = _CONFIGURATION.format(disk=self.disk, shared=self.shared)
        files = {
            "slurm.conf": configuration + "\n".join([*advice, ""]),
            "prolog.sh": f'#!/bin/sh\n[ "$SLURM_JOB_PARTITION" != gated ] || exec {PROLOG}\n',
            "gate.env": f"FLEETBENCH_STORE={self.store}\n",
            "gres.conf": "Name=gpu File=/run/gpu[0-1]\n",
            "hosts": _HOSTS,
            "key": os.urandom(64).hex(),
            # A job brings its submitter's environment, and this gives it the node's cards.
            "cards.sh": f"#!/bin/sh\n/bin/cat {self.shared}/$SLURMD_NODENAME.exports\n",
        }
        for node in ("control", *CARDS):
            files |= {f"{node}.{kind}": "" for kind in ("faults", "swaps", "moments")}
            files[f"{node}.exports"] = self._exports(node)
        for name, text in files.items():
            (self.shared / name).write_text(text)
        for name in ("cards.sh", "prolog.sh"):
            (self.shared / name).chmod(0o755)

    def _install_fleetbench(self, host):
        """Where the manual puts it. A prolog gets no environment, so this one sets its own."""
        programs = {
            "fleetbench": "-m fleetbench.cli",
            "ray": "-m ray.scripts.scripts",
            "python": "",
        }
        for name, module in programs.items():
            script = f'#!/bin/sh\n{self._exports(host.name)}exec {sys.executable} {module} "$@"'
            command = ["install", "/dev/stdin", f"/opt/fleetbench/bin/{name}"]
            host.start(command, stdin=subprocess.PIPE).communicate(script)
