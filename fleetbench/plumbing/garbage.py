"""Python's garbage collector, which would scan a whole fleet's results again and again."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def less_garbage_collection() -> Iterator[None]:
    """Results hold no reference cycles, so little is lost."""
    usual = gc.get_threshold()
    gc.set_threshold(usual[0] and max(usual[0], 200_000))
    try:
        yield
    finally:
        gc.set_threshold(*usual)
