import threading

import pytest

from fleetbench.plumbing.threads import Batched, in_thread
from tests.agent.harness import eventually


def test_those_who_ask_during_a_call_share_the_next_one():
    calls, may_end = [], threading.Event()

    def slow(items):
        calls.append(sorted(items))
        may_end.wait()
        return len(calls)

    batched = Batched(slow)
    first = in_thread(lambda: batched(0))
    eventually(lambda: calls)
    later = [in_thread(lambda item=item: batched(item)) for item in (1, 2)]
    eventually(lambda: len(batched._next[0]) == 2)
    may_end.set()
    assert [each.result() for each in (first, *later)] == [1, 2, 2]
    assert calls == [[0], [1, 2]]


def test_a_failure_reaches_the_caller_and_spoils_no_later_call():
    batched = Batched(lambda items: 1 / items[0])
    with pytest.raises(ZeroDivisionError):
        batched(0)
    assert batched(2) == 0.5
