"""Where fleetbench keeps its files, unless it is told otherwise."""

import os
from pathlib import Path

DEFAULT_STORE = "fleetbench-results"


def cache_folder() -> Path:
    if chosen := os.environ.get("FLEETBENCH_CACHE"):
        return Path(chosen).absolute()
    home = Path(os.path.expanduser("~"))  # noqa: PTH111 (Path.home raises for a user with none)
    return Path(os.environ.get("XDG_CACHE_HOME") or home / ".cache") / "fleetbench"
