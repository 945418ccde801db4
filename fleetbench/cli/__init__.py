"""The command line: a skin over the Python API.

`--help` must answer at once, so nothing here imports PyArrow, DuckDB, NumPy or Ray until a command
runs.
"""

from fleetbench.cli.app import main

__all__ = ["main"]
