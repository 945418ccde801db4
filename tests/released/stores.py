"""What the tests of each release's store share."""

import shutil
from pathlib import Path

import pytest

import fleetbench

FOREVER = "36500d"  # so that no result turns stale as the store ages


def copy_of_store(version):
    """A fixture that gives each test of a module its own copy, as the default store."""

    @pytest.fixture(autouse=True)
    def store(tmp_path, monkeypatch):
        copy = shutil.copytree(Path(__file__).parent / f"{version}-store", tmp_path / "store")
        monkeypatch.setenv("FLEETBENCH_STORE", str(copy))

    return store


def values(sql):
    rows = fleetbench.query(sql)
    assert not rows.damaged
    return [tuple(row.values()) for row in rows]
