"""A store that was written in format 1 must always open. Never write this one anew.

Its rows come from the stand-in back end, and are no measurement of any GPU. It holds a finished
run with planted faults, and a run that was cut off.
"""

from pathlib import Path

from tests.aggregator.made_up import select

STORE = Path(__file__).parent / "format-1-stand-in"


def test_a_format_1_store_opens_whole():
    rows = select(STORE, "FROM results")
    assert (len(rows), rows.damaged) == (20, ())
    assert {row["schema_version"] for row in rows} == {1}
    assert all((row["status"] == "ok") == bool(row["rate_trace"]) for row in rows)
    runs = select(STORE, "SELECT finished, verified, unsupported, failed, missing FROM runs")
    assert sorted(tuple(row.values()) for row in runs) == [(False, 1, 0, 0, 1), (True, 14, 2, 2, 0)]
    assert sum(row["expected"] for row in select(STORE, "FROM coverage")) == 19
