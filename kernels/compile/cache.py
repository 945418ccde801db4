"""A cache of compiled kernels that many processes, on many nodes, may share.

An entry is written atomically and begins with its own checksum; a damaged one is compiled again.
No lock is needed, since processes that race write the same bytes. The cache only saves time, so a
folder that cannot be written is not an error.
"""

import contextlib
import hashlib
from collections.abc import Callable

from fleetbench.plumbing import atomic
from fleetbench.plumbing.folders import cache_folder

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def fetch(name: str, key: str, make: Callable[[], bytes]) -> bytes:
    path = cache_folder() / f"{name}-{hashlib.sha256(key.encode()).hexdigest()[:32]}"
    with contextlib.suppress(OSError):
        entry = path.read_bytes()
        checksum, content = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
        if hashlib.sha256(content).digest() == checksum:
            return content
    content = make()
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        atomic.write(path, hashlib.sha256(content).digest() + content)
    return content
