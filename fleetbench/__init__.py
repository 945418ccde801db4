"""Verified GEMM benchmarks on every GPU of a Ray cluster, stored as Parquet.

`__all__` is the Python API, and all else is internal. Names load on first use, because every node
imports this package, and needs none of the store's libraries.
"""

# ruff: noqa: F405

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fleetbench.public import *  # noqa: F403

__version__ = "0.2.0"
__all__ = [
    "Acceptance",
    "Comparison",
    "DamageWarning",
    "Decision",
    "Diagnosis",
    "Dossier",
    "Drained",
    "Fitness",
    "FleetbenchError",
    "Imported",
    "Incidents",
    "InputError",
    "Interrupted",
    "Judgement",
    "Links",
    "Preview",
    "Progress",
    "Pruned",
    "Report",
    "RunError",
    "accept",
    "acceptance",
    "build_kernels",
    "build_wheels",
    "cases",
    "compare",
    "coverage",
    "device",
    "doctor",
    "drain",
    "findings",
    "gate",
    "html_report",
    "import_results",
    "incidents",
    "links",
    "list_kernels",
    "nodes",
    "prometheus",
    "prune",
    "query",
    "regressions",
    "retire",
    "run",
    "runs",
    "schedule",
    "skus",
    "submit",
    "tune_kernels",
    "undo",
    "views",
]

if not TYPE_CHECKING:  # or a type checker would accept any misspelt name

    def __getattr__(name: str) -> object:
        if name in __all__:
            return getattr(import_module("fleetbench.public"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
