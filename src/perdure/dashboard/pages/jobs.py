"""Jobs: their next runs and their history."""

from fastapi import APIRouter, Response
from pydantic import BaseModel

from perdure.dashboard.rendering import page
from perdure.dashboard.site import Done, Owner

router = APIRouter(prefix="/jobs")

_RUNS = 50


class Pausing(BaseModel):
    paused: bool


@router.get("")
async def jobs(client: Owner) -> Response:
    found = await client.jobs.list()
    next_first = sorted(
        found, key=lambda job: (job.state != "scheduled", not job.next_at, job.next_at or job.created_at)
    )
    return page("jobs", jobs=next_first, names={job.id: job.name for job in found}, runs=await client.jobs.runs())


@router.get("/{job}")
async def job(client: Owner, job: str) -> Response:
    return page("job", job=await client.jobs.get(job), runs=await client.jobs.runs(job, limit=_RUNS))


@router.post("/{job}/run")
async def run(client: Owner, job: str) -> Done:
    await client.jobs.run(job)
    return Done(note="Started.")


@router.post("/{job}/pause")
async def pause(client: Owner, job: str, wanted: Pausing) -> Done:
    await client.jobs.edit(job, paused=wanted.paused)
    return Done(note="Paused." if wanted.paused else "Resumed.")
