import json
from typing import NamedTuple

import pytest

from fleetbench.cli import main


class Reply(NamedTuple):
    exit_code: int
    out: str
    err: str

    @property
    def rows(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    """Runs a command in an empty folder, where the store has its default name."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.delenv("FLEETBENCH_STORE")

    def call(words, *more):
        exit_code = main([*words.split(), *map(str, more)])
        return Reply(exit_code, *capfd.readouterr())

    return call
