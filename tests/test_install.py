"""The package, installed as a user would install it, works far from the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.install, pytest.mark.timeout(1200)]

ROOT = Path(__file__).parents[1]
LINKED = ("agent", "aggregator", "kernels", "schemas")


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def wheel(folder):
    """Built from an sdist, which must therefore be whole too."""
    run("git", "clone", "--quiet", ROOT, "clone", cwd=folder)
    run(sys.executable, "-m", "build", "--outdir", "dist", "clone", cwd=folder)
    (built,) = (folder / "dist").glob("*.whl")
    return built


def committed_files():
    """Where each file of the last commit belongs, under site-packages."""
    listing = run("git", "ls-tree", "-r", "--name-only", "HEAD", "fleetbench", *LINKED, cwd=ROOT)
    paths = {name.removeprefix("fleetbench/") for name in listing.splitlines()} - set(LINKED)
    return {Path("fleetbench", path) for path in paths}


def install_whole(folder, *arguments):
    """Returns the new environment."""
    venv, expected = folder / "venv", committed_files()
    run(sys.executable, "-m", "venv", venv, cwd=folder)
    pins = f"--constraint={ROOT / 'pins' / 'common.txt'}"
    run(venv / "bin" / "pip", "install", "--no-compile", pins, *arguments, cwd=folder)
    (site,) = venv.glob("lib/python*/site-packages")
    assert [path for path in expected if not (site / path).is_file()] == []
    assert [name for name in (*LINKED, "tests", "scripts") if (site / name).exists()] == []
    return venv


def test_the_last_commit_installs_whole_from_a_git_url(tmp_path):
    install_whole(tmp_path, "--no-deps", f"git+{ROOT.as_uri()}")


def test_its_wheel_installs_whole_and_gives_verified_results(tmp_path):
    venv, elsewhere = install_whole(tmp_path, wheel(tmp_path)), tmp_path / "elsewhere"
    elsewhere.mkdir()
    # No CUDA extra is installed, which on a machine with a GPU would be a finding.
    has_gpu = Path("/proc/driver/nvidia").exists()
    work = ["--suite=quick", "--shape=256x256x256", *["--backend=cpu"] * has_gpu]
    fleetbench = venv / "bin" / "fleetbench"
    run(fleetbench, "submit", "--all-nodes", *work, cwd=elsewhere)
    sql = "SELECT status, tflops, output_digest FROM results WHERE status <> 'unsupported'"
    rows = json.loads(run(fleetbench, "query", sql, "--format=json", cwd=elsewhere))
    assert {row["status"] for row in rows} == {"ok"}
    assert all(row["tflops"] > 0 and row["output_digest"] for row in rows)
