"""Writes a file so that a reader sees the old content or the new, never a part."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path


def write(path: Path, data: bytes, *, durable: bool = False) -> None:
    """A file that is replaced keeps its mode. A `durable` write also survives a power failure."""
    with _temporary_file(path.parent) as temporary:
        with temporary.open("wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(path, temporary)
        temporary.replace(path)
    if durable:
        _sync_folder(path.parent)


def check_writable(folder: Path) -> None:
    """Raises the OSError that a write in the folder would. It leaves no file behind."""
    with _temporary_file(folder) as temporary:
        temporary.write_bytes(b"probe")


@contextlib.contextmanager
def _temporary_file(folder: Path) -> Iterator[Path]:
    """A hidden name, so that readers of the folder skip what a crashed writer leaves."""
    path = folder / f".fleetbench-{secrets.token_hex(8)}.tmp"
    try:
        yield path
    finally:
        with contextlib.suppress(OSError):
            path.unlink()


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    with contextlib.suppress(OSError):  # some network file systems cannot sync a folder
        os.fsync(descriptor)
    os.close(descriptor)
