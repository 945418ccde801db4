"""What the page says before any script runs. test_html_browser.py has the rest."""

import pytest

from fleetbench.aggregator.database import Database
from fleetbench.aggregator.render.html import content, details
from fleetbench.aggregator.render.html.packing import Packer, dump
from fleetbench.aggregator.render.html.page import page
from fleetbench.aggregator.render.html.trends import trends
from fleetbench.aggregator.render.html.verdict import reach
from fleetbench.aggregator.scope import Scope, narrow, show_all
from fleetbench.aggregator.store.files import Store
from fleetbench.schemas.choices import Choices
from tests.aggregator.history import day
from tests.aggregator.render.small_fleet import write_fleet

BUT = "No fault found, but"


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    with Database(Store(write_fleet(tmp_path_factory.mktemp("fleet")))) as database:
        yield database


def verdict_on(database, nodes):
    content.prepare(shown := narrow(database, Scope(Choices([nodes]))))
    return reach(shown)


@pytest.mark.parametrize(
    ("nodes", "level", "headline", "is_finding"),
    [
        ("sound", "pass", "Every GPU on this page passes", False),
        ("sound,left-out", "partial", f"{BUT} 2 of 4 GPUs were left untested", False),
        ("left-out", "partial", f"{BUT} nothing has been tested since {day(76):%Y-%m-%d}", False),
        ("busy", "partial", f"{BUT} 1 of 2 GPUs was left untested", False),
        (
            "sound,overdue",
            "incomplete",
            f"{BUT} 2 of 4 GPUs were not verified within 7 days",
            False,
        ),
        ("lone", "incomplete", f"{BUT} the speed of 1 GPU is not judged yet", False),
        ("sound,lost", "incomplete", "2 GPUs could not be measured", True),
        ("long,lost", "fail", "1 GPU needs attention", True),
    ],
)
def test_the_headline_is_true(database, nodes, level, headline, is_finding):
    verdict = verdict_on(database, nodes)
    assert (verdict.level, verdict.headline, verdict.is_finding) == (level, headline, is_finding)


def test_a_reading_of_health_is_no_coverage_in_its_week(database):
    content.prepare(shown := narrow(database, Scope(Choices(["overdue"]))))
    weeks, _ = trends(shown)
    assert [week["verified"] for week in weeks if week["sku"] and week["end_minute"]] == [0, 0, 2]


def test_a_larger_fleet_has_fewer_charts_and_still_one_for_each_device(database, monkeypatch):
    monkeypatch.setattr(details, "_POINTS", 20)
    monkeypatch.setattr(details, "_WORST_DEVICES", 1)
    content.prepare(show_all(database))
    list(details.blocks(database, 16))
    charts = database.fetch(
        """SELECT id, count(DISTINCT case_number) AS cases, count(*) AS points
           FROM page_histories JOIN page_devices USING (number) GROUP BY id"""
    )
    assert len(charts) == 16
    assert {row["id"]: row["cases"] for row in charts if row["cases"] > 1} == {"GPU-14x": 3}
    assert [row["points"] for row in charts if row["id"] == "GPU-13x"] == [11]


def test_an_empty_store_is_a_finding(tmp_path):
    with Database(Store(tmp_path)) as database:
        verdict = page(show_all(database)).verdict
    assert (verdict.headline, verdict.is_finding) == ("Nothing has been verified", True)


def test_packed_text_stands_once_is_cut_and_cannot_end_its_element():
    packer = Packer()
    table = packer.pack([{"name": "<é" * 5000, "rate": float("nan")}] * 100)
    text = dump([table, packer.values])
    assert ("<" in text, len(text) < 2500) == (False, True)
    name, rate = table["rows"][-1]
    assert (packer.values[int(name, 16)][-3:], rate) == ("<é…", None)
