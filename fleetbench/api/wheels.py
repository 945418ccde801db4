"""Wheels for nodes on which nothing may be installed."""

import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from fleetbench.agent.wheels import building
from fleetbench.plumbing.errors import InputError


def build_wheels(
    out: str | os.PathLike[str],
    extra: str | Iterable[str],
    *,
    python: str | None = None,
    say: Callable[[str], None] = lambda _: None,
) -> list[Path]:
    """Fills `out` with what nodes need beside Ray, for `submit(wheels=out)`. Lists the wheels."""
    if not os.fspath(out).strip():
        raise InputError("the name of the wheels' folder is empty")
    extras = [name.strip().lower() for name in ([extra] if isinstance(extra, str) else extra)]
    return building.build(Path(out), extras, python or sys.executable, say)
