"""A program that follows the manual of a release keeps working.

A name leaves a list here only where users gain by it, with the upgrade step in CHANGELOG.md.
"""

import importlib
import inspect
import pkgutil
from pathlib import Path

import pytest

import fleetbench
from tests.released import surface

RELEASES = sorted(Path(__file__).parent.glob("*.txt"))


@pytest.fixture(scope="module")
def offered():
    return surface.offered()


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_the_names_that_a_release_showed_are_still_there(release, offered):
    lines = (line.partition(":") for line in release.read_text().splitlines())
    shown = {subject: set(names.split()) for subject, _, names in lines}
    assert shown.keys() - offered.keys() == set()
    gone = {subject: names - set(offered[subject]) for subject, names in shown.items()}
    assert {subject: names for subject, names in gone.items() if names} == {}


def test_no_subpackage_hides_a_public_name():
    """Importing `fleetbench.x` replaces the attribute `x`, which may be a public function."""
    for module in pkgutil.iter_modules(fleetbench.__path__):
        importlib.import_module(f"fleetbench.{module.name}")
    assert [n for n in fleetbench.__all__ if inspect.ismodule(getattr(fleetbench, n))] == []
