"""A program written against a release keeps working. The lists here are never edited."""

import importlib
import inspect
import pkgutil
from pathlib import Path

import pytest

import fleetbench
from tests.released.surface import surface

RELEASES = sorted(Path(__file__).parent.glob("*.txt"))


@pytest.fixture(scope="module")
def offered():
    return set(surface())


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_all_that_a_release_offered_is_still_there(release, offered):
    assert [fact for fact in release.read_text().splitlines() if fact not in offered] == []


def test_no_subpackage_hides_a_public_name():
    """Importing `fleetbench.x` replaces the attribute `x`, which may be a public function."""
    for module in pkgutil.iter_modules(fleetbench.__path__):
        importlib.import_module(f"fleetbench.{module.name}")
    assert [n for n in fleetbench.__all__ if inspect.ismodule(getattr(fleetbench, n))] == []
