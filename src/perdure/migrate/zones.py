"""The time zone of a job that names none, so that it keeps its hour on this machine."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

from perdure.core.schedules import Schedule, zone_named
from perdure.migrate.import_plan import PlannedJob

_STAGGER = timedelta(minutes=5)  # by which OpenClaw may put off a job


@dataclass(frozen=True)
class Zone:
    name: str
    warning: str = ""


def of(job: PlannedJob, usual: str) -> Zone:
    """Both agents run such a job in their machine's zone. Only its next run tells which that was."""
    if named := job.options.get("timezone"):
        return Zone(named)
    here = zone_named(usual).key
    advice = "Check it, and name your zone with `perdure cron edit NAME --tz ZONE`."
    if Schedule.parse(job.schedule, here, datetime.now().astimezone()).kind != "cron":
        return Zone(here)
    if not job.next_run:
        return Zone(here, f"It names no zone and no next run, so it runs in {here}. {advice}")
    if _fits(job, job.next_run, here):
        return Zone(here)
    for name in _without_summer_time(job.next_run):
        if _fits(job, job.next_run, name):
            offset = f"{job.next_run.astimezone(ZoneInfo(name)):%z}"
            return Zone(name, f"It keeps its hour at UTC{offset} ({name}), and follows no clock change. {advice}")
    return Zone(here, f"Its next run, {job.next_run:%Y-%m-%d %H:%M %z}, fits no zone, so it runs in {here}. {advice}")


def _fits(job: PlannedJob, next_run: datetime, zone: str) -> bool:
    if job.tells_offset:
        return next_run.astimezone(ZoneInfo(zone)).utcoffset() == next_run.utcoffset()
    start = next_run - _STAGGER - timedelta(seconds=1)
    due = next(Schedule.parse(job.schedule, zone, start).after(start), None)
    return due is not None and due <= next_run


def _without_summer_time(moment: datetime) -> list[str]:
    """Those of whole hours first, and the nearest to UTC first among them."""
    later = moment + timedelta(days=182)
    offsets = {name: moment.astimezone(ZoneInfo(name)).utcoffset() for name in available_timezones() if "/" in name}
    steady = [name for name, offset in offsets.items() if later.astimezone(ZoneInfo(name)).utcoffset() == offset]
    return sorted(steady, key=lambda name: (not name.startswith("Etc/GMT"), abs(offsets[name] or timedelta()), name))
