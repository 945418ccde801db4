"""Other people's jobs, which check that they have their GPUs to themselves.

A job locks its cards as the stand-in does, and logs "START END NODE CARD" for each.
"""

import contextlib
import os
import signal
import sys
import threading

import psutil

import fleetbench
from tests.processes import live, mentions
from tests.services.waiting import until

WORK = ("--dtype", "fp16", "--dtype", "bf16", "--shape", "64x64x64")
_JOB = """#!/bin/bash
start=$(date +%s.%N)
cards=${{CUDA_VISIBLE_DEVICES//,/ }}
log() {{
    for card in $cards; do echo "$start $(date +%s.%N) $STANDIN_NODE $card"; done >>{folder}/jobs
}}
trap 'log; exit' TERM
for card in $cards; do
    exec {{lock}}>>"$STANDIN_LOCKS$card"
    flock --nonblock $lock || echo "$start $card:clash" >>"$STANDIN_LOG"
done
read -r -t "$1" <> <(:)
log
"""


class Neighbours:
    def __init__(self, folder, nodes):
        """The nodes' stand-in cards have their files in `folder`."""
        self._folder, self._nodes = folder, nodes
        self.script = folder / "job.sh"
        """Takes its length in seconds."""
        self.script.write_text(_JOB.format(folder=folder))
        self.script.chmod(0o755)
        (folder / "jobs").write_text("")

    def jobs(self):
        lines = map(str.split, (self._folder / "jobs").read_text().splitlines())
        return [(float(start), float(end), node, card) for start, end, node, card in lines]

    def moments(self, node):
        """When its cards were opened or at work, as (time, card, what)."""
        lines = (self._folder / f"{node}.moments").read_text().split("\n")[:-1]
        found = (line.replace(":", " ", 1).split(maxsplit=2) for line in lines)
        return [(float(at), c, what) for at, c, what in found if what not in ("discover", "health")]

    def reaches(self, node, card, what, times=1):
        until(lambda: [m[1:] for m in self.moments(node)].count((str(card), what)) >= times, 240)

    def assert_undisturbed(self):
        assert self.jobs()
        for node in self._nodes:
            for at, card, what in self.moments(node):
                assert what != "clash", (node, card, at)
                on_it = [job for job in self.jobs() if job[2:] == (node, card)]
                assert not [job for job in on_it if job[0] <= at <= job[1]], (node, card, what)


@contextlib.contextmanager
def repeating(step, pause_s):
    """In a thread, whose failure fails the test."""
    is_over, failures = threading.Event(), []

    def repeat():
        try:
            while not is_over.wait(pause_s):
                step()
        except Exception as error:
            failures.append(error)

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()
    assert not failures


class Submit:
    """`fleetbench submit`, under way on a host."""

    def __init__(self, host, folder, *arguments, **variables):
        self._output = folder / f"output{len(list(folder.glob('output*')))}"
        command = [sys.executable, "-m", "fleetbench.cli", "submit", *arguments]
        with self._output.open("w") as output:
            self._process = host.start(command, variables, stdout=output, stderr=output)

    def ends(self, code):
        try:
            self._process.wait(500)
        finally:
            print(said := self._output.read_text())
        assert self._process.returncode == code
        assert "Traceback" not in said
        return said

    def kill(self):
        (command,) = psutil.Process(self._process.pid).children()
        os.kill(command.pid, signal.SIGKILL)
        self._process.wait()


def statuses(store):
    """Of the latest run, by device."""
    sql = """SELECT device_id, string_agg(DISTINCT status, ' ' ORDER BY status) AS status
             FROM results WHERE run_id = (SELECT max(run_id) FROM results) GROUP BY device_id"""
    return {row["device_id"]: row["status"] for row in fleetbench.query(sql, store)}


def processes_of_runs(hosts):
    return hosts.processes(mentions("fleetbench.", "ray::", "/ray/"))


def assert_token_is_on_no_command_line(hosts):
    """Call it while a hold runs."""
    hold, *_ = hosts.processes(lambda each: "fleetbench.agent.cluster.hold" in each.cmdline())
    token = hold.environ()["RAY_AUTH_TOKEN"]
    assert token != hosts.token
    assert live(mentions(token)) == []
    return token
