"""A Ray cluster of separate hosts, each begun with `ray start`, on this one machine.

Each host has its own network, mount, process and host-name namespaces. The hosts share a bridge
that has no route to anywhere else, and a token. Each has a disk of its own, and only those that
submit can see the checkout's package. Everything ends when the process that made it does.

    with Hosts() as hosts:
        head = hosts.head()
        hosts.worker("n1", "L4,L4")
        head.run(head.fleetbench("submit", "--all-nodes"))
"""

import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import psutil

from tests import standin
from tests.agent.harness import ABSENT, FOR_SUBMITTERS, RAYS_EXTRAS
from tests.processes import live
from tests.tools import need

CHECKOUT = Path(__file__).parents[2]
ADDRESS = "10.77.0.1:6379"
_START_S = 240
_UNTIL_HUNG_UP = ["sh", "-c", "echo up; cat; true"]
_PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}


class Hosts:
    def __init__(self, python=sys.executable, as_root=False):
        """`python` is that of the environment whose Ray the hosts run.

        Slurm changes users, which takes the real root and not that of a user namespace.
        """
        need("root" if as_root else "netns")
        self.user = [] if as_root else ["-U", "--preserve-credentials"]
        self.token = secrets.token_urlsafe(24)
        self.disk = Path(tempfile.mkdtemp(prefix="fb", dir="/tmp"))  # a socket's path is short
        """Where each host has its own disk."""
        self.members = {}
        self._python, self._count = python, 0
        self._switch = subprocess.Popen(
            ["unshare", "-n" if as_root else "-rn", *_UNTIL_HUNG_UP], **_PIPES
        )
        self._switch.stdout.readline()
        self._enter = ["nsenter", "-t", str(self._switch.pid), "-n", *self.user]
        self._ip("link add switch up type bridge")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for host in list(self.members.values()):
            host.kill()
        self._switch.communicate()
        shutil.rmtree(self.disk)

    def head(self, *flags, dashboard=False, python=None, **variables):
        """It offers Ray neither CPUs nor GPUs. `ray job submit` needs the dashboard."""
        own = standin.environment("", "head") | variables
        host = self.bare("head", python, own, lacks=() if dashboard else RAYS_EXTRAS)
        host.start_ray("--head", "--num-cpus=0", f"--include-dashboard={dashboard}", *flags)
        return host

    def worker(
        self, name, gpus, *flags, faults="", counted=None, python=None, submits=False, **variables
    ):
        """A node with these stand-in cards, of which Ray counts `counted`, or else all."""
        listed = f"@{self.disk}/faults"
        own = standin.environment(gpus, name, listed) | {"STANDIN_LOG": f"{self.disk}/log"}
        host = self.bare(name, python, own | variables)
        if not submits:
            host.run(["mount", "-t", "tmpfs", "none", CHECKOUT / "fleetbench"], check=True)
            host.hide(*FOR_SUBMITTERS)
        host.misbehave(faults)
        host.file("log").touch()
        counted = len(gpus.split(",")) if counted is None else counted
        host.start_ray(f"--address={ADDRESS}", "--num-cpus=0", f"--num-gpus={counted}", *flags)
        return host

    def bare(self, name, python=None, variables=(), lacks=RAYS_EXTRAS):
        """A host on the network that runs nothing yet. The first has the head's address."""
        self._count += 1
        separate = ["unshare", "-nmup", "--fork", "--kill-child", "--mount-proc"]
        command = [*self._enter, *separate, *_UNTIL_HUNG_UP]
        process = subprocess.Popen(command, stderr=subprocess.PIPE, **_PIPES)
        assert process.stdout.readline(), process.stderr.read()
        variables = self._variables() | dict(variables)
        host = Host(
            self, name, f"10.77.0.{self._count}", process, python or self._python, variables
        )
        self.members[name] = host
        port = f"port{self._count}"
        self._ip(f"link add {port} up master switch type veth peer name eth0 netns {host.pid}")
        setup = f"""
            echo {name} > /proc/sys/kernel/hostname || hostname {name}
            ip link set lo up; ip address add {host.ip}/24 dev eth0; ip link set eth0 up
            mount -t tmpfs none /dev/shm; mount -t tmpfs none {self.disk}
            cd {self.disk}; echo {{}} > ray_bootstrap_config.yaml
            test -z "$(ip route show default)"
        """
        host.run(["sh", "-ec", setup], check=True)
        host.hide(*lacks)
        host.file("token").write_text(self.token)
        return host

    def processes(self, condition):
        return _processes_on(self.members.values(), condition)

    def _variables(self):
        foreign = ("RAY_", "FLEETBENCH_", "STANDIN_", "CUDA_VISIBLE", "PYTEST_")
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(foreign) and not name.lower().endswith("_proxy")
        }
        return inherited | {
            "HOME": str(self.disk),
            "TMPDIR": str(self.disk),
            "RAY_TMPDIR": str(self.disk),
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN_PATH": f"{self.disk}/token",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",  # the host's own loopback
            "RAY_memory_monitor_refresh_ms": "0",  # each host would count all hosts' memory
            "REPORTER_UPDATE_INTERVAL_MS": "600000",  # the dashboard's figures, which cost CPU time
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def _ip(self, command):
        subprocess.run([*self._enter, "ip", *command.split()], check=True)


class Host:
    def __init__(self, hosts, name, ip, process, python, variables):
        self.name, self.ip, self.python, self.variables = name, ip, str(python), variables
        self.disk = hosts.disk
        self._hosts, self._process = hosts, process
        (first,) = psutil.Process(process.pid).children()
        self.pid = first.pid
        self.namespace = _namespace_of(first)

    def start(self, command, variables=(), **options):
        """Begins a command there. The process that is returned is its parent."""
        enter = [*f"nsenter -t {self.pid} -n -m -u -p".split(), *self._hosts.user]
        environment = self.variables | dict(variables)
        return subprocess.Popen(
            [*enter, "env", "--default-signal", "-C", self.disk, *map(str, command)],
            env={name: value for name, value in environment.items() if value is not None},
            text=True,
            **{"stdin": subprocess.DEVNULL} | options,
        )

    def run(self, command, variables=(), check=False, timeout=_START_S):
        # Files, since a daemon that the command leaves behind would keep a pipe open.
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
            code = self.start(command, variables, stdout=out, stderr=err).wait(timeout)
            out.seek(0), err.seek(0)
            done = subprocess.CompletedProcess(command, code, out.read(), err.read())
        assert not (check and code), f"{command} on {self.name}: {done.stdout}{done.stderr}"
        return done

    def hide(self, *packages):
        """On this host they are not installed."""
        script = f'for f; do mount -t tmpfs none "$f"; echo "{ABSENT}" >"$f/__init__.py"; done'
        folders = [Path(spec.origin).parent for spec in map(find_spec, packages) if spec]
        self.run(["sh", "-ec", script, "sh", *folders], check=True)

    def fleetbench(self, *arguments):
        return [self.python, "-m", "fleetbench.cli", *arguments]

    def ray(self, *arguments):
        return [self.python, "-m", "ray.scripts.scripts", *arguments]

    def start_ray(self, *flags):
        own = [f"--node-ip-address={self.ip}", f"--object-store-memory={2**27}"]
        # Each log monitor would poll ten times a second. Another Python's Ray may lack the flag.
        own += ["--include-log-monitor=False"] * (self.python == sys.executable)
        self.run(self.ray("start", *own, "--disable-usage-stats", *flags), check=True)

    def file(self, name):
        """The way from outside to a file on the host's own disk."""
        return Path(f"/proc/{self.pid}/root{self.disk}", name)

    def misbehave(self, faults):
        """Replaces the faults of its stand-in cards, even in a case that is under way."""
        self.file("faults.new").write_text(faults)
        self.file("faults.new").replace(self.file("faults"))

    def processes(self, condition):
        return _processes_on([self], condition)

    def kill(self):
        """As a power cut: the kernel kills every process of a namespace with its first."""
        if self._hosts.members.pop(self.name, None):
            os.kill(self.pid, signal.SIGKILL)
            self._process.communicate()


def _namespace_of(process):
    return Path(f"/proc/{process.pid}/ns/pid").readlink()


def _processes_on(hosts, condition):
    namespaces = {host.namespace for host in hosts}
    return live(lambda process: _namespace_of(process) in namespaces and condition(process))
