"""The tests' own way to find processes, which a race would turn into a rare failure elsewhere."""

import signal

import psutil
import pytest

from tests.agent.harness import eventually
from tests.processes import live, mentions, named, send


@pytest.fixture
def sleepers():
    started = [psutil.Popen(["sleep", "600"]) for _ in range(2)]
    eventually(lambda: live(mentions("600"), started) == started)  # exec names them a moment later
    yield started
    for process in started:
        send(signal.SIGKILL, [process])
        process.wait()


def test_a_process_that_ends_while_it_is_looked_at_is_left_out(sleepers):
    first, second = sleepers

    def ends_the_first(process):
        if process is first:
            first.kill()
            first.wait()
        return named("sleep")(process)

    assert live(ends_the_first, sleepers) == [second]
    assert {first.pid, second.pid} & {each.pid for each in live(mentions("600"))} == {second.pid}


def test_a_signal_reaches_those_after_one_that_has_ended(sleepers):
    first, second = sleepers
    first.kill()
    first.wait()
    send(signal.SIGTERM, sleepers)
    assert second.wait(60) == -signal.SIGTERM
