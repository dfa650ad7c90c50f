"""When a job is due. `cron next`, the Temporal Schedule and the job's runs all take their times from here."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import count
from typing import Literal
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from perdure.core.errors import UsageError
from perdure.core.markers import FILE_EVENT, JOB_EVENT
from perdure.core.settings.section import suggest

_FORMS = (
    'Give a cron line ("0 9 * * 1-5"), an interval ("every 30m"), a delay ("in 2h"), a time (2027-01-31T09:00) '
    'or an event ("on deploy").'
)
_ON_EVENT = re.compile(r"\s*on\s+(\S.*?)\s*", re.I | re.S)
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_SPAN = re.compile(r"(\d{0,9}) ?(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?) ?")
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_LONGEST = timedelta(days=3660)
_YEARS = range(2000, 2101)  # Temporal's calendars hold no others
_MOST_COUNTED = 20_000


def zone_named(name: str) -> ZoneInfo:
    """An IANA zone, or this machine's for no name."""
    if not name:
        from tzlocal import get_localzone_name

        try:
            return ZoneInfo(get_localzone_name() or "UTC")
        except (KeyError, ValueError, OSError):
            raise UsageError("This machine's time zone has no IANA name. Set jobs.timezone, or name one.") from None
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        known = {each.lower(): each for each in available_timezones()}
    if name.lower() in known:
        return ZoneInfo(known[name.lower()])
    hint = suggest(name[:100], list(known.values()))
    if len(hint) >= 80:  # nothing is near, so it lists every zone
        hint = "Europe/Berlin is one."
    raise UsageError(f"{name!r} is not an IANA time zone; {hint}")


def duration(text: str) -> timedelta | None:
    """Read a duration such as "90s", "1h30m", "2 days" or "hour". Anything else gives None."""
    text = " ".join(text.lower().split())
    parts = list(_SPAN.finditer(text))
    if not parts or "".join(part.group() for part in parts) != text:
        return None
    seconds = 0
    for part in parts:
        number, unit = part.groups()
        if not number and len(parts) > 1:
            return None
        seconds += int(number or 1) * _UNITS[unit[0]]
    if not 1 <= seconds <= _LONGEST.total_seconds():
        raise UsageError(f"{text!r} is not between one second and ten years.")
    return timedelta(seconds=seconds)


def moment(text: str, zone: ZoneInfo) -> datetime:
    """An ISO 8601 time in UTC. One with no offset is read in `zone`."""
    try:
        found = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise UsageError(f"{text!r} is not a time such as 2027-01-31T09:00.") from None
    if found.year not in _YEARS:
        raise UsageError(f"{text!r} is not between the years {_YEARS[0]} and {_YEARS[-1]}.")
    if not found.tzinfo:
        found = found.replace(tzinfo=zone)
    return found.astimezone(UTC).replace(microsecond=0)


def _reads_as_a_time(event: str) -> bool:
    """Whoever writes "on Mondays at 9" means no event, and must not get a job that never runs."""
    if event.startswith((FILE_EVENT, JOB_EVENT)):
        return False
    return bool(re.search(r"\s|^\d|^(mon|tues|wednes|thurs|fri|satur|sun|week)days?$|^weekends?$", event, re.I))


@dataclass(frozen=True)
class Schedule:
    """The times at which a job runs."""

    kind: Literal["cron", "interval", "once", "event"]
    text: str  # reads back as the same schedule at any later time
    zone: ZoneInfo
    start: datetime  # when an interval began, or the one time
    every: timedelta = timedelta(0)

    @classmethod
    def parse(cls, text: str, zone_name: str, start: datetime) -> "Schedule":
        """Read a schedule as a user writes it. Intervals and delays count from `start`."""
        zone = zone_named(zone_name)
        event = _ON_EVENT.fullmatch(text[:1000])
        text = f"on {event[1]}" if event else " ".join(text.split())
        start = start.astimezone(UTC).replace(microsecond=0)
        lower = text.lower().removeprefix("once ").removeprefix("at ")
        if len(text) > 400:
            raise UsageError("A schedule has at most 400 characters.")
        if event and not _reads_as_a_time(event[1]):
            return cls("event", text, zone, start)
        if lower.startswith(("every ", "@every ")):
            every = duration(lower.partition(" ")[2])
            if not every:
                raise UsageError(f"{text!r} is not an interval. {_FORMS}")
            return cls("interval", text, zone, start, every)
        if delay := duration(lower.removeprefix("in ")):
            return cls._once(start + delay, zone)
        if re.match(r"\d{4}-\d\d-\d\d", lower):
            return cls._once(moment(lower, zone), zone)
        line = _NICKNAMES.get(lower, text)
        if len(line.split()) != 5:
            raise UsageError(f"{text!r} is not a schedule. {_FORMS}")
        try:
            CronSim(line, start)
        except CronSimError as error:
            raise UsageError(f"{text!r} is not a cron line: {str(error).lower()}. {_FORMS}") from None
        return cls("cron", line, zone, start)

    @classmethod
    def _once(cls, time: datetime, zone: ZoneInfo) -> "Schedule":
        return cls("once", time.astimezone(zone).isoformat(), zone, time)

    @property
    def event(self) -> str | None:
        """The name of what starts the job, if no time does."""
        return self.text.removeprefix("on ") if self.kind == "event" else None

    def after(self, last: datetime) -> Iterator[datetime]:
        """Every later time, in UTC, since times in one zone compare by the wall clock."""
        last = last.astimezone(UTC)
        for each in self._candidates(last):
            if each.year > _YEARS[-1]:
                return
            # From inside a repeated hour, the next match may be that hour's first pass, which is over.
            due = each.astimezone(UTC)
            if due > last:
                last = due
                yield due

    def backlog(self, first: datetime, now: datetime, keep: int) -> tuple[list[datetime], int]:
        """The last `keep` times from `first` to `now`, and how many came before those: at least, after a long gap."""
        kept = deque([first], keep)
        seen = 1
        times = self.after(first)
        while (due := next(times, None)) and due <= now:
            kept.append(due)
            seen += 1
            if seen == _MOST_COUNTED:
                times = self.after(max(due, now - (due - first)))
        return list(kept), seen - len(kept)

    def shown(self, time: datetime) -> str:
        return time.astimezone(self.zone).isoformat(timespec="seconds")

    def _candidates(self, last: datetime) -> Iterator[datetime]:
        if self.kind == "cron":
            return CronSim(self.text, last.astimezone(self.zone))
        if self.kind == "event":
            return iter([])
        if self.kind == "once":
            return iter([self.start])
        intervals_passed = (last - self.start) // self.every
        return (self.start + number * self.every for number in count(max(1, intervals_passed)))
