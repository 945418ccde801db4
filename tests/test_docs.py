"""The examples in the README and docs/ are run, and the lists there are complete."""

import re
import shlex
from pathlib import Path

import pytest

import fleetbench
from fleetbench.aggregator import user_query
from fleetbench.aggregator.database import Database
from fleetbench.aggregator.steps import VIEWS
from fleetbench.aggregator.store.files import Store
from fleetbench.cli import main
from fleetbench.jobs.options import case_parameters
from fleetbench.kernels.tuning import read_tuning
from fleetbench.schemas.skus import Catalogue
from tests.aggregator.history import History

DOCS = Path(__file__).parents[1] / "docs"
USAGE, SQL_PAGE = ((DOCS / name).read_text() for name in ("usage.md", "sql.md"))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def troubled(tmp_path_factory):
    past, usual = History(tmp_path_factory.mktemp("past")), {"power_w": 690.0}
    past.add(range(8), range(7), **usual).add(range(8), 6, impl="cublaslt", **usual)
    past.add(0, 6, 80, ecc_corrected=3).add(1, 6, status="wrong").add(7, 7, status="lost")
    with Database(Store(past.save())) as database:
        yield database


@pytest.mark.parametrize("sql", blocks(SQL_PAGE, "sql"))
def test_each_query_finds_rows(troubled, sql):
    rows = user_query.select(troubled, sql)
    assert any(value is not None for value in rows[0].values())


@pytest.mark.parametrize("view", VIEWS)
def test_every_view_and_column_is_described(troubled, view):
    section = re.search(rf"^### [\w ]*\b{view}\b.*?(?=^###|\Z)", SQL_PAGE, re.M | re.S)[0]
    columns = user_query.select(
        troubled, f"FROM {view}{'(NULL, NULL)' * (view == 'pairs')} LIMIT 0"
    ).columns
    assert [name for name in columns if f"`{name}`" not in section] == []


def test_links_between_pages_lead_somewhere():
    for page in (*DOCS.glob("*.md"), DOCS.parent / "README.md"):
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / (target or page.name)
            assert path.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
                assert anchor in anchors, (page.name, target, anchor)


def test_every_public_name_and_suite_key_is_described():
    names = [*fleetbench.__all__, *case_parameters()]
    assert [name for name in names if not re.search(rf"`{name}[`(]", USAGE)] == []


def test_the_suite_file_is_valid(tmp_path):
    (tmp_path / "suite.toml").write_text(*blocks(USAGE, "toml"))
    assert len(fleetbench.cases(tmp_path / "suite.toml")) == 9


def test_the_sku_file_is_valid(tmp_path):
    (tmp_path / "skus.csv").write_text(*blocks(USAGE, "csv"))
    assert Catalogue(tmp_path / "skus.csv").identify("NVIDIA L4").name == "L4-60W"


def test_the_python_example_runs(stand_in, tmp_path, monkeypatch, capsys):
    stand_in("A100")
    monkeypatch.chdir(tmp_path)
    exec(*blocks(USAGE, "python"))
    assert "A100-SXM4-80GB" in capsys.readouterr().out


def test_the_tuning_file_is_valid(tmp_path):
    (tmp_path / "tuning.toml").write_text(*blocks((DOCS / "kernels.md").read_text(), "toml"))
    assert len(read_tuning(tmp_path / "tuning.toml")) == 1


def test_the_readme_shows_what_the_h100_store_holds(monkeypatch, capfd):
    readme = (DOCS.parent / "README.md").read_text()
    monkeypatch.chdir(DOCS.parent)
    commands = re.findall(r"^fleetbench (.*)", "".join(blocks(readme, "sh")), re.MULTILINE)
    assert [main(shlex.split(command)) for command in commands] == [0, 0]
    shown = readme[readme.index("H100-SXM: 1 GPU") :].partition("```")[0]
    assert capfd.readouterr().out.startswith(shown)


def test_the_worked_example_holds(tmp_path, capfd):
    past, cool = History(tmp_path, noise=0), {"temperature_c": 64.0, "clock_mhz": 1320.0}
    for night, rate in enumerate((689, 691, 690, 692, 688, 690)):
        past.add(range(8), night, rate, node="n", **cool)
    past.add(7, 5, 648, node="n", temperature_c=81.0, clock_mhz=1240.0)
    main(["report", "findings", "--store", str(past.save())])
    line = capfd.readouterr().out.splitlines()[1].partition("inspect  ")[2]
    assert f"```\n{line}\n```" in (DOCS / "findings.md").read_text()
    figures = "round(100 * noise, 2), round(level * (1 - slow_limit), 1), round(peer_threshold)"
    (row,) = fleetbench.query(f"SELECT {figures} FROM speed_checks WHERE is_suspect", tmp_path)
    assert list(row.values()) == pytest.approx([0.24, 676.2, 652])


def test_a_run_starts_before_its_first_result():
    (burn,) = fleetbench.query(
        "SELECT epoch(ended_at - started_at) AS seconds FROM runs WHERE tag = 'burn'",
        DOCS.parent / "benchmarks" / "h100-store",
    )
    assert 15 < burn["seconds"] < 30
