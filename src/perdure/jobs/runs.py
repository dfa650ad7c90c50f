"""Turns a job's due times into turns, by its catch-up and overlap rules."""

from datetime import datetime, timedelta

from perdure.core import settings as config
from perdure.core.errors import SettingsError, UsageError
from perdure.core.schedules import duration
from perdure.core.settings import Settings
from perdure.runtime import intake
from perdure.runtime.process import Runtime
from perdure.schemas.submission import Extra, JobOrigin, Profile, Submission
from perdure.store import jobs, turns
from perdure.store.database import Transaction
from perdure.store.jobs import JobRecord
from perdure.store.turn_records import TurnRecord

MAX_CAUGHT_UP = 100
_INSTRUCTIONS = (
    "You are running a scheduled job, and nobody is there to answer questions. Your final reply is delivered to the "
    "user as it is, so do not send it yourself. If there is nothing worth reporting, reply with only [SILENT]."
)


async def fire(runtime: Runtime, job_id: str) -> int:
    """Start whatever is due, and return how many runs that was. The row decides, so a second call starts nothing."""
    async with runtime.db.transaction() as tx:
        job = await jobs.lock(tx, job_id)
        now = await jobs.now(tx)
        if not job or job.paused or not job.next_at or job.next_at > now:
            return 0
        schedule = job.times
        rule = job.catch_up
        grace = timedelta(seconds=_settings(runtime).jobs.grace)
        times, missed = schedule.backlog(job.next_at, now, MAX_CAUGHT_UP if rule == "all" else 1)
        if rule not in ("latest", "all") and now - times[-1] > (duration(rule) or grace):
            times = []
            missed += 1
        if missed:
            note = f"{missed:,} {'run' if missed == 1 else 'runs'} missed; the catch-up rule is {rule}."
            await jobs.record(tx, job, "missed", job.next_at, late=True, note=note)
        started = 0
        for due in times[: job.repeat or None]:
            if not started:
                going, session = await _make_way(tx, job, due)
                if not going:
                    break
            turn = await start(runtime, tx, job, due, late=now - due > grace, session=session)
            session = turn.session_id  # so runs that catch up go one after another
            started += 1
        following = next(schedule.after(now), None)
        if 0 < job.repeat <= started:
            following = None
        await jobs.change(tx, job_id, {"next_at": following, "repeat": max(0, job.repeat - started)})
        if not following:
            await jobs.resync(tx, [job_id])
    return started


async def _make_way(tx: Transaction, job: JobRecord, due: datetime) -> tuple[bool, str | None]:
    """Whether a run may start, and the session in which it must wait its turn, if any."""
    running = await jobs.unfinished_runs(tx, job.id)
    if not running or job.overlap == "allow":
        return True, None
    if job.overlap == "replace":
        for run in running:
            assert run.turn
            await turns.request_stop(tx, run.turn)
        return True, None
    if job.overlap == "queue" and len(running) < 2:
        return True, running[-1].session
    await jobs.record(tx, job, "skipped", due, note=f"The run {running[0].turn} was still going.")
    return False, None


async def start(
    runtime: Runtime,
    tx: Transaction,
    job: JobRecord,
    due: datetime,
    *,
    late: bool = False,
    session: str | None = None,
    manual_key: str = "",
) -> TurnRecord:
    """Queue one run. One that cannot be set up becomes a failed turn, so that it is reported like any failure."""
    when = job.times.shown(due)
    timing = f"was due at {when} and is running late" if late else f"is due now, at {when}"
    submission = Submission(
        text=f"{job.prompt}\n\n[The job {job.name!r} {timing}.]",
        session=session,
        key=f"job:{job.id}:{manual_key or due.isoformat()}",
        model=job.model or None,
        backend=job.backend or None,
        budget=job.budget,
        directory=job.directory or None,
        environment=job.environment,
        profile=_profile(runtime, job, when, late),
        source="cron",
    )
    try:
        async with tx.savepoint():
            turn = await intake.submit(runtime, tx, job.owner, submission, kind="job")
    except UsageError as error:
        place = await intake.open_session(runtime, tx, job.owner, source="cron", kind="job", title=job.name)
        turn = await turns.add(tx, place, submission.model_copy(update={"environment": {}}), Settings())
        await turns.change(tx, turn.id, error=f"The job could not start: {error}")
    await jobs.record(tx, job, "started", due, late=late, manual=bool(manual_key), turn_id=turn.id)
    return turn


def _profile(runtime: Runtime, job: JobRecord, when: str, late: bool) -> Profile:
    origin = JobOrigin(id=job.id, name=job.name, due=when, late=late)
    return Profile(
        instructions=_INSTRUCTIONS,
        tools=job.tools,
        without=[*job.limits.without, "jobs"],
        risky=job.risky,
        attended=False,
        recall=job.limits.recall,
        learn=job.limits.learn,
        max_steps=_settings(runtime).jobs.max_steps,
        extra=Extra(job=origin, skills=job.skills, deliver=job.deliver or None),
    )


def _settings(runtime: Runtime) -> Settings:
    try:
        return config.load(runtime.home)
    except SettingsError:
        return Settings()  # the run reports the typo
