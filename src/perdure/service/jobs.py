"""Scheduled jobs. `{job}` is an id or a name."""

from typing import Annotated, Any

from pydantic import Field

from perdure.core.ids import token
from perdure.jobs import definitions, runs
from perdure.schemas.jobs import NewJob
from perdure.service.routing import Caller, route
from perdure.service.turns import turn_view
from perdure.store import jobs, turns
from perdure.store.database import Row

Limit = Annotated[int, Field(ge=1, le=1000)]


@route("GET", "/v1/jobs")
async def list_jobs(caller: Caller) -> list[dict[str, Any]]:
    """The owner's jobs, the oldest first."""
    return [definitions.view(job) for job in await jobs.of_owner(caller.db, caller.owner)]


@route("POST", "/v1/jobs")
async def add_job(caller: Caller, body: NewJob) -> dict[str, Any]:
    """Schedule a job."""
    async with caller.db.transaction() as tx:
        return definitions.view(await definitions.create(caller.runtime, tx, caller.owner, body))


@route("GET", "/v1/jobs/{job}")
async def show_job(caller: Caller, job: str) -> dict[str, Any]:
    """One job."""
    return definitions.view(await jobs.named(caller.db, caller.owner, job))


@route("PATCH", "/v1/jobs/{job}")
async def edit_job(caller: Caller, job: str, body: dict[str, Any]) -> dict[str, Any]:
    """Change the given fields. `paused` pauses and resumes."""
    async with caller.db.transaction() as tx:
        return definitions.view(
            await definitions.edit(caller.runtime, tx, await jobs.named(tx, caller.owner, job), body)
        )


@route("DELETE", "/v1/jobs/{job}")
async def remove_job(caller: Caller, job: str) -> dict[str, Any]:
    """Remove a job and its list of runs. Their sessions stay, and a run that has begun goes on."""
    found = await jobs.named(caller.db, caller.owner, job)
    await jobs.remove(caller.db, found["id"])
    return definitions.view(found) | {"state": "removed", "next_at": None}


@route("POST", "/v1/jobs/{job}/run")
async def run_job(caller: Caller, job: str, key: Annotated[str, Field(max_length=200)] = "") -> dict[str, Any]:
    """Run a job now, paused or not. Its schedule stays as it is."""
    async with caller.db.transaction() as tx:
        found = await jobs.named(tx, caller.owner, job)
        turn = await runs.start(caller.runtime, tx, found, await jobs.now(tx), manual_key=key or token(12))
        return turn_view(await turns.report(tx, turn.id))


@route("GET", "/v1/jobs/{job}/runs")
async def runs_of_job(caller: Caller, job: str, limit: Limit = 20) -> list[Row]:
    """A job's runs and misses, the latest first."""
    return await jobs.runs(caller.db, caller.owner, (await jobs.named(caller.db, caller.owner, job))["id"], limit)


@route("GET", "/v1/job-runs")
async def every_run(caller: Caller, limit: Limit = 20) -> list[Row]:
    """The runs and misses of all jobs, the latest first."""
    return await jobs.runs(caller.db, caller.owner, None, limit)
