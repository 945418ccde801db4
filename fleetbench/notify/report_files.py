"""Reports that others read from a file: the HTML page, and metrics for Prometheus."""

import os
from pathlib import Path

from fleetbench.plumbing import atomic
from fleetbench.plumbing.errors import InputError, RunError
from fleetbench.plumbing.names import Location


def check_target(path: Location) -> None:
    """Refuses a file that cannot be written, before the work that would fill it."""
    target = _resolve(path)
    try:
        if target.is_dir():
            raise InputError(f"cannot write {path}: it is a folder; name a file")
        if not _is_stream(path):
            atomic.check_writable(target.parent)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def write_whole(path: Location, data: bytes) -> None:
    """A web server or a collector sees the old file or the new one, never a part."""
    try:
        if _is_stream(path):
            Path(path).write_bytes(data)
        else:
            atomic.write(_resolve(path), data)
    except OSError as error:
        raise RunError(f"cannot write {path}: {error.strerror}") from error


def _resolve(path: Location) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111 (never raises)


def _is_stream(path: Location) -> bool:
    """Such as /dev/stdout, which a rename would replace."""
    return Path(path).is_char_device() or Path(path).is_fifo()
