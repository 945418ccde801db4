"""Errors that a folder and a bucket share."""

import os

from fleetbench.plumbing.errors import RunError


class ExistsError(RunError):
    def __init__(self, path: str) -> None:
        super().__init__(f"{path} exists already, and a stored file is never replaced")


def cause(error: Exception) -> str:
    """The error's message, without the path that an OSError repeats."""
    return os.strerror(error.errno) if isinstance(error, OSError) and error.errno else str(error)
