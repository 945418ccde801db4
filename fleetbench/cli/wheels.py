"""`wheels`."""

import shlex
from typing import Annotated

import fleetbench
from fleetbench.cli.options import Text, Texts, option
from fleetbench.cli.output import say
from fleetbench.plumbing.text import format_bytes, plural

_EXTRA = "What the nodes have: cuda13, cuda12, nccl13, nccl12, rocm, sycl or cpu. Repeatable."


def wheels(
    extra: Annotated[Texts, option("--extra", "NAME", _EXTRA)] = None,
    out: Annotated[str, option("--out", "DIR", "Default: wheels.")] = "wheels",
    python: Annotated[
        Text, option("--python", "PATH", "A Python of the nodes' version. Default: this one.")
    ] = None,
) -> None:
    """Gather what nodes need beside Ray, for `submit --wheels`.

    It needs a package index, and for CUDA a C++ compiler, but no GPU and no toolkit.
    """
    built = fleetbench.build_wheels(out, extra or (), python=python, say=say)
    size = format_bytes(sum(wheel.stat().st_size for wheel in built))
    say(f"Saved {plural(len(built), 'wheel')} ({size}) in {out}.")
    say(f"Use them with: fleetbench submit --all-nodes --wheels {shlex.quote(out)}")
