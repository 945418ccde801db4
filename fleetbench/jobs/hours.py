"""`--start-between`: a timer that makes up for a missed night must not load the fleet by day."""

import re
from datetime import datetime, time
from typing import NamedTuple

from fleetbench.plumbing.errors import InputError, RunError

_TIME = r"\s*([01]?[0-9]|2[0-3]):([0-5][0-9])\s*"


class Hours(NamedTuple):
    first: time
    last: time
    """It may be before `first`, and is then on the next day."""

    def check(self, now: datetime) -> None:
        after, before = self.first <= now.time(), now.time() < self.last
        if not (after and before if self.first < self.last else after or before):
            raise RunError(
                f"it is {now:%H:%M %Z}, and the run may start only from "
                f"{self.first:%H:%M} to {self.last:%H:%M}"
            )


def parse_hours(value: object, what: str) -> Hours | None:
    if value is None:
        return None
    if not (found := re.fullmatch(f"{_TIME}-{_TIME}", str(value))):
        raise InputError(f"{what} {value!r} is not two times of day, such as 02:00-03:30")
    hour, minute, last_hour, last_minute = map(int, found.groups())
    return Hours(time(hour, minute), time(last_hour, last_minute))
