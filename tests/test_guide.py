"""The guide's commands are run, and print what it shows."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from fleetbench.agent.local import LocalExecutor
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
def test_its_jobs_are_done_on_a_node_with_one_bad_card(stand_in, tmp_path, monkeypatch, capfd):
    stand_in("H100,H100,H100,H100", "gpu17", faults="2:bf16=wrong")
    monkeypatch.setenv("FLEETBENCH_NODE", "gpu17")
    monkeypatch.chdir(tmp_path)
    # A private Ray would only lease these same cards, and its start is most of a command's time.
    monkeypatch.setattr("fleetbench.jobs.job.ClusterExecutor", lambda _, at, __: LocalExecutor(at))
    program = typer.main.get_command(create_app())
    Path("order.csv").write_text(*blocks(GUIDE, "csv"))
    for line in re.findall(r"^[^#\n].*", "".join(blocks(GUIDE, "sh")), re.MULTILINE):
        command, _, file = re.sub(r"\$\(squeue.*\)", "gpu17", line).partition(" >")
        words = shlex.split(command.rpartition("fleetbench ")[2])
        if "--via" in words:  # tests/services has the schedulers
            parse(program, words)
            continue
        is_dry = "burn" in words
        finds_nothing = is_dry or words[0] in ("prune", "compare")
        exit_code, printed = main(words + ["--dry-run"] * is_dry), capfd.readouterr()
        assert exit_code == (0 if finds_nothing else 1), (line, printed)
        if file:
            Path(file).write_text(printed.out)
    for written in ("sheet.html", "fleet.html", "evidence.md"):
        assert "GPU-gpu17-2" in Path(written).read_text()
