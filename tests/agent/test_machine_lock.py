import contextlib
import subprocess
import sys

from fleetbench.agent.machine_lock import MachineLock

HOLDER = """if True:
    import sys
    from fleetbench.agent.machine_lock import MachineLock
    lock = MachineLock("node-n1")
    print(lock.join("run one"), flush=True)
    sys.stdin.read()
"""


def join(purpose, holder):
    with contextlib.closing(MachineLock(purpose)) as lock:
        return lock.join(holder)


def test_a_lock_is_shared_by_its_holder_names_it_to_others_and_is_freed_by_its_death():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER], text=True, **pipes) as first:
        assert first.stdout.readline() == "None\n"
        assert join("node-n1", "run one") is None
        assert join("node-n1", "run two") == "run one"
        assert join("node-n2", "run two") is None
        first.kill()
    assert join("node-n1", "run two") is None
