"""An operation is one module and one registration, and nothing else knows which there are."""

import json
import re
from pathlib import Path

import pytest

import fleetbench
from fleetbench.agent.backends.cpu import CpuSession
from fleetbench.agent.measure.runner import run_case
from fleetbench.aggregator.render.coverage import format_rate
from fleetbench.cli import main
from fleetbench.plumbing.errors import InputError, RunError
from fleetbench.schemas import ops
from fleetbench.schemas.result import Status
from tests.agent.ops.pages import PAGE_BYTES, PageCopy
from tests.standin import StandInSession, card

ROOT = Path(__file__).parents[3]


@pytest.fixture
def registered(monkeypatch):
    module = PageCopy.__module__
    listed = f"page-copy={module}:PageCopy,page-check={module}:PageCheck"
    monkeypatch.setenv("FLEETBENCH_OPERATIONS", listed)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


@pytest.fixture
def cli(capfd):
    def call(words):
        exit_code, (out, err) = main(words.split()), capfd.readouterr()
        assert exit_code == 0, err
        return out

    return call


@pytest.mark.slow
def test_it_runs_on_a_private_ray_and_is_stored_and_reported_in_its_own_unit(
    registered, cli, tmp_path
):
    work = "--op page-copy --op page-check --pages 64"
    report = cli(f"submit --all-nodes --address local --backend cpu {work}")
    assert "2 verified. No findings." in report

    check, copy = fleetbench.query("FROM results ORDER BY op")
    assert (copy["case_id"], copy["status"]) == ("page-copy-pages64", "ok")
    assert copy["other_rate"] == pytest.approx(0.064 * copy["iterations"] / copy["window_s"])
    assert [copy[name] for name in ("tflops", "gb_per_s", "dtype", "m")] == [None] * 4
    assert (check["status"], check["other_rate"]) == ("ok", None)
    assert re.search(rf"page-copy-pages64 .*{format_rate(copy['other_rate'])} +kpages/s", report)

    rows = json.loads(cli("report coverage --format json"))
    assert {row["case_id"]: row["unit"] for row in rows} == {
        "page-copy-pages64": "kpages/s",
        "page-check-pages64": None,
    }
    device = cli(f"report device {copy['device_id']}")
    assert "kpages/s" in device
    assert "--op page-c" in device
    assert "No regression" in cli("report regressions")
    cli(f"report html --out {tmp_path}/page.html")


def test_it_is_sized_for_each_device(registered, stand_in, monkeypatch):
    stand_in("L4")
    for memory_bytes, pages in ((2**30, 256), (100 * PAGE_BYTES, 16)):
        monkeypatch.setenv("STANDIN_MEMORY", str(memory_bytes))
        (device,) = fleetbench.run(op="page-copy", dry_run=True).devices
        assert device["cases"] == [f"page-copy-pages{pages}"]


def test_it_joins_a_suite_and_takes_only_its_own_parameters(registered, tmp_path):
    suite = tmp_path / "suite.toml"
    suite.write_text('[[case]]\nop = "page-copy"\n[[case]]\ndtype = "bf16"\n')
    cases = fleetbench.cases(suite, pages=3, shape="8x8x8")
    assert [case.id for case in cases] == ["page-copy-pages3", "gemm-bf16-8x8x8-tn"]
    assert [ops.from_json(json.loads(json.dumps(ops.to_json(case)))) for case in cases] == cases
    with pytest.raises(InputError, match="dtype applies to gemm and adam, not to page-copy"):
        fleetbench.cases(op="page-copy", dtype="bf16")


def test_work_that_fails_its_verification_has_no_rate():
    class LosesAPage(CpuSession):
        windows = StandInSession.windows

        def copy(self, target, source, nbytes):
            super().copy(target, source, nbytes - PAGE_BYTES)

    outcome = run_case(LosesAPage(), card("L4"), PageCopy(pages=4), {})
    assert (outcome.status, outcome.reason) == (Status.WRONG, "page 3 was not copied")
    assert outcome.rates.sustained is None


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        ("copy=no_such_module:Copy", "the operation copy cannot be loaded"),
        (f"copy={PageCopy.__module__}:PageCopy", "registered as copy, and calls itself page-copy"),
    ],
)
def test_a_bad_registration_is_named(monkeypatch, listed, message):
    monkeypatch.setenv("FLEETBENCH_OPERATIONS", listed)
    with pytest.raises(RunError, match=message):
        fleetbench.cases("quick")


def test_nothing_outside_the_operations_asks_which_one_a_case_is():
    which = r"""(?:Gemm|Adam)\b|['"](?:gemm|adam)\b"""
    asks = re.compile(
        rf"(?:==|!=|<>|\bis|\bis not|\bin|LIKE|\bop =|isinstance\(.*,) \(?(?:{which})"
    )
    assert all(map(asks.search, ("if case.op == Gemm.op", "WHEN op = 'adam'")))
    package = Path(fleetbench.__file__).parent
    folders = [path for path in package.iterdir() if path.is_dir()]
    files = [file for folder in folders for file in folder.rglob("*.*")]
    sources = [f for f in files if f.suffix in (".py", ".sql", ".js") and f.parent.name != "ops"]
    assert len(sources) > 200
    assert [file.name for file in sources if asks.search(file.read_text())] == []
