"""When a cron expression fires, in a time zone.

cronsim reads the expression and gives times on the wall clock. Daylight saving is settled here,
because cronsim, as Debian's cron, skips or doubles a night job such as `*/30 2 * * *`.
"""

import difflib
import os
import re
import zoneinfo
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from pathlib import Path

from cronsim import CronSim, CronSimError

from fleetbench.plumbing.errors import InputError

_NAMED = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_DAY = timedelta(days=1)


@dataclass(frozen=True)
class Cron:
    expression: str
    zone: tzinfo

    def after(self, moment: datetime) -> datetime:
        """The first time that is later than `moment`, in UTC."""
        # Around a change of the clocks, the wall's order is not that of time.
        local = moment.astimezone(self.zone)
        slack = abs(self._offset(moment + _DAY) - self._offset(moment - _DAY))
        walls = CronSim(self.expression, local.replace(tzinfo=None) - slack)
        is_hourly = len(walls.hours) == 24
        best: datetime | None = None
        for wall in walls:
            if best and wall > best.astimezone(self.zone).replace(tzinfo=None) + slack:
                break
            for instant in self._instants(wall, is_hourly):
                if instant > moment and not (best and best <= instant):
                    best = instant
        if not best:
            raise InputError(f"the cron expression {self.expression!r} never fires")
        return best

    def upcoming(self, moment: datetime, count: int) -> list[datetime]:
        """In the schedule's time zone."""
        times = []
        for _ in range(count):
            moment = self.after(moment)
            times.append(moment.astimezone(self.zone))
        return times

    def _instants(self, wall: datetime, is_hourly: bool) -> Iterator[datetime]:
        """A job of every hour keeps its pace. Any other runs once for each time on the clock."""
        first, second = (wall.replace(tzinfo=self.zone, fold=f).astimezone(UTC) for f in (0, 1))
        if first <= second:
            yield from (first, second) if is_hourly else (first,)
        elif not is_hourly:  # the clocks jump over it, somewhere between the two
            instant, offset = second.replace(second=0), self._offset(second)
            while self._offset(instant) == offset:
                instant += timedelta(minutes=1)
            yield instant

    def _offset(self, moment: datetime) -> timedelta:
        return moment.astimezone(self.zone).utcoffset() or timedelta()


def parse_cron(cron: str, timezone: str | None) -> Cron:
    expression = _NAMED.get(cron.strip().lower(), " ".join(cron.split()))
    # A range of weekdays that ends on Sunday needs its other number.
    *times, weekdays = expression.split(" ")
    weekdays = re.sub(r"\b([1-6]|mon|tue|wed|thu|fri|sat)-(0|sun)\b", r"\1-7", weekdays, flags=re.I)
    expression, now = " ".join([*times, weekdays]), datetime.now(UTC)
    try:
        CronSim(expression, now)
    except (CronSimError, ValueError) as error:
        form = "give minute, hour, day of month, month and weekday, in quotes: '0 2 * * *'"
        raise InputError(f"cron {cron!r}: {str(error).lower()}; {form}") from None
    parsed = Cron(expression, _local_zone() if timezone is None else _zone(timezone))
    parsed.after(now)
    return parsed


def _zone(name: str) -> tzinfo:
    known = {zone.casefold(): zone for zone in sorted(zoneinfo.available_timezones())}
    if found := known.get(wanted := name.strip().casefold().replace(" ", "_")):
        return zoneinfo.ZoneInfo(found)
    near = [zone for zone in known if zone.endswith(f"/{wanted}")]
    near = near or difflib.get_close_matches(wanted, known, n=1, cutoff=0.8)
    hint = f"did you mean {known[near[0]]!r}?" if near else "give one such as Europe/Berlin or UTC"
    raise InputError(f"unknown time zone {name!r}; {hint}")


def _local_zone() -> tzinfo:
    name = os.environ.get("TZ", "").removeprefix(":")
    if name and not name.startswith("/"):
        try:
            return _zone(name)
        except InputError:
            raise InputError(f"TZ={name} is not a zone's name; give --timezone") from None
    try:
        with Path(name or "/etc/localtime").open("rb") as file:
            return zoneinfo.ZoneInfo.from_file(file, key="this machine's time zone")
    except (OSError, ValueError):
        return UTC  # as the C library has it
