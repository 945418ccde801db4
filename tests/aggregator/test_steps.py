import re
from importlib import resources

import fleetbench
from fleetbench.aggregator import database, steps
from fleetbench.aggregator.database import Database
from fleetbench.aggregator.store.files import Store
from tests.aggregator.history import History


def test_each_file_says_what_a_row_is_and_makes_the_step_of_its_name():
    files = (resources.files("fleetbench.aggregator") / "sql").glob("*/*.sql")
    names = [file.stem for file in files if file.parent.name != "macros"]
    assert len(names) == len(set(names))
    for name in names:
        sql = steps.definitions()[name]
        assert sql.startswith("-- One row for each "), name
        assert re.findall(r"(?m)^CREATE (?:VIEW|TABLE|MACRO) (\w+)", sql) == [name]
        assert max(map(len, sql.splitlines())) <= 100, name


def test_a_query_makes_only_the_steps_that_it_reads(tmp_path):
    with Database(Store(History(tmp_path).add(0, 0).save())) as opened:
        opened.fetch("FROM runs")
        made = {row["name"] for row in opened.fetch("SELECT name FROM (SHOW TABLES)")}
    assert made & steps.definitions().keys() == {"results", "decisions", "retired_runs", "runs"}


def test_loading_a_small_store_changes_no_finding(tmp_path, monkeypatch):
    history = History(tmp_path).add(range(8), range(7)).add(0, range(5, 7), 80)
    store = history.add(1, 2, status="wrong").add(2, 6, status="error").save()
    found = fleetbench.findings(store).rows
    assert {row["kind"] for row in found} == {"history", "peer", "corruption", "failure"}
    monkeypatch.setattr(database, "_SMALL_STORE_BYTES", 0)
    assert fleetbench.findings(store).rows == found
