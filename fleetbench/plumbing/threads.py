"""Work in other threads."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def in_thread(function: Callable[[], Answer]) -> Future[Answer]:
    """Unlike a pool's, the thread does not delay the process's exit."""
    future: Future[Answer] = Future()
    threading.Thread(target=_settle, args=(future, function), daemon=True).start()
    return future


class Batched(Generic[Item, Answer]):
    """Calls a slow function once for all the threads that have been waiting for it.

    Each caller gets the answer of a call that began after it asked.
    """

    def __init__(self, function: Callable[[list[Item]], Answer]) -> None:
        self._function = function
        self._next: tuple[list[Item], Future[Answer]] = [], Future()
        self._joining, self._calling = threading.Lock(), threading.Lock()

    def __call__(self, item: Item) -> Answer:
        with self._joining:
            items, answer = self._next
            items.append(item)
            is_first = len(items) == 1
        if is_first:
            with self._calling:
                with self._joining:
                    self._next = [], Future()
                _settle(answer, lambda: self._function(items))
        return answer.result()


def _settle(future: Future[Answer], function: Callable[[], Answer]) -> None:
    try:
        future.set_result(function())
    except BaseException as error:
        future.set_exception(error)
