from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetbench.jobs.cron import Cron, parse_cron
from fleetbench.plumbing.errors import InputError

# A day on which the clocks change: by an hour, at midnight, by half an hour, and by two hours.
CHANGES = [
    *(("Europe/Berlin", day) for day in ("2025-03-30", "2025-10-26")),
    *(("America/New_York", day) for day in ("2025-03-09", "2025-11-02")),
    *(("America/Santiago", day) for day in ("2025-04-06", "2025-09-07")),
    *(("Australia/Lord_Howe", day) for day in ("2025-04-06", "2025-10-05")),
    *(("Antarctica/Troll", day) for day in ("2025-03-30", "2025-10-26")),
]
MINUTES, NIGHT = st.sampled_from([0, 15, 30, 59]), st.sampled_from([23, 0, 1, 2, 3])


def times(cron, zone, start, count):
    table = Cron(cron, ZoneInfo(zone))
    return table.upcoming(
        datetime.fromisoformat(start).replace(tzinfo=table.zone).astimezone(UTC), count
    )


@pytest.mark.parametrize(("zone", "day"), CHANGES)
@given(minute=MINUTES, hour=NIGHT)
def test_a_nightly_run_is_neither_skipped_nor_doubled(zone, day, minute, hour):
    noon = datetime.fromisoformat(f"{day}T12:00") - timedelta(days=3)
    first = (noon + timedelta(days=hour < 12)).replace(hour=hour, minute=minute)
    for night, found in enumerate(times(f"{minute} {hour} * * *", zone, noon.isoformat(), 6)):
        wanted = first + timedelta(days=night)
        before = (found.astimezone(UTC) - timedelta(minutes=1)).astimezone(found.tzinfo)
        # It is the first moment at which the wall clock has reached the time.
        assert before.replace(tzinfo=None) < wanted <= found.replace(tzinfo=None)
        assert not found.fold


@given(st.sampled_from(CHANGES), st.integers(-300, 300), st.sampled_from([10, 15, 30]))
def test_a_run_every_few_minutes_keeps_its_pace(change, start, step):
    begin = datetime.fromisoformat(change[1]) + timedelta(minutes=start)
    found = [t.timestamp() for t in times(f"*/{step} * * * *", change[0], begin.isoformat(), 20)]
    assert found == [found[0] + 60 * step * number for number in range(20)]


@given(st.sampled_from(CHANGES), st.integers(0, 86_400), MINUTES, NIGHT)
def test_the_next_time_is_the_same_whenever_it_is_asked_for(change, offset_s, minute, hour):
    table = Cron(f"{minute} {hour} * * *", ZoneInfo(change[0]))
    start = datetime.fromisoformat(f"{change[1]}T00:00Z") - timedelta(hours=12)
    asked = start + timedelta(seconds=offset_s)
    planned = (moment.astimezone(UTC) for moment in table.upcoming(start, 3))
    assert table.after(asked) == next(moment for moment in planned if moment > asked)


@pytest.mark.parametrize(
    ("day", "expected"),
    [("2025-03-30", ["30 03:00 CEST", "31 02:00 CEST", "31 02:30 CEST"]),
     ("2025-10-26", ["26 02:00 CEST", "26 02:30 CEST", "27 02:00 CET"])],
)  # fmt: skip
def test_several_runs_in_the_hour_that_changes(day, expected):
    assert [f"{t:%d %H:%M %Z}" for t in times("*/30 2 * * *", "Europe/Berlin", day, 3)] == expected


def test_the_zone_is_the_machines_unless_one_is_given(monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    assert (
        str(parse_cron("@daily", None).zone),
        str(parse_cron("@daily", "europe/berlin").zone),
    ) == ("Asia/Tokyo", "Europe/Berlin")


@pytest.mark.parametrize(
    ("cron", "zone", "message"),
    [
        ("0 2 * *", "UTC", "wrong number of fields"),
        ("0 25 * * *", "UTC", "bad hour"),
        ("0 0 30 2 *", "UTC", "bad day-of-month"),
        ("0 0 */20 * MON#2", "UTC", "never fires"),
        ("@daily", "Berlin", "did you mean 'Europe/Berlin'"),
        ("@daily", "", "unknown time zone"),
    ],
)
def test_a_mistake_is_named(cron, zone, message):
    with pytest.raises(InputError, match=message):
        parse_cron(cron, zone)


@pytest.mark.parametrize("weekend", ["sat-sun", "SAT-SUN", "6-0", "6-7"])
def test_a_range_of_weekdays_may_end_on_sunday(weekend):
    found = parse_cron(f"0 2 * * {weekend}", "UTC").upcoming(datetime(2027, 1, 1, tzinfo=UTC), 3)
    assert [f"{moment:%a}" for moment in found] == ["Sat", "Sun", "Sat"]
