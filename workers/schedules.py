"""Keeps one Temporal Schedule for each job, one for the curator and one for pruning.

Temporal's own cron skips 02:30 in spring, fires 01:30 twice in autumn, and needs both the day of the month and the
weekday to match. So a cron line is handed over as its next times, in UTC, and topped up half-way through them.
"""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import islice

from temporalio.client import (
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleCalendarSpec,
    ScheduleIntervalSpec,
    ScheduleOverlapPolicy,
    SchedulePolicy,
    ScheduleRange,
    ScheduleSpec,
    ScheduleState,
    ScheduleUpdate,
)
from temporalio.service import RPCError, RPCStatusCode

from perdure.core.workflow_names import CURATION, JOB, MAINTENANCE, job_schedule_id, workflow_id
from perdure.store import jobs
from perdure.store.database import Database
from perdure.store.jobs import JobRecord
from perdure.workers.temporal import RPC_TIMEOUT, Temporal
from perdure.workflows.calling import TASK_TIMEOUT
from perdure.workflows.contract import PRUNE_ROWS, SCHEDULED, Child

# Perdure's own: a workflow, its argument and how often it runs.
_PERIODIC = [
    (CURATION, SCHEDULED, timedelta(hours=6)),
    (MAINTENANCE, PRUNE_ROWS.name, timedelta(hours=1)),
]
_TIMES_AHEAD = 40
_OVERDUE_SECONDS = 5
# After a longer gap a job is overdue, so that a laptop that wakes does not start a workflow for each missed time.
_CATCH_UP = timedelta(seconds=10)


class Schedules:
    def __init__(self, db: Database, temporal: Temporal) -> None:
        self._db = db
        self._temporal = temporal
        self._job_prefix = job_schedule_id("", temporal.queue)

    async def update(self, removed_jobs: list[str]) -> None:
        """Follow the jobs that have changed, and start those that Temporal did not, since it was off or lost them."""
        for job_id in removed_jobs:
            await self._delete(job_id)

        if overdue := await jobs.overdue(self._db, _OVERDUE_SECONDS):
            for job_id in overdue:
                await self._temporal.start(Child(JOB, job_id, "overdue job", kind=JOB))
            await jobs.resync(self._db, overdue, notify=False)

        for job in await jobs.awaiting_sync(self._db):
            again_at = None
            if job.next_at:
                spec, again_at = _spec(job, await jobs.now(self._db))
                await self._write(job, spec)
            else:
                await self._delete(job.id)
            await jobs.synced(self._db, job, again_at)

    async def audit(self) -> None:
        """Compare all that Temporal has with all that it should have."""
        # Listed before the rows are read, so that a job added in between does not look like a stray.
        names = {each.id async for each in await self._temporal.client.list_schedules(rpc_timeout=RPC_TIMEOUT)}
        for workflow, argument, every in _PERIODIC:
            name = f"{self._temporal.queue}-{workflow}"
            if name not in names:
                await self._create_periodic(name, workflow, argument, every)

        found = {name.removeprefix(self._job_prefix) for name in names if name.startswith(self._job_prefix)}
        wanted = await jobs.scheduled(self._db)
        for job_id in found - wanted:
            await self._delete(job_id)
        if found != wanted:
            await jobs.resync(self._db, list(found ^ wanted))

    async def _create_periodic(self, name: str, workflow: str, argument: str, every: timedelta) -> None:
        """A time that passed while the stack was down is made up for when it is next up."""
        action = ScheduleActionStartWorkflow(workflow, argument, id=name, task_queue=self._temporal.queue)
        spec = ScheduleSpec(intervals=[ScheduleIntervalSpec(every)])
        schedule = Schedule(action, spec, SchedulePolicy(catchup_window=every))
        with suppress(ScheduleAlreadyRunningError):
            await self._temporal.client.create_schedule(name, schedule, rpc_timeout=RPC_TIMEOUT)

    async def _write(self, job: JobRecord, spec: ScheduleSpec) -> None:
        queue = self._temporal.queue
        action = ScheduleActionStartWorkflow(
            JOB, job.id, id=workflow_id(JOB, job.id, queue), task_queue=queue, task_timeout=TASK_TIMEOUT
        )
        # The workflow only queues turns; the job's own overlap rule is applied to those.
        policy = SchedulePolicy(overlap=ScheduleOverlapPolicy.BUFFER_ONE, catchup_window=_CATCH_UP)
        state = ScheduleState(note=f"{job.schedule} ({job.timezone})", paused=job.paused)
        schedule = Schedule(action, spec, policy, state)
        name = self._job_prefix + job.id
        try:
            await self._temporal.client.create_schedule(name, schedule, rpc_timeout=RPC_TIMEOUT)
        except ScheduleAlreadyRunningError:
            handle = self._temporal.client.get_schedule_handle(name)
            await handle.update(lambda _: ScheduleUpdate(schedule), rpc_timeout=RPC_TIMEOUT)

    async def _delete(self, job_id: str) -> None:
        try:
            await self._temporal.client.get_schedule_handle(self._job_prefix + job_id).delete(rpc_timeout=RPC_TIMEOUT)
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise


def _spec(job: JobRecord, now: datetime) -> tuple[ScheduleSpec, datetime | None]:
    """The job's times as Temporal takes them, and when more must be added."""
    schedule = job.times
    if schedule.kind == "interval":
        offset = (schedule.start - datetime.fromtimestamp(0, UTC)) % schedule.every
        interval = ScheduleIntervalSpec(schedule.every, offset)
        return ScheduleSpec(intervals=[interval], start_at=schedule.start + schedule.every), None

    times = list(islice(schedule.after(now - _CATCH_UP), _TIMES_AHEAD))
    spec = ScheduleSpec([_calendar(time) for time in times])
    if len(times) < _TIMES_AHEAD:
        return spec, None
    return spec, times[_TIMES_AHEAD // 2]


def _calendar(time: datetime) -> ScheduleCalendarSpec:
    return ScheduleCalendarSpec(
        second=[ScheduleRange(time.second)],
        minute=[ScheduleRange(time.minute)],
        hour=[ScheduleRange(time.hour)],
        day_of_month=[ScheduleRange(time.day)],
        month=[ScheduleRange(time.month)],
        year=[ScheduleRange(time.year)],
    )
