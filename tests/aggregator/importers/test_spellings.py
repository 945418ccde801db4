from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fleetbench.aggregator.importers.dates import DateOrder, parse_time
from fleetbench.plumbing.numbers import Decimal, parse_number

quickly = settings(max_examples=100, derandomize=True, deadline=None)


@pytest.mark.parametrize(
    "text",
    [
        *("2024-06-30T14:05:00Z", "2024-06-30 16:05+02:00", "2024-06-30 14:05:00 UTC"),
        *("2024/06/30 14:05:00.000", "30.06.2024 14:05", "6/30/24 2:05 PM", "30/06/2024, 14:05"),
        *("30-Jun-2024 14:05", "June 30th, 2024 at 2:05 p.m.", "Sun, 30 Jun 2024 09:05:00 -0500"),
        *("Sun Jun 30 14:05:00 UTC 2024", "20240630T140500Z", "2024-06-30_14-05-00"),
        *("2024-06-30 16:05 UTC+2", "30 June 2024 11:05 GMT-03:00", "Sun 30/06/2024 14:05"),
        *("1719756300", "1719756300000", "45473.586805556"),
    ],
)
def test_every_spelling_is_the_same_time(text):
    assert parse_time(text) == datetime(2024, 6, 30, 14, 5, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("01/02/2024", "--date-order"),
        ("2024-02-30", "not a date"),
        ("2024-06-30 25:00", "not a date"),
        ("2024-06-30 14:05 CST", "not a date"),
        ("24-06-13", "not a date"),
        ("2024/06/30 14:05 +99", "not a date"),
        ("14:05", "not a date"),
        ("June 2024", "not a date"),
        ("06.30.2024", "not a date"),
        ("2024/13/01", "not a date"),
        ("1970-01-01", "before the year 2000"),
        ("2999-01-01", "in the future"),
    ],
)
def test_a_doubtful_time_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        parse_time(text)


@quickly
@given(st.datetimes(datetime(2001, 1, 1), datetime(2024, 1, 1), timezones=st.just(UTC)))  # noqa: DTZ001
def test_times_are_read_back_in_either_order(time):
    assert parse_time(f"{time:%d/%m/%Y %H:%M:%S.%f}", DateOrder.DMY) == time
    assert parse_time(f"{time:%m/%d/%Y %I:%M:%S.%f %p}", DateOrder.MDY) == time


@quickly
@given(st.integers(-(10**12), 10**12), st.sampled_from(["", ",", " ", "'"]))
def test_numbers_are_read_back_with_either_mark(thousandths, group):
    text = f"{thousandths / 1000:,.3f}".replace(",", group)
    assert parse_number(text, Decimal.POINT) == thousandths / 1000
    assert (
        parse_number(text.translate(str.maketrans(",.", ".,")), Decimal.COMMA) == thousandths / 1000
    )


@pytest.mark.parametrize("text", ["1,234", "1.2.3", "12,34,5", "1e999", "inf", "1_000", "", "."])
def test_a_doubtful_number_is_refused(text):
    with pytest.raises(ValueError, match=r"not a number|may be 1.234 or 1234"):
        parse_number(text, None)
