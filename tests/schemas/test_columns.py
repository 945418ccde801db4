import pytest

from fleetbench.schemas.columns import columns_of
from fleetbench.schemas.result import COLUMNS, RATE_COLUMNS, Telemetry
from tests.aggregator.made_up import column, gpu, ok, record
from tests.aggregator.newer_release import check_added_column
from tests.schemas import column_table


def test_the_manuals_table_is_current():
    cure = "run `python -m tests.schemas.column_table`"
    assert column_table.PAGE.read_text() == column_table.page(), cure


def test_columns_are_numbered_without_gaps_and_have_distinct_names():
    assert [each.number for each in COLUMNS] == [*range(1, len(COLUMNS) + 1)]
    assert len({each.name for each in COLUMNS}) == len(COLUMNS)


def test_every_sensor_says_how_its_readings_reduce():
    assert [each.name for each in columns_of(Telemetry) if not each.reduce] == []


def test_python_and_sql_find_the_rate_in_any_rate_column(tmp_path):
    outcomes = [ok(**{name: 1.0 + place}) for place, name in enumerate(RATE_COLUMNS)]
    record(tmp_path, *((gpu(index=index), each) for index, each in enumerate(outcomes)))
    rates = column(tmp_path, "SELECT rate FROM standings ORDER BY device_id")
    assert rates == [each.rates.sustained for each in outcomes] == [1.0, 2.0, 3.0]


@pytest.mark.slow
def test_files_with_and_without_a_new_column_are_read_together(tmp_path):
    check_added_column(tmp_path / "store", tmp_path)
