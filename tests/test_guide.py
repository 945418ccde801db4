"""The guide's commands are run, and print what it shows."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from fleetbench.cli import main
from fleetbench.cli.app import create_app
from tests.deploy.test_deploy import parse
from tests.test_docs import DOCS, blocks

GUIDE = (DOCS / "guide.md").read_text()


@pytest.mark.parametrize("block", blocks(GUIDE, "console"), ids=lambda block: block.split()[3])
def test_it_shows_what_the_kept_stores_hold(block, monkeypatch, capfd):
    command, _, shown = block.partition("\n")
    monkeypatch.chdir(DOCS.parent)
    assert main(shlex.split(command)[2:]) == 0
    assert capfd.readouterr().out == shown


@pytest.mark.slow
def test_its_jobs_are_done_on_a_node_with_one_bad_card(stand_in, tmp_path, monkeypatch):
    stand_in("H100,H100,H100,H100", "gpu17", faults="2:bf16=wrong")
    monkeypatch.setenv("FLEETBENCH_NODE", "gpu17")
    monkeypatch.setenv("RAY_ADDRESS", "local")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    program = typer.main.get_command(create_app())
    (tmp_path / "order.csv").write_text(*blocks(GUIDE, "csv"))
    for line in "".join(blocks(GUIDE, "sh")).splitlines():
        if "--via" in line:  # tests/services has the schedulers
            parse(program, shlex.split(line[line.index("submit") :]))
            continue
        line = re.sub(r"\$\(squeue.*\)", "gpu17", line) + " --dry-run" * ("--suite burn" in line)
        done = subprocess.run(["sh", "-c", line], cwd=tmp_path, capture_output=True, text=True)
        finds_nothing = line.startswith(("#", "fleetbench prune", "fleetbench compare"))
        finds_nothing |= line.endswith("--dry-run")
        assert done.returncode == (0 if finds_nothing else 1), (line, done.stdout, done.stderr)
    for written in ("sheet.html", "fleet.html", "evidence.md"):
        assert "GPU-gpu17-2" in (tmp_path / written).read_text()
