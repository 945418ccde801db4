import pytest

import fleetbench
from fleetbench.aggregator import database, sql_loader
from tests.aggregator.history import History


@pytest.mark.parametrize("rule", sql_loader.rule_names())
def test_a_rule_reads_the_tables_for_whose_emptiness_it_is_skipped(rule):
    assert set(sql_loader.sources_of(rule)) <= set(sql_loader.closure(rule))
    assert bool(sql_loader.sources_of(rule)) == ("Skipped" in sql_loader.definitions()[rule])


def test_a_sound_fleet_is_spared_the_search_for_causes(tmp_path, monkeypatch):
    store = History(tmp_path).add(range(8), range(7)).save()
    statement, names = sql_loader.statement, []
    monkeypatch.setattr(sql_loader, "statement", lambda name: names.append(name) or statement(name))
    assert not fleetbench.findings(store).rows
    assert "findings" in names
    assert "slow_spells" not in names


def test_the_shortcuts_for_small_stores_and_sound_fleets_change_no_finding(tmp_path, monkeypatch):
    history = History(tmp_path).add(range(8), range(7)).add(0, range(5, 7), 80)
    store = history.add(1, 2, status="wrong").add(2, 6, status="error").save()
    found = fleetbench.findings(store).rows
    assert {row["kind"] for row in found} == {"history", "peer", "corruption", "failure"}
    monkeypatch.setattr(database, "_SMALL_STORE_BYTES", 0)
    monkeypatch.setattr(sql_loader, "sources_of", lambda rule: [])
    assert fleetbench.findings(store).rows == found
