"""The private Ray keeps to itself, and leaves nothing behind."""

import ipaddress
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import psutil
import pytest

from fleetbench.agent.cluster import ClusterExecutor
from fleetbench.agent.cluster.environment import check_can_be_private
from fleetbench.agent.executor import Options
from fleetbench.plumbing.errors import RunError
from tests.agent.harness import eventually, outcomes, plan_for, statuses
from tests.processes import live, named

# Brings up the loopback interface of a new network namespace, then runs a command there.
LOOPBACK_UP = """if True:
    import fcntl, os, socket, struct, sys
    fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))
    os.execvp(sys.argv[1], sys.argv[1:])
"""


def usable(*wrapper):
    if not shutil.which(wrapper[0]):
        return []
    works = subprocess.run([*wrapper, "true"], capture_output=True).returncode == 0
    return list(wrapper) if works else []


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


@pytest.mark.slow
def test_submit_verifies_the_cpu_and_touches_no_other_machine(tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    trace = tmp_path / "trace"
    # With no way out of the namespace, even a failure of this test reaches nobody.
    sealed = usable("unshare", "-rn", sys.executable, "-c", LOOPBACK_UP)
    calls = "trace=connect,bind,sendto"
    traced = usable("strace", "-f", "--seccomp-bpf", "-qq", "-s0", "-e", calls, "-o", trace)
    submit = ["submit", "--all-nodes", "--backend", "cpu", "--dtype", "fp32", "--store", tmp_path]
    done = subprocess.run(
        [*sealed, *traced, sys.executable, "-m", "fleetbench.cli", *submit],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    rows = duckdb.read_parquet(f"{tmp_path}/results/**/*.parquet")
    assert rows.select("impl, status, tflops > 0").fetchall() == [("numpy", "ok", True)]
    assert not list(home.iterdir())
    assert not list(Path(os.environ["RAY_TMPDIR"]).iterdir())
    if traced:
        addresses = set(
            re.findall(r'inet_(?:addr|pton)\((?:AF_INET6, )?"(.+?)"', trace.read_text())
        )
        assert addresses
        assert [address for address in addresses if not is_loopback(address)] == []


@pytest.mark.slow
def test_it_leases_the_gpus_of_the_users_mask_listens_on_loopback_and_ends_whole(
    stand_in, monkeypatch
):
    stand_in("A100,L4,L40S", faults="2:bf16=hang")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-here-2,0")
    before = set(psutil.Process().children(recursive=True))
    with ClusterExecutor(None) as executor:
        nodes = executor.inventory("standin")
        planned = plan_for(nodes, "fp16")
        found = outcomes(executor.execute(planned, Options()), planned)
        assert statuses(found) == {("GPU-here-0", "fp16"): "ok", ("GPU-here-2", "fp16"): "ok"}

        hanging = executor.execute(plan_for(nodes, ["fp16", "bf16"], skus=["L40S"]), Options())
        next(filter(None, hanging))
        started = set(psutil.Process().children(recursive=True)) - before
        pids = {process.pid for process in started}
        sockets = [s for s in psutil.net_connections() if s.pid in pids]
        assert any(s.status == psutil.CONN_LISTEN for s in sockets)
        assert [s for s in sockets if not is_loopback((s.raddr or s.laddr).ip)] == []
    assert [process for process in started if process.is_running()] == []
    assert not list(Path(os.environ["RAY_TMPDIR"]).iterdir())


@pytest.mark.slow
def test_it_ends_with_a_submitter_that_is_killed(stand_in):
    stand_in("L4", faults="0:bf16=hang")
    script = """if True:
        from fleetbench.agent.cluster.executor import ClusterExecutor, Options
        from tests.agent.harness import plan_for
        executor = ClusterExecutor(None)
        planned = plan_for(executor.inventory("standin"), ["fp16", "bf16"])
        for batch in filter(None, executor.execute(planned, Options())):
            print("the child is at work", flush=True)
    """
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as submitter:
        submitter.stdout.readline()
        started = psutil.Process(submitter.pid).children(recursive=True)
        raylets = live(named("raylet"), started)
        submitter.kill()
    assert raylets
    eventually(lambda: not live(among=started))
    assert not list(Path(os.environ["RAY_TMPDIR"]).iterdir())


def test_a_ray_too_old_to_keep_to_loopback_is_refused():
    for version in ("2.61.0", "2.100.1", "3.0.0.dev0"):
        check_can_be_private(version)
    with pytest.raises(RunError, match=r"Ray 2\.40\.0 may listen beyond loopback"):
        check_can_be_private("2.40.0")
