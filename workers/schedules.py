"""Keeps one Temporal Schedule for each job.

Temporal's own cron skips 02:30 in spring, fires 01:30 twice in autumn, and needs both the day of the month and the
weekday to match. So a cron line is handed over as its next times, in UTC, and topped up half-way through them.
"""

from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

from temporalio import client as temporal
from temporalio.service import RPCError, RPCStatusCode

from perdure.core.jobs import JOB
from perdure.core.requests import Child, workflow_id
from perdure.jobs.definitions import schedule_of
from perdure.store import jobs
from perdure.store.database import Row
from perdure.workers.station import RPC_TIMEOUT, Station, chore
from perdure.workflows.calling import TASK_TIMEOUT

_TIMES_AHEAD = 40
_OVERDUE_SECONDS = 5
# A longer gap is left to `fire_overdue`, so that a laptop that wakes does not start a workflow for each missed time.
_CATCH_UP = timedelta(seconds=10)


def schedule_id(station: Station, job_id: str) -> str:
    return f"{station.queue}-job-{job_id}"


@chore(every=10, topic=jobs.TOPIC)
async def write_schedules(station: Station, removed: list[Any]) -> None:
    db = station.runtime.db
    for job_id in filter(None, removed):
        await _delete(station, job_id)
    for job in await jobs.awaiting_sync(db):
        again_at = None
        if job["next_at"]:
            spec, again_at = _spec(job, await jobs.now(db))
            await _write(station, job, spec)
        else:
            await _delete(station, job["id"])
        await jobs.synced(db, job, again_at)


@chore(every=3)
async def fire_overdue(station: Station, _: list[Any]) -> None:
    """Covers the times that Temporal did not fire, because it was off or has lost the Schedule."""
    if overdue := await jobs.overdue(station.runtime.db, _OVERDUE_SECONDS):
        for job_id in overdue:
            await station.start(Child(JOB, job_id, "overdue job", kind=JOB))
        await jobs.resync(station.runtime.db, overdue)


@chore(every=300)
async def audit_schedules(station: Station, _: list[Any]) -> None:
    prefix = schedule_id(station, "")
    # Listed before the rows are read, so that a job added in between does not look like a stray.
    listed = await station.temporal.list_schedules(rpc_timeout=RPC_TIMEOUT)
    found = {each.id.removeprefix(prefix) async for each in listed if each.id.startswith(prefix)}
    wanted = await jobs.scheduled(station.runtime.db)
    for job_id in found - wanted:
        await _delete(station, job_id)
    if found != wanted:
        await jobs.resync(station.runtime.db, list(found ^ wanted))


def _spec(job: Row, now: datetime) -> tuple[temporal.ScheduleSpec, datetime | None]:
    """The job's times as Temporal takes them, and when more must be added."""
    schedule = schedule_of(job)
    if schedule.kind == "interval":
        offset = (schedule.start - datetime.fromtimestamp(0, UTC)) % schedule.every
        interval = temporal.ScheduleIntervalSpec(schedule.every, offset)
        return temporal.ScheduleSpec(intervals=[interval], start_at=schedule.start + schedule.every), None
    times = list(islice(schedule.after(now - _CATCH_UP), _TIMES_AHEAD))
    parts = ("year", "month", "day", "hour", "minute", "second")
    calendars = []
    for time in times:
        at = {part: [temporal.ScheduleRange(getattr(time, part))] for part in parts}
        calendars.append(
            temporal.ScheduleCalendarSpec(at["second"], at["minute"], at["hour"], at["day"], at["month"], at["year"])
        )
    return temporal.ScheduleSpec(calendars), times[_TIMES_AHEAD // 2] if len(times) == _TIMES_AHEAD else None


async def _write(station: Station, job: Row, spec: temporal.ScheduleSpec) -> None:
    action = temporal.ScheduleActionStartWorkflow(
        JOB, job["id"], id=workflow_id(JOB, job["id"]), task_queue=station.queue, task_timeout=TASK_TIMEOUT
    )
    # The workflow only queues turns; the job's own overlap rule is applied to those.
    policy = temporal.SchedulePolicy(overlap=temporal.ScheduleOverlapPolicy.BUFFER_ONE, catchup_window=_CATCH_UP)
    state = temporal.ScheduleState(note=f"{job['schedule']} ({job['timezone']})", paused=job["paused"])
    schedule = temporal.Schedule(action, spec, policy, state)
    name = schedule_id(station, job["id"])
    try:
        await station.temporal.create_schedule(name, schedule, rpc_timeout=RPC_TIMEOUT)
    except temporal.ScheduleAlreadyRunningError:
        handle = station.temporal.get_schedule_handle(name)
        await handle.update(lambda _: temporal.ScheduleUpdate(schedule), rpc_timeout=RPC_TIMEOUT)


async def _delete(station: Station, job_id: str) -> None:
    try:
        await station.temporal.get_schedule_handle(schedule_id(station, job_id)).delete(rpc_timeout=RPC_TIMEOUT)
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
