"""Of all the kernels that a test could compile, a few that between them have every trait.

The others are marked `matrix`, and left to `make test-matrix`. The choice follows from the kernels'
own constants, so a new tiling, type or architecture joins it by itself.
"""

import pytest

MATRIX = (pytest.mark.slow, pytest.mark.matrix)


def repeats(*values):
    """Parameters that take a path which another takes too, such as further seeds."""
    return [pytest.param(value, marks=MATRIX) for value in values]


def traits(kernel):
    """Its source on this card, and its source with each value of a compile-time constant."""
    program = kernel.program
    return {(program.name, each) for each in (kernel.card_arch, *program.defines)}


def cover(values, traits_of=traits, given=()):
    """`given`, and a few of the values, so that they have every trait that any value has."""
    chosen, candidates = list(given), [(traits_of(value), value) for value in values]
    lacking = set().union(*(own for own, _ in candidates)).difference(*map(traits_of, chosen))
    while lacking:
        own, value = max(candidates, key=lambda candidate: len(candidate[0] & lacking))
        chosen.append(value)
        lacking -= own
    return chosen


def covering(values, traits_of=traits):
    """The values as a test's parameters."""
    chosen = cover(values, traits_of)
    return [pytest.param(value, marks=() if value in chosen else MATRIX) for value in values]
