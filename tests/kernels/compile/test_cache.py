import subprocess
import sys

import pytest

from fleetbench.kernels.compile import cache, nvrtc
from fleetbench.kernels.helpers import audit_program

RACER = """
import sys
from fleetbench.kernels.compile import cache
print(flush=True)
sys.stdin.read()
for key in map(str, range(100)):
    content = key.encode() * 50_000
    assert cache.fetch("kernel", key, lambda: content) == content
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FLEETBENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def never():
    pytest.fail("the entry was made again")


def test_an_entry_is_made_once_for_each_key():
    assert cache.fetch("kernel", "a", lambda: b"first") == b"first"
    assert cache.fetch("kernel", "b", lambda: b"second") == b"second"
    assert cache.fetch("kernel", "a", never) == b"first"


def test_processes_that_race_all_get_whole_entries_and_leave_nothing_else(folder):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    racers = [subprocess.Popen([sys.executable, "-c", RACER], **pipes) for _ in range(6)]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        racer.stdin.close()  # the starting gun
    for racer in racers:
        with racer:
            assert racer.wait() == 0
    assert len(list(folder.iterdir())) == 100
    assert cache.fetch("kernel", "7", never) == b"7" * 50_000


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + b"?"],
    ids=["emptied", "cut short", "changed"],
)
def test_a_damaged_entry_is_made_again_and_mended(folder, damage):
    cache.fetch("kernel", "a", lambda: b"binary")
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.fetch("kernel", "a", lambda: b"binary") == b"binary"
    assert cache.fetch("kernel", "a", never) == b"binary"


def test_a_folder_that_cannot_be_written_only_costs_time(folder):
    folder.write_text("a file in the way, which stops root too")
    assert cache.fetch("kernel", "a", lambda: b"binary") == b"binary"


def test_a_binary_comes_back_with_its_report_and_another_compiler_has_its_own(folder, monkeypatch):
    program = audit_program("sm_80")
    assert nvrtc.build(program) == nvrtc.build(program)
    assert nvrtc.build(program).registers > 0
    assert len(list(folder.iterdir())) == 1
    nvrtc.build(audit_program("sm_89"))
    monkeypatch.setattr(nvrtc, "version", lambda: "nvrtc 99.0")
    nvrtc.build(program)
    assert len(list(folder.iterdir())) == 3
