"""When a job is due. `cron next`, the Temporal Schedule and the job's runs all take their times from here."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import count
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from perdure.core.errors import UsageError
from perdure.core.settings.section import suggest

_FORMS = 'Give a cron line ("0 9 * * 1-5"), an interval ("every 30m"), a delay ("in 2h") or a time (2027-01-31T09:00).'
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
    raise UsageError(f"{name!r} is not an IANA time zone; {hint if len(hint) < 80 else 'Europe/Berlin is one.'}")


def duration(text: str) -> timedelta | None:
    """ "90s", "1h30m", "2 days" or "hour"; None for anything else."""
    text = " ".join(text.lower().split())
    parts = list(_SPAN.finditer(text))
    if not parts or "".join(part[0] for part in parts) != text or (len(parts) > 1 and not all(p[1] for p in parts)):
        return None
    seconds = sum(int(part[1] or 1) * _UNITS[part[2][0]] for part in parts)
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
    return (found if found.tzinfo else found.replace(tzinfo=zone)).astimezone(UTC).replace(microsecond=0)


@dataclass(frozen=True)
class Schedule:
    kind: str  # cron, interval or once
    text: str  # reads back as the same schedule at any later time
    zone: ZoneInfo
    start: datetime  # when an interval began, or the one time
    every: timedelta = timedelta(0)

    @classmethod
    def parse(cls, text: str, zone_name: str, start: datetime) -> "Schedule":
        """`start` is the time from which intervals and delays count."""
        zone = zone_named(zone_name)
        text = " ".join(text.split())
        start = start.astimezone(UTC).replace(microsecond=0)
        lower = text.lower().removeprefix("once ").removeprefix("at ")
        if len(text) > 400:
            raise UsageError("A schedule has at most 400 characters.")
        if lower.startswith(("every ", "@every ")):
            if not (every := duration(lower.partition(" ")[2])):
                raise UsageError(f"{text!r} is not an interval. {_FORMS}")
            return cls("interval", text, zone, start, every)
        delay = duration(lower.removeprefix("in "))
        if delay or re.match(r"\d{4}-\d\d-\d\d", lower):
            once = start + delay if delay else moment(lower, zone)
            return cls("once", once.astimezone(zone).isoformat(), zone, once)
        line = _NICKNAMES.get(lower, text)
        if len(line.split()) != 5:
            raise UsageError(f"{text!r} is not a schedule. {_FORMS}")
        try:
            CronSim(line, start)
        except CronSimError as error:
            raise UsageError(f"{text!r} is not a cron line: {str(error).lower()}. {_FORMS}") from None
        return cls("cron", line, zone, start)

    def after(self, last: datetime) -> Iterator[datetime]:
        """Every later time, in UTC, since times in one zone compare by the wall clock."""
        last = last.astimezone(UTC)
        for each in self._candidates(last):
            if each.year > _YEARS[-1]:
                return
            # From inside a repeated hour, the next match may be that hour's first pass, which is over.
            if (due := each.astimezone(UTC)) > last:
                yield (last := due)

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
        if self.kind == "once":
            return iter([self.start])
        return (self.start + n * self.every for n in count(max(1, (last - self.start) // self.every)))
