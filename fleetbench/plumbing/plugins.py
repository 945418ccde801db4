"""Finds the plug-ins that add to a registry of built-in classes."""

import os
from importlib import metadata


def plugins(kind: str) -> dict[str, str]:
    """Each plug-in's `module:Class`, by name.

    For the kind `backends`, they come from the entry-point group `fleetbench.backends` and from
    FLEETBENCH_BACKENDS, a comma-separated list of `name=module:Class`.
    """
    found = {entry.name: entry.value for entry in metadata.entry_points(group=f"fleetbench.{kind}")}
    for entry in os.environ.get(f"FLEETBENCH_{kind.upper()}", "").split(","):
        name, _, target = entry.partition("=")
        if name.strip():
            found[name.strip()] = target.strip()
    return found
