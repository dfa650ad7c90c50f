"""Jobs and their runs. The row is the job; its Temporal Schedule is written from it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel

from perdure.core.errors import ConflictError, NotFoundError
from perdure.core.ids import token
from perdure.core.schedules import Schedule
from perdure.schemas.jobs import Job, JobFields, JobRun, RunStatus
from perdure.store import reconciling
from perdure.store.database import Query, Transaction

_KEPT_RUNS = 1000
_MAY_RUN = "(next_at IS NOT NULL OR event IS NOT NULL)"
_RUNS = """SELECT r.job_id AS job, r.due_at, r.manual, r.late, r.note, coalesce(t.status, r.state) AS status,
                  t.id AS turn, t.session_id AS session, t.reply, t.error, r.created_at AS started_at, t.finished_at
           FROM job_runs r LEFT JOIN turns t ON t.id = r.turn_id"""


class JobLimits(BaseModel):
    """What a job that the model made inherits from the turn that made it."""

    without: list[str] = []
    recall: bool = True
    learn: bool = True


@dataclass(frozen=True)
class Watched:
    digest: str
    output: str


@dataclass(frozen=True)
class LastResult:
    due_at: datetime
    reply: str
    result: str | None  # a script's, as JSON


class JobRecord(JobFields):
    owner: str
    anchor: datetime  # when the schedule was set
    limits: JobLimits
    environment: dict[str, str]
    next_at: datetime | None
    event: str | None
    version: int
    created_at: datetime
    last_status: RunStatus | None = None  # known only in a listing

    @property
    def times(self) -> Schedule:
        return Schedule.parse(self.schedule, self.timezone, self.anchor)

    def public(self) -> Job:
        times = self.times
        if self.paused:
            state = "paused"
        else:
            state = "scheduled" if self.next_at or self.event else "done"
        next_at = times.shown(self.next_at) if self.next_at and not self.paused else None
        return Job.of(self, kind=times.kind, state=state, next_at=next_at, created_at=times.shown(self.created_at))


async def now(db: Query) -> datetime:
    """The one clock by which every worker decides what is due."""
    found: datetime = await db.value("SELECT clock_timestamp()")
    return found


async def with_key(tx: Transaction, owner: str, key: str | None) -> JobRecord | None:
    """The job that was made under a key. The owner's other additions wait until this transaction ends."""
    await tx.execute("SELECT pg_advisory_xact_lock(30, hashtext(%s))", [owner])
    return await tx.find(JobRecord, "SELECT * FROM jobs WHERE owner = %s AND key = %s", [owner, key])


async def add(db: Query, owner: str, columns: dict[str, Any]) -> JobRecord:
    job = await db.add(JobRecord, "jobs", {"id": token(8), "owner": owner} | columns)
    await reconciling.request(db)
    return job


async def lock(tx: Transaction, job_id: str) -> JobRecord | None:
    return await tx.find(JobRecord, "SELECT * FROM jobs WHERE id = %s FOR NO KEY UPDATE", [job_id])


async def named(db: Query, owner: str, name: str) -> JobRecord:
    """A job by its id or its name. Inside a transaction it stays locked."""
    sql = "SELECT * FROM jobs WHERE owner = %s AND %s IN (id, name) ORDER BY id = %s DESC FOR NO KEY UPDATE"
    found = await db.records(JobRecord, sql, [owner, name, name])
    if not found:
        raise NotFoundError(f"No job {name!r}. `perdure cron list` shows them.")
    if len(found) > 1 and found[0].id != name:
        raise ConflictError(f"Several jobs are called {name!r}. Use an id: {', '.join(job.id for job in found)}.")
    return found[0]


async def name_of(db: Query, job_id: str) -> str | None:
    """None if the job was removed."""
    name: str | None = await db.value("SELECT name FROM jobs WHERE id = %s", [job_id])
    return name


async def of_owner(db: Query, owner: str) -> list[JobRecord]:
    return await db.records(
        JobRecord,
        f"""SELECT j.*, last.status AS last_status FROM jobs j
            LEFT JOIN LATERAL ({_RUNS} WHERE r.job_id = j.id ORDER BY r.id DESC LIMIT 1) last ON true
            WHERE j.owner = %s ORDER BY j.created_at""",
        [owner],
    )


async def count(db: Query, owner: str) -> int:
    return int(await db.value(f"SELECT count(*) FROM jobs WHERE owner = %s AND {_MAY_RUN}", [owner]))


async def change(db: Query, job_id: str, columns: dict[str, Any]) -> None:
    await db.update("jobs", job_id, columns)


async def resync(db: Query, job_ids: list[str], notify: bool = True) -> None:
    await db.execute("UPDATE jobs SET sync_at = now(), version = version + 1 WHERE id = ANY(%s)", [job_ids])
    if notify:
        await reconciling.request(db)


async def remove(db: Query, job_id: str) -> None:
    await db.execute("DELETE FROM jobs WHERE id = %s", [job_id])
    await db.notify(reconciling.TOPIC, job_id)


async def awaiting_sync(db: Query) -> list[JobRecord]:
    return await db.records(JobRecord, "SELECT * FROM jobs WHERE sync_at <= now() ORDER BY next_at")


async def synced(db: Query, job: JobRecord, again_at: datetime | None) -> None:
    """If the job changed meanwhile, what was written may be stale, so it is written again."""
    sql = "UPDATE jobs SET sync_at = CASE WHEN version = %s THEN %s ELSE now() END WHERE id = %s"
    await db.execute(sql, [job.version, again_at, job.id])


async def scheduled(db: Query) -> set[str]:
    """The jobs that should have a Temporal Schedule."""
    return set(await db.values("SELECT id FROM jobs WHERE next_at IS NOT NULL"))


async def overdue(db: Query, seconds: float) -> list[str]:
    sql = "SELECT id FROM jobs WHERE NOT paused AND next_at < now() - make_interval(secs => %s)"
    return await db.values(sql, [seconds])


async def record(
    db: Query, job: JobRecord, state: Literal["started", "missed", "skipped"], due_at: datetime, **columns: Any
) -> None:
    values = {"owner": job.owner, "job_id": job.id, "state": state, "due_at": due_at}
    await db.insert("job_runs", values | columns, on_conflict="DO NOTHING")
    # Each state has its own room, or a flood of skipped runs would push out the last result.
    await db.execute(
        """DELETE FROM job_runs r WHERE job_id = %(job)s AND state = %(state)s
           AND id < (SELECT id FROM job_runs WHERE job_id = %(job)s AND state = %(state)s
                     ORDER BY id DESC OFFSET %(kept)s LIMIT 1)
           AND NOT EXISTS (SELECT FROM turns t WHERE t.id = r.turn_id AND t.finished_at IS NULL)""",
        {"job": job.id, "state": state, "kept": _KEPT_RUNS - 1},
    )


async def runs(db: Query, owner: str, job_id: str | None, limit: int) -> list[JobRun]:
    sql = f"{_RUNS} WHERE r.owner = %s AND r.job_id = coalesce(%s, r.job_id) ORDER BY r.id DESC LIMIT %s"
    return await db.records(JobRun, sql, [owner, job_id, limit])


async def unfinished_runs(db: Query, job_id: str) -> list[JobRun]:
    sql = f"{_RUNS} WHERE r.job_id = %s AND t.id IS NOT NULL AND t.finished_at IS NULL ORDER BY r.id"
    return await db.records(JobRun, sql, [job_id])


async def listening(tx: Transaction, owner: str, event: str) -> list[JobRecord]:
    """The jobs that an event starts. They stay locked."""
    sql = "SELECT * FROM jobs WHERE owner = %s AND event = %s AND NOT paused ORDER BY id FOR NO KEY UPDATE"
    return await tx.records(JobRecord, sql, [owner, event])


async def rename_event(tx: Transaction, owner: str, old: str, new: str) -> None:
    """A job that has had its last run has no event, and stays so."""
    await tx.execute(
        """UPDATE jobs SET schedule = 'on ' || %(new)s, event = CASE WHEN event IS NOT NULL THEN %(new)s END
           WHERE owner = %(owner)s AND schedule = 'on ' || %(old)s""",
        {"owner": owner, "old": old, "new": new},
    )


async def started_in_last_hour(db: Query, job_id: str) -> int:
    sql = """SELECT count(*) FROM job_runs
             WHERE job_id = %s AND state = 'started' AND created_at > now() - interval '1 hour'"""
    return int(await db.value(sql, [job_id]))


async def last_result(db: Query, job_id: str, silent: str) -> LastResult | None:
    """Of the latest run that completed, and whose reply does not match the pattern `silent`."""
    return await db.find(
        LastResult,
        """SELECT r.due_at, t.reply, s.result FROM job_runs r JOIN turns t ON t.id = r.turn_id
           LEFT JOIN scripts s ON s.id = t.id
           WHERE r.job_id = %s AND t.status = 'completed' AND t.reply !~ %s
           ORDER BY r.id DESC LIMIT 1""",
        [job_id, silent],
    )


async def last_watched(db: Query, job_id: str) -> Watched | None:
    """A run that failed has not dealt with its change, so it does not count."""
    return await db.find(
        Watched,
        """SELECT r.watched_digest AS digest, r.watched AS output FROM job_runs r LEFT JOIN turns t ON t.id = r.turn_id
           WHERE r.job_id = %s AND r.watched IS NOT NULL AND coalesce(t.status, '') NOT IN ('failed', 'cancelled')
           ORDER BY r.id DESC LIMIT 1""",
        [job_id],
    )


async def note_watched(tx: Transaction, turn_id: str, watched: Watched, is_same: bool) -> bool:
    """Returns False if it is noted already. Of the runs that saw no change, only the latest keeps its output."""
    sql = """UPDATE job_runs SET watched_digest = %s, watched = %s, note = %s
             WHERE turn_id = %s AND watched_digest IS NULL RETURNING job_id"""
    job_id = await tx.value(sql, [watched.digest, watched.output, "Nothing has changed." if is_same else "", turn_id])
    if job_id and is_same:
        sql = """UPDATE job_runs SET watched = NULL
                 WHERE job_id = %s AND watched IS NOT NULL AND note <> '' AND turn_id IS DISTINCT FROM %s"""
        await tx.execute(sql, [job_id, turn_id])
    return bool(job_id)


async def skills_in_use(db: Query, owner: str) -> set[str]:
    sql = f"SELECT DISTINCT unnest(skills) AS name FROM jobs WHERE owner = %s AND {_MAY_RUN}"
    return set(await db.values(sql, [owner]))


async def rename_skill(tx: Transaction, owner: str, old: str, new: str) -> dict[str, list[str]]:
    """Returns the skills that each changed job had before, by the job's id."""
    rows = await tx.all(
        """WITH before AS (SELECT id, skills FROM jobs WHERE owner = %(owner)s AND %(old)s = ANY(skills)
                           AND %(old)s <> %(new)s FOR NO KEY UPDATE)
           UPDATE jobs j SET skills = CASE WHEN %(new)s = ANY(j.skills) THEN array_remove(j.skills, %(old)s)
                                           ELSE array_replace(j.skills, %(old)s, %(new)s) END
           FROM before WHERE j.id = before.id RETURNING before.id, before.skills""",
        {"owner": owner, "old": old, "new": new},
    )
    return {row["id"]: row["skills"] for row in rows}


async def restore_skill(tx: Transaction, job_id: str, before: list[str], old: str, new: str) -> None:
    """Undo `rename_skill` for one job, and keep what else has changed in its skills since."""
    job = await lock(tx, job_id)
    if not job or new not in job.skills or old in job.skills:
        return
    at = job.skills.index(new)
    restored = [name for name in before if name in (old, new)]
    await change(tx, job_id, {"skills": [*job.skills[:at], *restored, *job.skills[at + 1 :]]})
