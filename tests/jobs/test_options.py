import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import fleetbench
from fleetbench.agent.executor import Options
from fleetbench.cli import main
from fleetbench.jobs import job
from fleetbench.jobs.options import OnResume, Option, RunOptions, declared
from fleetbench.plumbing.text import parse_duration


def stored_arguments(run_id):
    path = Path(os.environ["FLEETBENCH_STORE"], "runs", run_id, "settings.json")
    return json.loads(path.read_text())["arguments"]


def cut_off(cluster, **keywords):
    cluster.has(n1="A100,A100,A100")
    cluster.dies_after = 1
    return cluster.submit(**keywords).run_id


@pytest.fixture
def add_cool_down(monkeypatch):
    """Declares `--cool-down`, and returns the list of values that runs then read from it."""

    def add(on_resume):
        option = Option("TIME", "Idle first.", parse_duration, "1m", on_resume, name="cool_down")
        monkeypatch.setattr(RunOptions, "cool_down", option, raising=False)
        seen, connect = [], job.Job._connect
        monkeypatch.setattr(
            job.Job, "_connect", lambda self: seen.append(self._options.cool_down) or connect(self)
        )
        return seen

    return add


def test_one_declaration_gives_a_flag_a_keyword_and_a_stored_setting(
    cluster, add_cool_down, capsys
):
    seen = add_cool_down(OnResume.FIXED)
    cluster.has(n1="A100")
    for command in ("submit", "run", "schedule"):
        assert main([command, "--help"]) == 0
        assert "--cool-down TIME Idle first. Default: 1m." in " ".join(
            capsys.readouterr()[0].split()
        )
    assert main(["submit", "--all-nodes", "--dtype=bf16", "--cool-down=2m"]) == 0
    assert stored_arguments(fleetbench.runs()[-1]["run_id"])["cool_down"] == "2m"
    assert stored_arguments(cluster.submit(cool_down=5).run_id)["cool_down"] == 5
    cluster.submit(dry_run=True)
    assert seen == [120, 5, 60]
    with pytest.raises(fleetbench.InputError, match="cool-down 'soon' is not a duration"):
        fleetbench.schedule("@daily", all_nodes=True, cool_down="soon", dry_run=True)


@pytest.mark.parametrize(
    ("on_resume", "given", "expected"),
    [
        (OnResume.FIXED, None, 5),
        (OnResume.INHERIT, None, 5),
        (OnResume.INHERIT, 0, 0),
        (OnResume.RESET, None, 60),
        (OnResume.RESET, 7, 7),
    ],
)
@pytest.mark.slow
def test_the_declaration_decides_what_a_resumed_run_reads(
    cluster, add_cool_down, on_resume, given, expected
):
    seen = add_cool_down(on_resume)
    assert cluster.submit(resume=cut_off(cluster, cool_down=5), cool_down=given).ok
    assert seen == [5, expected]


def test_a_resumed_run_refuses_a_fixed_option(add_cool_down):
    add_cool_down(OnResume.FIXED)
    with pytest.raises(fleetbench.InputError, match="leave out --cool-down"):
        fleetbench.submit(resume="latest", cool_down=0)


def test_which_options_a_resumed_run_may_change():
    def named(on_resume):
        return {name for name, each in declared(True).items() if each.on_resume is on_resume}

    inherited = {"address", "via", "wheels", "max_nodes", "wait", "timeout"}
    inherited |= {"max_age", "peer_by"}
    reset = {"resume", "store", "deadline", "html", "prometheus", "webhook"}
    reset |= {"start_between", "drain", "max_drained"}
    assert (named(OnResume.INHERIT), named(OnResume.RESET)) == (inherited, reset)


def test_a_resumed_run_keeps_its_back_end_and_drops_its_deadline_and_files(cluster, tmp_path):
    page, backends = tmp_path / "page.html", []
    cluster.inventory = lambda backend: backends.append(backend) or cluster.nodes
    run_id = cut_off(cluster, backend="standin", deadline="1h", html=page)
    page.unlink()
    assert cluster.submit(resume=run_id, all_nodes=False, node=[]).ok
    assert (backends, cluster.options.deadline_at, page.exists()) == (["standin"] * 2, None, False)


def test_the_declared_defaults_are_the_executors_own(cluster):
    cluster.has(n1="A100")
    report = cluster.submit()
    assert cluster.options == Options(run_name=f"run {report.run_id}")


def test_help_lists_the_keywords_that_each_function_takes():
    assert "max_nodes: Nodes under load at once: N, N% or all." in fleetbench.submit.__doc__
    assert "dtype: " in fleetbench.run.__doc__
    assert "max_nodes" not in fleetbench.run.__doc__
    with pytest.raises(fleetbench.InputError, match="unknown keyword 'max_nodes'"):
        fleetbench.run(max_nodes=2)


@pytest.mark.slow
def test_a_typed_program_passes_mypy(tmp_path):
    program = tmp_path / "program.py"
    program.write_text(
        "import fleetbench\n"
        "report: fleetbench.Report = fleetbench.submit(all_nodes=True, dtype=['bf16'], wait=5)\n"
        "preview: fleetbench.Preview = fleetbench.run('quick', dry_run=True, progress=None)\n"
        "fleetbench.schedule('@daily', node='n*', deadline='2h')\n"
    )
    command = [sys.executable, "-m", "mypy", "--cache-dir", tmp_path / "cache", program]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
