"""Fits the costs of the rule that chooses a kernel by shape, to timings from shape_timings.py.

    python benchmarks/fit_shape_rule.py FILE ... [--only NAME ...]

Needs SciPy, and no GPU. For each type it says how near the rule comes to the fastest configuration
that was timed, before and after, and prints an entry for the end of kernels/costs.toml. Every
fourth shape is kept out of the fit, to show whether the entry holds on others.
"""

import argparse
import dataclasses
import json
import statistics
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import least_squares

from fleetbench.kernels.families.estimate import Costs, Work
from fleetbench.kernels.kernel import choose
from fleetbench.schemas.suite import cases

CYCLES_A_SECOND = 1.755e9  # any clock would rank alike
RESTRAINT = 0.05  # changing a cost e-fold weighs as an error of so much in one timing
SHARED_ERROR_WEIGHT = 0.3  # an error that all of a shape's estimates share changes no choice


class Shape(NamedTuple):
    units: int
    timed: list[tuple[Any, Work]]
    """Each configuration's tiling and work."""
    seconds: np.ndarray
    library_seconds: float | None

    def estimated_seconds(self, costs: Costs[Any]) -> np.ndarray:
        cycles = [costs.burst_cycles(*each, self.units) for each in self.timed]
        return np.array(cycles) / CYCLES_A_SECOND

    def errors(self, costs: Costs[Any]) -> np.ndarray:
        """Those of the configurations near the fastest weigh most."""
        errors = np.log(self.estimated_seconds(costs) / self.seconds)
        weights = self.seconds.min() / self.seconds
        shared = np.average(errors, weights=weights**2)
        return weights * (errors - (1 - SHARED_ERROR_WEIGHT) * shared)

    def chosen_seconds(self, costs: Costs[Any]) -> float:
        return float(self.seconds[self.estimated_seconds(costs).argmin()])


def read(paths: Sequence[Path]) -> dict[tuple[type[Costs[Any]], str, str, str], list[Shape]]:
    """The shapes of each kind of costs, family, type and architecture."""
    found = defaultdict(list)
    for line in (line for path in paths for line in path.read_text().splitlines()):
        row = json.loads(line)
        (case,) = cases(**row["case"])
        default = choose(case, row["arch"]).config
        seconds = np.array([timing.pop("seconds") for timing in row["timings"]])
        configs = [dataclasses.replace(default, **timing) for timing in row["timings"]]
        timed = [(config.tiling(case), config.work(case)) for config in configs]
        shape = Shape(row["units"], timed, seconds, row["library_seconds"])
        found[default.costs, default.family, case.dtype, row["arch"]].append(shape)
    return found


def flattened(costs: Costs[Any]) -> dict[str, float]:
    """The costs that are in use, by their keys in TOML."""
    values = {}
    for name, value in dataclasses.asdict(costs).items():
        inner = value.items() if isinstance(value, dict) else [("", value)]
        values |= {f"{name}.{key}".rstrip("."): cost for key, cost in inner if cost}
    return values


def with_values(costs: Costs[Any], values: dict[str, float]) -> Costs[Any]:
    fields = dataclasses.asdict(costs)
    for key, value in values.items():
        table, _, name = key.rpartition(".")
        (fields[table] if table else fields)[name] = value
    return type(costs)(**fields)


def fit(start: Costs[Any], shapes: Sequence[Shape], only: Sequence[str] = ()) -> Costs[Any]:
    """Each cost is scaled, so it keeps its sign, and one of 0 stays unused."""
    free = {name: cost for name, cost in flattened(start).items() if not only or name in only}

    def scaled(logarithms: np.ndarray) -> Costs[Any]:
        values = (np.exp(logarithms) * [*free.values()]).tolist()
        return with_values(start, dict(zip(free, values, strict=True)))

    def errors(logarithms: np.ndarray) -> np.ndarray:
        costs = scaled(logarithms)
        return np.concatenate([RESTRAINT * logarithms, *(each.errors(costs) for each in shapes)])

    found = least_squares(errors, np.zeros(len(free)), loss="soft_l1", f_scale=0.1, ftol=1e-3)
    return scaled(found.x)


def summary(costs: Costs[Any], shapes: Sequence[Shape]) -> str:
    chosen = [(shape, shape.chosen_seconds(costs)) for shape in shapes]
    ratios = {
        "the fastest": [shape.seconds.min() / seconds for shape, seconds in chosen],
        "the library": [s.library_seconds / seconds for s, seconds in chosen if s.library_seconds],
    }
    return "; ".join(
        f"{statistics.geometric_mean(each):.3f} of {name}, at least {min(each):.2f}"
        for name, each in ratios.items()
        if each
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--only", nargs="+", default=(), metavar="NAME", help="the costs to fit")
    given = parser.parse_args()
    for (kind, family, dtype, arch), shapes in read(given.files).items():
        fitted_to, unseen = [s for i, s in enumerate(shapes) if i % 4 != 3], shapes[3::4]
        before = kind.of(family, dtype, arch)
        after = fit(before, fitted_to, given.only)
        for name, some in ("fitted", fitted_to), ("unseen", unseen):
            print(f"# {len(some)} {name} shapes before: {summary(before, some)}")
            print(f"# {len(some)} {name} shapes after:  {summary(after, some)}")
        print(f'[[costs]]\nfamilies = ["{family}"]\ndtypes = ["{dtype}"]\narchs = ["{arch}"]')
        print("".join(f"{name} = {cost:.4g}\n" for name, cost in flattened(after).items()))


if __name__ == "__main__":
    main()
