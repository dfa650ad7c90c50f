"""Scheduled jobs. `{job}` is an id or a name."""

from typing import Annotated

from pydantic import Field

from perdure.core.ids import token
from perdure.jobs import definitions, runs
from perdure.schemas.jobs import Job, JobChange, JobRun, NewJob
from perdure.schemas.turns import Turn
from perdure.service.parameters import Caller, Limit
from perdure.service.routing import new_router
from perdure.store import jobs, turns

router = new_router("jobs")


RunKey = Annotated[str, Field(max_length=200)]


@router.get("/jobs")
async def list_jobs(caller: Caller) -> list[Job]:
    """The owner's jobs, the oldest first."""
    return [job.public() for job in await jobs.of_owner(caller.db, caller.owner)]


@router.post("/jobs")
async def add_job(caller: Caller, body: NewJob) -> Job:
    """Schedule a job."""
    async with caller.db.transaction() as tx:
        added = await definitions.create(caller.runtime, tx, caller.owner, body)
    return added.public()


@router.get("/jobs/{job}")
async def show_job(caller: Caller, job: str) -> Job:
    """One job."""
    found = await jobs.named(caller.db, caller.owner, job)
    return found.public()


@router.patch("/jobs/{job}")
async def edit_job(caller: Caller, job: str, body: JobChange) -> Job:
    """Change the given fields. `paused` pauses and resumes."""
    async with caller.db.transaction() as tx:
        edited = await definitions.edit(caller.runtime, tx, await jobs.named(tx, caller.owner, job), body)
    return edited.public()


@router.delete("/jobs/{job}")
async def remove_job(caller: Caller, job: str) -> Job:
    """Remove a job and its list of runs. Their sessions stay, and a run that has begun goes on."""
    found = await jobs.named(caller.db, caller.owner, job)
    await jobs.remove(caller.db, found.id)
    return Job.of(found.public(), state="removed", next_at=None)


@router.post("/jobs/{job}/run")
async def run_job(caller: Caller, job: str, key: RunKey = "") -> Turn:
    """Run a job now, paused or not. Its schedule stays as it is."""
    async with caller.db.transaction() as tx:
        found = await jobs.named(tx, caller.owner, job)
        turn = await runs.start(caller.runtime, tx, found, await jobs.now(tx), manual_key=key or token(12))
        return await turns.report(tx, turn.id)


@router.get("/jobs/{job}/runs")
async def runs_of_job(caller: Caller, job: str, limit: Limit = 20) -> list[JobRun]:
    """A job's runs and misses, the latest first."""
    found = await jobs.named(caller.db, caller.owner, job)
    return await jobs.runs(caller.db, caller.owner, found.id, limit)


@router.get("/job-runs")
async def every_run(caller: Caller, limit: Limit = 20) -> list[JobRun]:
    """The runs and misses of all jobs, the latest first."""
    return await jobs.runs(caller.db, caller.owner, None, limit)
